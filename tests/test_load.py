"""Order and bounds under load and faults, on a real server whose engine the test holds."""

import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from jinyi.errors import EngineError
from jinyi.models.pair import PairModel, Scored
from support import metric, serving, serving_process, wait_until


class Gated(PairModel):
    """One stream. Records each batch's first texts as it starts, and then waits for the gate."""

    def __init__(self, bundle):
        super().__init__(bundle, "cpu")
        self.streams = 1
        self.gate = threading.Event()
        self.started = []
        self.broken = False
        self.fault = ValueError

    def encode(self, items):
        if any("poison" in first for first, _ in items):
            raise self.fault("poison")
        return super().encode(items)

    def run(self, batch):
        self.started.append([first for first, _ in batch.pairs])
        assert self.gate.wait(30)
        if self.broken:
            raise EngineError("inference failed")
        return [Scored(0.25, False)] * len(batch.pairs)


class Rig:
    def __init__(self, model, client, pool):
        self.model, self.client, self.pool = model, client, pool

    def send(self, text, count=1):
        body = {"query": text, "candidates": ["退款"] * count}
        return self.pool.submit(self.client.post, "/similarity/batch", json=body)

    def await_depth(self, depth, **labels):
        wait_until(lambda: metric(self.client, "jinyi_queue_depth", **labels) == depth)


@pytest.fixture
def rig(matcher):
    """A server whose only stream is held by a first request."""
    model = Gated(matcher.model.bundle)
    with serving([model], chat_queue=8, bulk_queue=2000) as client, ThreadPoolExecutor(80) as pool:
        rig = Rig(model, client, pool)
        rig.first = rig.send("first")
        wait_until(lambda: model.started)
        yield rig
        model.gate.set()


def test_requests_that_arrive_during_a_batch_form_the_next_one(rig):
    replies = [rig.send(f"chat{n}") for n in range(6)]
    rig.await_depth(6)
    rig.model.gate.set()
    assert {reply.result().status_code for reply in replies} == {200}
    assert [len(batch) for batch in rig.model.started] == [1, 6]
    assert metric(rig.client, "jinyi_queue_depth") == 0


def test_ten_times_capacity_is_shed_at_once_and_the_service_recovers(rig):
    replies = [rig.send("chat") for _ in range(80)]
    wait_until(lambda: sum(reply.done() for reply in replies) == 72)
    shed = [reply.result() for reply in replies if reply.done()]
    assert {(reply.status_code, reply.headers["Retry-After"]) for reply in shed} == {(429, "1")}
    assert rig.client.get("/health").status_code == 200
    rig.model.gate.set()
    assert sum(reply.result().status_code == 200 for reply in replies) == 8
    assert rig.send("again").result().status_code == 200


def test_chat_overtakes_a_full_bulk_queue_and_the_bulk_still_finishes(rig):
    bulk = rig.send("bulk", 2000)
    rig.await_depth(2000)
    assert rig.send("more", 100).result().status_code == 429
    chat = rig.send("chat")
    rig.await_depth(1, lane="chat")
    rig.model.gate.set()
    assert (chat.result().status_code, len(bulk.result().json()["results"])) == (200, 2000)
    assert rig.model.started[1] == ["chat"]


@pytest.mark.parametrize(("seconds", "share"), [(1e-9, 1 / 4), (1e9, 1)])
def test_bulk_batches_shrink_when_the_engine_is_slow(rig, monkeypatch, seconds, share):
    monkeypatch.setattr("jinyi.scheduler._BULK_BATCH_SECONDS", seconds)
    rig.model.gate.set()
    assert len(rig.send("bulk", 1000).result().json()["results"]) == 1000
    sizes = [len(batch) for batch in rig.model.started[1:]]
    assert sum(sizes) == 1000
    fitting = share * rig.model.budget / rig.model.cost(("bulk", "退款"))
    assert max(sizes) == pytest.approx(fitting, abs=1)


def test_a_few_long_texts_do_not_count_as_chat(rig):
    rig.send("长" * 200, 64)
    rig.await_depth(64, lane="bulk")
    chat = rig.send("chat")
    rig.await_depth(65)
    rig.model.gate.set()
    assert chat.result().status_code == 200
    assert rig.model.started[1] == ["chat"]


def test_bulk_gets_turns_while_chat_waits(rig):
    rig.model.budget = 1
    replies = [rig.send("bulk", 65), *(rig.send("chat") for _ in range(8))]
    rig.await_depth(73)
    rig.model.gate.set()
    assert {reply.result().status_code for reply in replies} == {200}
    assert [batch[0] for batch in rig.model.started[1:9]].count("bulk") == 2


def test_work_for_a_client_that_has_gone_is_dropped(rig):
    body = json.dumps({"query": "gone", "candidates": ["退款"] * 500}).encode()
    head = "POST /similarity/batch HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json"
    with socket.create_connection(("127.0.0.1", rig.client.base_url.port)) as connection:
        connection.sendall(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
        rig.await_depth(500)
    rig.await_depth(0)
    rig.model.gate.set()
    assert rig.send("next").result().status_code == 200
    assert rig.model.started == [["first"], ["next"]]


# A panic in a Rust library is a BaseException.
@pytest.mark.parametrize("fault", [ValueError, BaseException])
def test_a_text_that_cannot_be_encoded_fails_alone(rig, fault):
    rig.model.fault = fault
    replies = [rig.send(text) for text in ("one", "poison", "two")]
    rig.await_depth(3)
    rig.model.gate.set()
    assert [reply.result().status_code for reply in replies] == [200, 500, 200]
    assert "poison" not in replies[1].result().text
    assert rig.client.get("/ready").status_code == 200


def test_ready_fails_only_while_the_engine_stays_broken(rig):
    rig.model.broken = True
    rig.model.gate.set()
    assert rig.first.result().json()["error"]["code"] == "engine_failed"
    assert [rig.client.get(path).status_code for path in ("/ready", "/health")] == [503, 200]
    rig.model.broken = False
    assert rig.client.get("/ready").status_code == 200
    assert rig.send("next").result().status_code == 200


def test_sigterm_finishes_accepted_requests(tmp_path):
    body = {"query": "怎么退款", "candidates": [f"第{n}个订单如何退款" for n in range(4000)]}
    with serving_process(tmp_path / "log") as (process, client), ThreadPoolExecutor() as pool:
        reply = pool.submit(client.post, "/similarity/batch", json=body)
        wait_until(lambda: metric(client, "jinyi_queue_depth"))
        process.send_signal(signal.SIGTERM)
        assert len(reply.result().json()["results"]) == 4000
        assert process.wait(30) in (0, -signal.SIGTERM)


def test_metrics_add_up_across_workers(tmp_path):
    log = tmp_path / "log"
    headers = {"Connection": "close", "Authorization": "Bearer k3y"}
    with serving_process(log, "--workers", 2, env={"JINYI_API_KEY": "k3y"}) as (_, client):
        wait_until(lambda: log.read_text().count("startup complete") == 2)

        def post(_):
            return client.post("/similarity", json={"text1": "a", "text2": "b"}, headers=headers)

        with ThreadPoolExecutor(16) as pool:
            assert {reply.status_code for reply in pool.map(post, range(200))} == {200}
        wait_until(lambda: metric(client, "jinyi_requests_total", route="/similarity") == 200)
        assert metric(client, "jinyi_score_count") == 200
        assert client.get("/models").status_code == 401
