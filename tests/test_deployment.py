"""The compose files, the image's entry point, the Kubernetes manifests and two real replicas."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

from jinyi.settings import Settings

ROOT = Path(__file__).parents[1]
KUBERNETES = ROOT / "docker" / "kubernetes"
VARIABLES = {f"JINYI_{name.upper()}" for name in Settings.model_fields}


@pytest.fixture
def compose(tmp_path):
    """The services as Compose resolves them, in a copy that has only the given .env."""
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]):
            found = subprocess.run([*command, "version"], capture_output=True, text=True)
            if found.stdout.startswith("Docker Compose"):  # Version 1 says "docker-compose".
                break
    else:
        pytest.skip("Docker Compose 2 or later is not installed")
    for name in ("docker-compose.yml", "docker-compose.gpu.yml"):
        shutil.copy(ROOT / name, tmp_path)

    def services(*flags, **variables):
        (tmp_path / ".env").write_text("".join(f"{k}={v}\n" for k, v in variables.items()))
        text = subprocess.check_output([*command, *flags, "config", "--format=json"], cwd=tmp_path)
        return json.loads(text)["services"]

    return services


@pytest.fixture
def start(tmp_path):
    """Run the entry point, with a `jinyi` that only prints whether its port is declared local."""
    (tmp_path / "jinyi").write_text('#!/bin/sh\necho "$1 local=$JINYI_LOCAL_PORT"\n')
    (tmp_path / "jinyi").chmod(0o755)

    def run(environment):
        command = ["/bin/sh", ROOT / "docker" / "entrypoint.sh", "serve"]
        env = environment | {"PATH": str(tmp_path)}
        result = subprocess.run(command, env=env, capture_output=True, text=True)
        return result.stderr if result.returncode else result.stdout.strip()

    return run


def manifests():
    files = yaml.safe_load((KUBERNETES / "kustomization.yaml").read_bytes())["resources"]
    return [item for name in files for item in yaml.safe_load_all((KUBERNETES / name).read_bytes())]


def test_by_default_one_service_starts_with_no_key(compose, start):
    [service] = compose().values()
    assert service["image"] == f"jinyi:{version('jinyi')}"
    assert start(service["environment"]) == "serve local=true"


def test_every_container_is_pinned_confined_and_on_loopback(compose):
    services = compose("--profile", "monitoring")
    assert services.keys() == {"jinyi", "prometheus", "grafana"}
    for service in services.values():
        assert re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert (service["read_only"], service["cap_drop"]) == (True, ["ALL"])
        assert [port["host_ip"] for port in service["ports"]] == ["127.0.0.1"]


def test_publishing_elsewhere_takes_a_key_and_ends_the_local_declaration(compose, start):
    public = {"JINYI_PUBLISH_ON": "0.0.0.0", "JINYI_LOCAL_PORT": "true"}
    assert "set JINYI_API_KEY" in start(compose(**public)["jinyi"]["environment"])
    service = compose(**public, JINYI_API_KEY="key")["jinyi"]
    assert service["ports"][0]["host_ip"] == "0.0.0.0"
    assert start(service["environment"]) == "serve local=false"


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.1"])
def test_the_entry_point_refuses_a_public_address_with_an_empty_key(start, address):
    assert "set JINYI_API_KEY" in start({"JINYI_PUBLISH_ON": address, "JINYI_API_KEY": ""})


def test_settings_in_dot_env_reach_the_service_and_the_port_moves_only_outside(compose):
    service = compose(JINYI_PORT=9000, JINYI_WORKERS=2)["jinyi"]
    environment, [port] = service["environment"], service["ports"]
    assert (port["published"], str(port["target"])) == ("9000", environment["JINYI_PORT"])
    assert environment["JINYI_WORKERS"] == "2"
    assert environment.keys() - VARIABLES == {"JINYI_PUBLISH_ON"}


def test_the_gpu_file_reserves_a_gpu_and_insists_on_it(compose):
    service = compose("-f", "docker-compose.yml", "-f", "docker-compose.gpu.yml")["jinyi"]
    [device] = service["deploy"]["resources"]["reservations"]["devices"]
    assert (device["driver"], service["environment"]["JINYI_DEVICE"]) == ("nvidia", "cuda")
    assert "gpu" in service["build"]["args"]["EXTRAS"].split(",")


@pytest.mark.parametrize("release", ["1.30", "1.37"])
def test_the_manifests_fit_the_kubernetes_schema(release):
    validator = pytest.importorskip("kubernetes_validate")
    for manifest in manifests():
        assert validator.validate(manifest, release, strict=True) == release


def test_the_pod_names_real_settings_and_probes(client):
    pod = manifests()[0]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    assert {variable["name"] for variable in container["env"]} - VARIABLES == {"PGPASSWORD"}
    assert pod["enableServiceLinks"] is False
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert client.get(container[probe]["httpGet"]["path"]).status_code == 200


def test_the_manual_lists_every_setting():
    manual = (ROOT / "docs" / "deployment.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"^\| `(JINYI_\w+)`", manual, re.MULTILINE))
    assert listed == VARIABLES


@pytest.mark.skipif(os.name != "posix", reason="it signals nginx")
def test_two_replicas_agree_and_change_model_with_no_failed_request():
    pytest.importorskip("psycopg")
    script = ROOT / "benchmarks" / "replicas.py"
    if not all(runpy.run_path(str(script))["PROGRAMS"].values()):
        pytest.skip("nginx or PostgreSQL is not installed")
    command = [sys.executable, script, "--pre-stop", "3"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "ok: no request fails" in result.stdout
