"""The seven promises, on the default model, through Python and through HTTP."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jinyi import EngineError, Matcher, TruncationWarning
from jinyi.engine import cuda_obstacle
from jinyi.text.normalize import normalize
from support import log_lines, random_pairs, serving_process

_characters = st.sampled_from("怎么退款不要发票開通龘😀 ,?aB1") | st.characters(codec="utf-8")
texts = st.text(_characters, min_size=1, max_size=7).filter(normalize)


@pytest.fixture(scope="module", params=["python", "http"])
def score(request, matcher, client):
    if request.param == "python":
        return matcher.score
    return lambda a, b: client.post("/similarity", json={"text1": a, "text2": b}).json()["score"]


@given(a=texts, b=texts)
def test_symmetric_and_one_only_for_the_same_normal_form(score, a, b):
    value = score(a, b)
    assert value == score(b, a)
    assert 0 <= value <= 1
    assert (np.float32(value) == 1) == (normalize(a) == normalize(b))
    assert score(a, f" {a}\u200b") == 1


@pytest.mark.parametrize(
    "pair",
    [
        ("😀", "😡"),
        ("龘", "鱻"),
        ("😂", "👍"),
        ("👍🏻", "👎🏻"),
        ("😀😀!", "🚗🚗!"),
        ("ⴀⴁ", "ᚠᚢ"),
        ("龘怎么读", "鱻怎么读"),
    ],
)
def test_texts_are_not_similar_for_being_unreadable(score, pair):
    assert score(*pair) < 0.5


def test_an_emoji_beside_a_question_does_not_change_it(score):
    assert score("怎么申请退款😀", "怎么申请退款😡") > 0.5


def test_independent_of_the_batch(matcher):
    pairs = random_pairs(300)
    alone = [matcher.score(*pair) for pair in pairs]
    assert np.std(alone) > 0.1
    np.testing.assert_allclose(matcher.score_pairs(pairs), alone, rtol=0, atol=1e-4)
    # One unsorted batch, padded to the whole window.
    batch = [(normalize(a), normalize(b)) for a, b in pairs[:40]] + [("长" * 128, "句" * 128)]
    mixed = [result.score for result in matcher.model.run(matcher.model.encode(batch))]
    np.testing.assert_allclose(mixed[:40], alone[:40], rtol=0, atol=1e-4)


def test_independent_and_symmetric_with_64_callers(matcher, client):
    pairs = random_pairs(384, seed=1)

    def swapped(pair):
        return client.post("/similarity", json={"text1": pair[1], "text2": pair[0]}).json()["score"]

    with ThreadPoolExecutor(64) as pool:
        scores = list(pool.map(swapped, pairs))
    np.testing.assert_allclose(scores, matcher.score_pairs(pairs), rtol=0, atol=1e-4)


def test_spelling_blind(score):
    assert score("\ufeff如何開通ＶＩＰ？ ", "会员怎么\u200b办") == score(
        "如何开通vip?", "會員怎麼辦"
    )


@pytest.mark.parametrize("typed", ["[SEP]", "</s>", "[CLS]"])
def test_text_stays_text(matcher, typed):
    ids = (
        matcher.model.encode([(normalize(f"退款{typed}发票"), "你好")]).encoded.feed["ids"].tolist()
    )
    assert (ids.count(ids[0]), ids.count(ids[-1])) == (1, 2)


def test_truncation_is_reported_from_the_first_token_lost(matcher, client):
    full = "退" * matcher.model.bundle.manifest.text.window
    assert not matcher.compare(full, "退款").truncated
    with pytest.warns(TruncationWarning, match="1 of 2 pairs"):
        results = matcher.compare_pairs([("你好", "在吗"), ("退款", full + "款")])
    assert [result.truncated for result in results] == [False, True]
    reply = client.post("/similarity", json={"text1": full + "款", "text2": full + "货"}).json()
    assert reply["truncated"]
    assert reply["score"] < 1


@pytest.mark.skipif(not cuda_obstacle(), reason="this machine has CUDA")
def test_asking_for_cuda_without_it_stops_the_start_up(jinyi):
    with pytest.raises(EngineError, match="CUDA is not available"):
        Matcher.load(device="cuda")
    with pytest.raises(SystemExit, match="CUDA is not available"):
        jinyi("compare", "你好", "在吗", "--device", "cuda")
    assert Matcher.load(device="auto").device == "cpu"


_PRIVATE_RUN = """
import os, sys

def audit(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print("telemetry off:", os.environ.get("ORT_DISABLE_TELEMETRY"))
    assert event not in ("socket.connect", "socket.getaddrinfo", "socket.sendto"), event

sys.addaudithook(audit)
from jinyi import Matcher
from jinyi.http.app import create_app
from jinyi.settings import Settings
create_app(Settings())
Matcher.load().score("你好", "在吗")
print("heavy:", sorted({"torch", "transformers", "onnx", "sklearn", "scipy"} & set(sys.modules)))
"""


def test_the_runtime_turns_telemetry_off_first_connects_nowhere_and_needs_no_torch():
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    output = subprocess.check_output(
        [sys.executable, "-c", _PRIVATE_RUN], env=environment, text=True
    )
    assert output.splitlines() == ["telemetry off: 1", "heavy: []"]


def test_logs_are_json_with_a_request_id_and_no_user_text(tmp_path):
    log = tmp_path / "log"
    with serving_process(log) as (_, client):
        headers = {"X-Request-ID": "trace-7"}
        client.post(
            "/similarity?q=secret", json={"text1": "secret", "text2": "机密"}, headers=headers
        )
        client.post("/similarity", json={"text1": "a", "text2": "b", "model": "secret"})
        client.post("/similarity", json={"secret": "机密"})
        client.get("/secret")
        metrics = client.get("/metrics").text
    assert not [word for word in ("secret", "机密") if word in log.read_text() + metrics]
    lines = log_lines(log)
    assert lines[0]["message"].startswith("serving default@")
    requests = [line for line in lines if line.get("route", "/ready") != "/ready"]
    assert [line["status"] for line in requests] == [200, 404, 422, 404]
    assert requests[0]["request_id"] == "trace-7"
    assert len({line["request_id"] for line in requests}) == 4
