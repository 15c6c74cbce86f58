import gzip
import json
import socket

import pytest

from support import metric, serving

JSON = {"Content-Type": "application/json"}
PAIR = {"text1": "怎么改密码", "text2": "密码如何修改"}


def test_one_pair(client, matcher):
    assert client.post("/similarity", json=PAIR).json() == {
        "score": matcher.score(*PAIR.values()),
        "similar": True,
        "truncated": False,
        "threshold": 0.5,
        "model": matcher.name,
    }


def test_a_request_chooses_the_threshold_and_names_the_model_either_way(client, matcher):
    for name in ("default", matcher.name):
        reply = client.post("/similarity", json=PAIR | {"model": name, "threshold": 1}).json()
        assert (reply["similar"], reply["threshold"], reply["model"]) == (False, 1, matcher.name)


@pytest.mark.parametrize("path", ["/similarity", "/similarity/batch", "/v2/rerank"])
@pytest.mark.parametrize(
    "body",
    [
        json.dumps(PAIR),
        json.dumps(PAIR | {"threshold": "1"}),
        json.dumps(PAIR | {"model": "other"}),
        json.dumps({"inputs": {"source_sentence": "退款"}}),
        json.dumps({"query": "退款", "documents": ["发票", {"text": 1}]}),
        json.dumps({"query": "退款", "candidates": ["发票"]}),
        *["", "null", "[]", "1", '"a"', "{", "{}"],
    ],
)
def test_the_direct_call_and_fastapi_give_the_same_reply(client, path, body):
    direct, routed = (
        client.post(path, content=body, headers={"Content-Type": kind, "X-Request-ID": "1"})
        for kind in ("application/json", "Application/JSON")
    )
    assert (direct.status_code, direct.json()) == (routed.status_code, routed.json())


def test_a_batch_keeps_order_and_ids(client):
    pairs = [PAIR | {"id": "a"}, {"text1": "退" * 50, "text2": "好", "id": 0}, PAIR]
    results = client.post("/similarity/batch", json={"pairs": pairs}).json()["results"]
    assert [(r.get("id", "none"), r["similar"]) for r in results] == [
        ("a", True),
        (0, False),
        ("none", True),
    ]


def test_a_query_against_candidates(client, matcher):
    candidates = [f"第{n}个问题怎么改密码" for n in range(700)]
    reply = client.post("/similarity/batch", json={"query": "改密码", "candidates": candidates})
    expected = matcher.score_pairs([("改密码", text) for text in candidates])
    assert [r["score"] for r in reply.json()["results"]] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("body", [{"pairs": []}, {"query": "退款", "candidates": []}])
def test_an_empty_list_is_no_error(client, body):
    assert client.post("/similarity/batch", json=body).json()["results"] == []


@pytest.mark.parametrize(
    "text", ["😀", "How do I pay?", "12345", "退\x00\x1b款", "\u0301", "ﷺ" * 999]
)
def test_unusual_text_is_scored(client, text):
    assert 0 <= client.post("/similarity", json=PAIR | {"text2": text}).json()["score"] < 0.5


@pytest.mark.parametrize(
    ("path", "body", "status", "field", "cause"),
    [
        ("", {"text1": "a"}, 422, "text2", "is required"),
        ("", PAIR | {"text1": " "}, 422, "text1", "is empty"),
        ("", PAIR | {"text1": 5}, 422, "text1", "string"),
        ("", PAIR | {"text1": "a" * 10_001}, 422, "text1", "limit is 10,000"),
        ("", PAIR | {"treshold": 1}, 422, "treshold", "not a known field"),
        ("", PAIR | {"threshold": 2}, 422, "threshold", "less than or equal to 1"),
        ("", PAIR | {"threshold": True}, 422, "threshold", "number"),
        ("", PAIR | {"model": "../x"}, 404, "model", "loaded: default@"),
        ("", PAIR | {"text1": "\ud83d"}, 422, None, "surrogate"),
        ("", [PAIR], 422, None, "must be a JSON object"),
        ("/batch", {"pairs": [PAIR, PAIR | {"text2": ""}]}, 422, "pairs[1].text2", "is empty"),
        ("/batch", {"pairs": [PAIR, {"text1": "a"}]}, 422, "pairs[1].text2", "is required"),
        ("/batch", {"query": "a", "candidates": ["b", None]}, 422, "candidates[1]", "string"),
        ("/batch", {"pairs": [], "query": "a"}, 422, None, "either pairs, or query"),
        ("/batch", {"pairs": [PAIR] * 20_001}, 413, None, "limit is 20,000"),
        ("/batch", {"pairs": [[]] * 300_000}, 413, None, "JSON values"),
        ("/nothing", PAIR, 404, None, "Not Found"),
    ],
)
def test_bad_input_gets_its_cause(client, path, body, status, field, cause):
    reply = client.post(f"/similarity{path}", content=json.dumps(body), headers=JSON)
    error = reply.json()["error"]
    assert (reply.status_code, error.get("field")) == (status, field)
    assert cause in error["message"]


@pytest.mark.parametrize(
    ("content", "headers", "cause"),
    [
        (b'{"text1": ', JSON, "not valid JSON"),
        (b"[" * 100_000, JSON, "not valid JSON"),
        (json.dumps(PAIR, ensure_ascii=False).encode("gbk"), JSON, "UTF-8"),
        (json.dumps(PAIR).encode(), {}, "Content-Type: application/json"),
        (gzip.compress(b" " * 10**7), JSON | {"Content-Encoding": "gzip"}, "compressed"),
    ],
    ids=["broken", "nested", "gbk", "untyped", "bomb"],
)
def test_a_body_that_is_not_json_gets_its_cause(client, content, headers, cause):
    reply = client.post("/similarity", content=content, headers=headers)
    assert reply.status_code == 422
    assert cause in reply.json()["error"]["message"]


def test_punctuation_in_texts_does_not_count_as_json_values(client):
    pairs = [{"text1": '\\"' + "[{," * 3000, "text2": "a\\"}] * 60
    assert client.post("/similarity/batch", json={"pairs": pairs}).status_code == 200


def test_a_byte_order_mark_is_ignored(client):
    content = json.dumps(PAIR).encode("utf-8-sig")
    assert client.post("/similarity", content=content, headers=JSON).json()["similar"]


@pytest.mark.parametrize(
    ("start", "status"),
    [
        (b"Content-Length: 999999999\r\n\r\n", b"413"),
        (b"Transfer-Encoding: chunked\r\n\r\n800\r\n" + b" " * 0x800 + b"\r\n", b"413"),
        (b"Content-Length: 50\r\n\r\n{", b"408"),
    ],
    ids=["declared", "chunked", "stalled"],
)
def test_a_body_past_its_limits_is_refused_before_it_ends(matcher, start, status):
    with (
        serving([matcher.model], max_body_bytes=1000, body_timeout=0.2) as client,
        socket.create_connection(("127.0.0.1", client.base_url.port), timeout=10) as connection,
    ):
        connection.sendall(b"POST /similarity HTTP/1.1\r\nHost: localhost\r\n" + start)
        assert connection.recv(100).split()[1] == status


def test_a_key_guards_all_but_the_probes_and_pages(matcher):
    with serving([matcher.model], api_key="k3y\n") as client:
        for path in ("/health", "/ready", "/metrics", "/openapi.json", "/", "/docs"):
            assert client.get(path).status_code == 200
        for header in ("", "Bearer wrong", "Basic k3y", "Bearer ké".encode()):
            reply = client.post("/similarity", json=PAIR, headers={"Authorization": header})
            assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert client.get("/models").status_code == 401
        assert client.get("/models", headers={"Authorization": "Bearer k3y"}).status_code == 200
        assert client.get("/openapi.json").json()["paths"]["/similarity"]["post"]["security"]


def test_models_are_listed(client, matcher):
    [model] = client.get("/models").json()["models"]
    assert (model["id"], model["device"], model["task"]) == (matcher.name, "cpu", "similarity")


def test_every_example_in_the_schema_works(client):
    examples = [
        (path, example["value"])
        for path, item in client.get("/openapi.json").json()["paths"].items()
        if path.startswith("/similarity") or path.endswith("rerank")
        for example in item["post"]["requestBody"]["content"]["application/json"][
            "examples"
        ].values()
    ]
    assert len(examples) >= 4
    assert {client.post(path, json=body).status_code for path, body in examples} == {200}


def test_metrics_count_what_happened(matcher):
    with serving([matcher.model]) as client:
        client.post("/similarity/batch", json={"query": "退款", "candidates": ["退款", "龘"]})
        client.post("/similarity", json={})
        for name, labels, value in [
            ("requests_total", {"route": "/similarity/batch", "status": "200"}, 1),
            ("errors_total", {"code": "invalid_input"}, 1),
            ("stage_seconds_count", {"stage": "inference"}, 1),
            ("batch_size_sum", {}, 2),
            ("score_bucket", {"le": "0.1"}, 1),
            ("score_count", {}, 2),
            ("words_total", {}, 2),
            ("unknown_words_total", {}, 1),
        ]:
            assert metric(client, f"jinyi_{name}", **labels) == value, name
