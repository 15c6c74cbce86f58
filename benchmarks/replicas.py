"""Two replicas behind nginx on one PostgreSQL, all on loopback, and a rolling change of model.

    python benchmarks/replicas.py [--pre-stop SECONDS]

It does what docker/kubernetes asks of a cluster. A new replica gets traffic once /ready answers.
Only then does an old one leave: the proxy hears of it late, and SIGTERM follows the preStop wait.
nginx retries nothing, so it hides no failure: with `--pre-stop 0`, requests fail.
"""

import argparse
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import yaml

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from support import (  # noqa: E402
    client_for,
    free_port,
    metric,
    random_pairs,
    serving_process,
    toy_pairs,
    wait_until,
    write_pairs,
)

# Debian keeps these servers off an ordinary user's PATH.
PATH = os.pathsep.join(
    [os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
)
PROGRAMS = {name: shutil.which(name, path=PATH) for name in ("nginx", "initdb", "pg_ctl")}
PROXY_LAG_SECONDS = 1
NGINX_CONF = """
daemon off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path tmp; proxy_temp_path tmp;
    fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    upstream jinyi { %(servers)s keepalive 16; }
    server {
        listen 127.0.0.1:%(port)d;
        location / {
            proxy_pass http://jinyi;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_next_upstream off;
        }
    }
}
"""


class Replica(NamedTuple):
    process: subprocess.Popen[bytes]
    client: httpx.Client


def check(passed: bool, claim: str) -> None:
    if not passed:
        sys.exit(f"FAILED: {claim}")
    print(f"ok: {claim}", flush=True)


@contextmanager
def postgres() -> Iterator[dict[str, str]]:
    """A new database, and the variables that lead a replica to it."""
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    port, password = free_port(), secrets.token_hex()
    with tempfile.TemporaryDirectory() as folder:

        def run(program: str, *flags: str) -> None:
            command = [PROGRAMS[program], "-D", "data", *flags]
            subprocess.run(command, check=True, cwd=folder, user=user, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        Path(folder, "password").write_text(password)
        run("initdb", "-Ujinyi", "-Ascram-sha-256", "--pwfile=password", "-EUTF8", "--no-sync")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        try:
            url = f"postgresql://jinyi@127.0.0.1:{port}/postgres"
            yield {"JINYI_DATABASE_URL": url, "PGPASSWORD": password}
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


class Proxy:
    def __init__(self, folder: Path, replicas: Sequence[Replica]) -> None:
        self.port = free_port()
        self._conf = folder / "nginx.conf"
        self._write(replicas)
        command = [PROGRAMS["nginx"], "-p", folder, "-c", self._conf, "-e", "nginx.log"]
        self._process = subprocess.Popen(command)

    def route_to(self, replicas: Sequence[Replica]) -> None:
        self._write(replicas)
        self._process.send_signal(signal.SIGHUP)

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()

    def _write(self, replicas: Sequence[Replica]) -> None:
        ports = [replica.client.base_url.port for replica in replicas]
        servers = " ".join(f"server 127.0.0.1:{port} max_fails=0;" for port in ports)
        self._conf.write_text(NGINX_CONF % {"servers": servers, "port": self.port})


def post(client: httpx.Client, path: str, **body: Any) -> Any:
    return client.post(path, json=body).raise_for_status().json()


def score(client: httpx.Client, count: int) -> list[float]:
    pairs = [{"text1": a, "text2": b} for a, b in random_pairs(count)]
    return [result["score"] for result in post(client, "/similarity/batch", pairs=pairs)["results"]]


def check_agreement(replicas: Sequence[Replica]) -> None:
    first, second = (replica.client for replica in replicas)
    gap = max(abs(a - b) for a, b in zip(score(first, 50), score(second, 50), strict=True))
    check(gap <= 1e-4, f"both replicas give the same 50 scores (largest difference {gap:.1g})")

    def matches(query: str) -> list[list[tuple[str, str]]]:
        replies = [post(client, "/faqs/shop/match", query=query) for client in (first, second)]
        return [[(match["id"], match["answer"]) for match in r["matches"]] for r in replies]

    entry = {"id": "refund", "questions": ["怎么退款"], "answer": "联系客服"}
    first.put("/faqs/shop", json={"entries": [entry]}).raise_for_status()
    check(matches("怎么退款") == [[("refund", "联系客服")]] * 2, "an FAQ put on one is on both")
    entry = {"questions": ["怎么开发票"], "answer": "在订单页申请"}
    second.put("/faqs/shop/entries/invoice", json=entry).raise_for_status()
    one, other = matches("怎么开发票")
    changed = one == other and one[0] == ("invoice", "在订单页申请")
    check(changed, "an entry added on the other is on both at the next request")


@contextmanager
def traffic(client: httpx.Client) -> Iterator[Counter[str]]:
    """Requests from several threads. Counts the replies by model, and the failures by kind."""
    outcomes: Counter[str] = Counter()
    stop, counting = threading.Event(), threading.Lock()

    def repeat(path: str, body: dict[str, str]) -> None:
        while not stop.wait(0.05):
            try:
                reply = client.post(path, json=body)
                outcome = reply.json()["model"] if reply.is_success else str(reply.status_code)
            except httpx.TransportError as error:
                outcome = type(error).__name__
            with counting:
                outcomes[outcome] += 1

    calls = [
        ("/similarity", {"text1": "怎么改密码", "text2": "密码如何修改"}),
        ("/faqs/shop/match", {"query": "如何申请退款"}),
    ]
    with ThreadPoolExecutor(4) as pool:
        senders = [pool.submit(repeat, *call) for call in calls * 2]
        try:
            yield outcomes
        finally:
            stop.set()
    for sender in senders:
        sender.result()


def retire(old: Replica, proxy: Proxy, rest: Sequence[Replica], pre_stop: float) -> None:
    heard = threading.Timer(PROXY_LAG_SECONDS, proxy.route_to, [rest])
    heard.start()
    time.sleep(pre_stop)
    with ThreadPoolExecutor(1) as pool:
        batch = pool.submit(score, old.client, 300)
        wait_until(lambda: batch.done() or metric(old.client, "jinyi_queue_depth", lane="bulk"))
        under_way = not batch.done()
        old.process.terminate()
        finished = len(batch.result()) == 300
    if under_way:
        check(finished, "a batch under way at SIGTERM is answered")
    old.process.wait(60)
    heard.join()


def run(folder: Path, stack: ExitStack, pre_stop: float) -> None:
    key = secrets.token_hex()
    env = stack.enter_context(postgres()) | {"JINYI_API_KEY": key, "JINYI_HOST": "127.0.0.1"}

    def start(model: Path | str) -> Replica:
        log = folder / f"{secrets.token_hex(4)}.log"
        process, client = stack.enter_context(serving_process(log, "--model", model, env=env))
        client.headers["Authorization"] = f"Bearer {key}"
        return Replica(process, client)

    def model_of(replica: Replica) -> str:
        return replica.client.get("/models").json()["models"][0]["id"]

    pairs, second = write_pairs(folder / "pairs.tsv", toy_pairs()), folder / "second"
    calibrate = [sys.executable, "-m", "jinyi", "calibrate", pairs, "-o", second]
    subprocess.run(calibrate, check=True, capture_output=True)
    # Together, as in a first roll-out, where both find an empty database.
    with ThreadPoolExecutor(2) as pool:
        replicas = list(pool.map(start, ["default"] * 2))
    check_agreement(replicas)

    proxy = Proxy(folder, replicas)
    stack.callback(proxy.close)
    wait_until((folder / "nginx.pid").exists)
    client = stack.enter_context(client_for(proxy.port))
    # A reload of nginx closes idle connections, which is no fault of the replicas.
    client.headers.update({"Authorization": f"Bearer {key}", "Connection": "close"})
    old_model = model_of(replicas[0])
    with traffic(client) as outcomes:
        for _ in range(2):
            replicas.append(start(second))
            proxy.route_to(replicas)
            retire(replicas.pop(0), proxy, replicas, pre_stop)
    both_models = {old_model, model_of(replicas[0])}
    check(outcomes.keys() == both_models, f"no request fails in the change: {dict(outcomes)}")
    check_agreement(replicas)


def main() -> None:
    manifest = next(yaml.safe_load_all((ROOT / "docker/kubernetes/jinyi.yaml").read_bytes()))
    [container] = manifest["spec"]["template"]["spec"]["containers"]
    _, wait = container["lifecycle"]["preStop"]["exec"]["command"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--pre-stop", type=float, default=wait, help="default: the manifest's")
    options = parser.parse_args()
    if missing := [name for name, found in PROGRAMS.items() if not found]:
        sys.exit(f"error: {missing[0]} is not installed: this needs nginx and PostgreSQL")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        run(Path(folder), stack, options.pre_stop)


if __name__ == "__main__":
    main()
