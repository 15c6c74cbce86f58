"""Data and servers that several test modules use."""

import functools
import itertools
import json
import os
import random
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import uvicorn

from jinyi.http.app import create_app
from jinyi.settings import Settings
from jinyi.tables import read_faq

TOPICS = ["退款", "发票", "密码", "快递", "会员", "积分", "地址", "账单"]
FRAMES = ["怎么处理{}", "{}如何办理", "请问{}在哪里", "我想问{}的事"]


def toy_pairs():
    """Pairs that are similar when their topics are the same; half of them are."""
    rows = []
    for (n, topic), (a, b) in itertools.product(
        enumerate(TOPICS), itertools.permutations(FRAMES, 2)
    ):
        other = TOPICS[(n + 1 + len(rows) % 7) % len(TOPICS)]
        rows += [(a.format(topic), b.format(topic), 1), (a.format(topic), b.format(other), 0)]
    return rows


def write_pairs(path, rows):
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
    return path


def toy_vocabulary():
    characters = sorted(set("".join(TOPICS + FRAMES) + "你好行题吗,?") - set("{}"))
    return ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


def client_for(port):
    limits = httpx.Limits(max_connections=None)
    return httpx.Client(
        base_url=f"http://127.0.0.1:{port}", timeout=60, limits=limits, trust_env=False
    )


@contextmanager
def serving(models, **settings):
    """A client of a real server on loopback, run in a thread so that a test can hold its models."""
    app = create_app(Settings(**settings), models)
    server = uvicorn.Server(uvicorn.Config(app, port=0, log_config=None, access_log=False))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        wait_until(lambda: server.started and not app.state.faqs.warming)
        with client_for(server.servers[0].sockets[0].getsockname()[1]) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join(30)


@contextmanager
def serving_process(log, *flags, env=None):
    """`jinyi serve` as users run it, logging to the file `log`. Yields the process and a client."""
    port = free_port()
    command = [sys.executable, "-m", "jinyi", "serve", "--port", str(port), *map(str, flags)]
    with log.open("wb") as file:
        process = subprocess.Popen(
            command, stderr=file, cwd=log.parent, env=os.environ | (env or {})
        )
    try:
        with client_for(port) as client:

            def ready():
                assert process.poll() is None, log.read_text()
                try:
                    return client.get("/ready").is_success
                except httpx.TransportError:
                    return False

            wait_until(ready)
            yield process, client
    finally:
        process.terminate()
        process.wait(30)


def log_lines(log):
    return [json.loads(line) for line in log.read_text().splitlines()]


def metric(client, name, **labels):
    """The sum of the samples with this name and these labels."""
    from prometheus_client.parser import text_string_to_metric_families

    return sum(
        sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )


@functools.cache
def written_sentences():
    """Real-looking customer messages: the default model's model-written training phrasings."""
    folder = Path(__file__).parents[1] / "models" / "recipes" / "support"
    files = sorted(folder.glob("*.tsv"))
    return [text for path in files for entry in read_faq(path) for text in entry.questions]


def random_pairs(count, seed=0):
    """Neighbouring phrasings, so that the scores spread over the whole range."""
    texts, rng = written_sentences(), random.Random(seed)
    starts = [rng.randrange(len(texts) - 8) for _ in range(count)]
    return [(texts[n] * rng.choice([1, 1, 1, 3]), texts[n + rng.randint(1, 8)]) for n in starts]
