"""The alert rules and the dashboard, against a real Prometheus that scrapes the real service."""

import json
import math
import re
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest
import yaml

from jinyi.errors import EngineError, OverloadedError
from jinyi.scheduler import Scheduler
from support import client_for, free_port, serving, wait_until

DOCKER = Path(__file__).parents[1] / "docker"
RULES = DOCKER / "prometheus" / "alerts.yml"

pytestmark = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")),
    reason="Prometheus is not installed",
)


def dashboard_queries():
    panels = json.loads((DOCKER / "grafana/dashboards/jinyi.json").read_bytes())["panels"]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    return [query.replace("$__rate_interval", "1m") for query in queries]


def alert_queries():
    """Each rule with its thresholds at zero, so that any data at all comes through."""
    [group] = yaml.safe_load(RULES.read_bytes())["groups"]
    return [re.sub(r"(>|==) [\d.]+", ">= 0", rule["expr"]) for rule in group["rules"]]


def exercise(client, model):
    """A request for each outcome that a query selects."""

    def status(text="怎么改密码"):
        return client.post("/similarity", json={"text1": text, "text2": "如何修改"}).status_code

    assert status() == status("改密码" * 500) == 200
    for owner, method, error in (
        (model, "run", EngineError("broken")),
        (Scheduler, "check_room", OverloadedError("full")),
    ):

        def fail(*_, error=error):
            raise error

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(owner, method, fail)
            assert status() == error.status
    # It shares nothing that the model can read with the FAQ, so any model scores it 0.
    assert client.post("/faqs/shop/match", json={"query": "🦩"}).json()["decision"] == "none"


@pytest.fixture
def service(matcher, tmp_path):
    with serving([matcher.model], database_url=f"sqlite:///{tmp_path}/faqs.db") as client:
        entries = [{"questions": ["怎么退款"], "answer": "联系客服"}]
        client.put("/faqs/shop", json={"entries": entries}).raise_for_status()
        yield client


@pytest.fixture
def prometheus(service, tmp_path):
    """Prometheus with the shipped configuration, but for the target's address and the pace."""
    config = yaml.safe_load((DOCKER / "prometheus" / "prometheus.yml").read_bytes())
    config["global"]["scrape_interval"] = "500ms"
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [service.base_url.netloc.decode()]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    shutil.copy(RULES, tmp_path)
    port = free_port()
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"]
    command = ["prometheus", f"--web.listen-address=127.0.0.1:{port}", *flags]
    with subprocess.Popen(command, cwd=tmp_path) as process, client_for(port) as client:

        def ready():
            assert process.poll() is None
            try:
                return client.get("/-/ready").is_success
            except httpx.TransportError:
                return False

        try:
            wait_until(ready)
            yield client
        finally:
            process.terminate()


def values(prometheus, query):
    reply = prometheus.get("/api/v1/query", params={"query": query}).json()
    assert reply["status"] == "success", (query, reply)
    found = [float(series["value"][1]) for series in reply["data"]["result"]]
    return [value for value in found if math.isfinite(value)]


def test_each_alert_fires_when_it_should_and_only_then():
    command = ["promtool", "test", "rules", RULES.with_suffix(".test.yml")]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_and_panel_finds_data(matcher, service, prometheus):
    # A rate needs a series to be scraped both before and after it grows.
    for rounds in (1, 2):
        exercise(service, matcher.model)
        scraped = f"sum(jinyi_faq_decisions_total) == {rounds}"
        wait_until(lambda scraped=scraped: values(prometheus, scraped))
    [group] = prometheus.get("/api/v1/rules").json()["data"]["groups"]
    assert len(group["rules"]) == len(alert_queries())
    # Without its fallback, a query that selects nothing gives nothing.
    panels = [query.replace(" or vector(0)", "") for query in dashboard_queries()]
    alerts = [query.partition(" or absent")[0] for query in alert_queries()]
    assert [query for query in panels + alerts if not values(prometheus, query)] == []
