"""Rerank clients against a real server: the SDKs themselves, and the platforms' requests."""

import math

import cohere
import httpx
import pytest
from huggingface_hub import InferenceClient, constants

from support import serving

QUERY = "怎么申请退款"
DOCUMENTS = ["今天天气怎么样", "如何申请退款", QUERY, "发票在哪里开"]
KEY = "test-key"


@pytest.fixture(scope="module")
def server(matcher):
    """Every platform sends a key, so the server asks for one."""
    with serving([matcher.model], api_key=KEY) as client:
        client.headers["Authorization"] = f"Bearer {KEY}"
        yield client


@pytest.fixture(scope="module")
def scores(matcher):
    return [matcher.score(QUERY, document) for document in DOCUMENTS]


@pytest.fixture(scope="module")
def ranking(scores):
    """The pairs (index, score), best first."""
    order = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
    assert order != sorted(order)
    return [(n, pytest.approx(scores[n], abs=1e-4)) for n in order]


@pytest.fixture
def sdk(server):
    with httpx.Client(trust_env=False) as direct:
        yield lambda kind, key=KEY: kind(key, base_url=str(server.base_url), httpx_client=direct)


def post(server, path, **body):
    response = server.post(path, json={"query": QUERY} | body)
    assert response.status_code == 200, response.text
    return response.json()


def ranked(reply):
    if isinstance(reply, list):
        return [(result["index"], result["score"]) for result in reply]
    return [(result["index"], result["relevance_score"]) for result in reply["results"]]


def test_cohere_v2_client_gets_the_best_first(sdk, ranking):
    reply = sdk(cohere.ClientV2).rerank(
        model="rerank-v3.5", query=QUERY, documents=DOCUMENTS, top_n=2, max_tokens_per_doc=512
    )
    assert [(result.index, result.relevance_score) for result in reply.results] == ranking[:2]
    assert reply.meta.tokens.input_tokens > 0


def test_cohere_v1_client_sends_objects_and_gets_their_text_back(sdk, ranking):
    documents = [{"text": text, "title": "ignored"} for text in DOCUMENTS]
    reply = sdk(cohere.Client).rerank(query=QUERY, documents=documents, return_documents=True)
    assert [(result.index, result.relevance_score) for result in reply.results] == ranking
    assert [result.document.text for result in reply.results] == [DOCUMENTS[n] for n, _ in ranking]


def test_cohere_client_raises_its_own_errors_with_our_messages(sdk):
    with pytest.raises(cohere.UnauthorizedError, match="API key"):
        sdk(cohere.ClientV2, "wrong").rerank(model="m", query=QUERY, documents=DOCUMENTS)
    with pytest.raises(cohere.UnprocessableEntityError, match="query is empty"):
        sdk(cohere.ClientV2).rerank(model="m", query=" ", documents=DOCUMENTS)


def test_huggingface_client_gets_scores_in_input_order(server, scores, monkeypatch):
    # Offline mode blocks even a request to loopback.
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    client = InferenceClient(str(server.base_url.join("/similarity")), token=KEY)
    assert client.sentence_similarity(QUERY, DOCUMENTS) == pytest.approx(scores, abs=1e-4)


def test_dify_tei_provider_finds_a_reranker_and_gets_texts(server, matcher, ranking):
    info = server.get("/info").json()
    assert next(iter(info["model_type"])) == "reranker"
    assert info["max_input_length"] == matcher.model.bundle.manifest.text.window
    reply = post(server, "/rerank", texts=DOCUMENTS, return_text=True)
    assert ranked(reply) == ranking
    assert [result["text"] for result in reply] == [DOCUMENTS[n] for n, _ in ranking]


MODEL = {"model": "any-name", "documents": DOCUMENTS}
PLATFORMS = {
    "Dify, OpenAI-compatible": ("/v1/rerank", MODEL | {"top_n": None, "return_documents": True}),
    "FastGPT": ("/v1/rerank", MODEL),
    "RAGFlow, Jina and GPUStack": ("/v1/rerank", MODEL | {"top_n": 4}),
    "RAGFlow, OpenAI-compatible": ("/rerank", MODEL | {"top_n": 4}),
    "RAGFlow, Xinference": (
        "/v1/rerank",
        MODEL | {"return_documents": "true", "return_len": "true"},
    ),
    "RAGFlow, HuggingFace": (
        "/rerank",
        {"texts": DOCUMENTS, "raw_scores": False, "truncate": True},
    ),
}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_platforms_request_ranks_every_document(server, ranking, platform):
    path, body = PLATFORMS[platform]
    assert ranked(post(server, path, **body)) == ranking


def test_an_english_connection_check_gets_a_token_count(server):
    reply = post(server, "/v1/rerank", query="What's the weather?", documents=["Is it sunny?"])
    assert 0 <= reply["results"][0]["relevance_score"] < 1
    assert reply["usage"]["total_tokens"] == reply["meta"]["tokens"]["input_tokens"] > 0


@pytest.mark.parametrize("field", ["documents", "texts"])
def test_blank_documents_score_zero_and_keep_the_others_places(server, field):
    reply = post(server, "/rerank", **{field: ["", " \n", QUERY, "\u200b"]})
    assert ranked(reply) == [(2, 1), (0, 0), (1, 0), (3, 0)]
    assert ranked(post(server, "/rerank", **{field: [""]})) == [(0, 0)]
    assert ranked(post(server, "/rerank", **{field: []})) == []


def test_a_long_passage_is_cut_and_reported(server):
    response = server.post("/rerank", json={"query": QUERY, "texts": ["退款说明" * 500, QUERY]})
    assert response.headers["X-Truncated-Pairs"] == "1"
    assert {result["index"]: result["truncated"] for result in response.json()} == {
        0: True,
        1: False,
    }


def test_raw_scores_are_finite_log_odds(server, ranking):
    reply = post(server, "/rerank", texts=DOCUMENTS, raw_scores=True)
    assert [(n, 1 / (1 + math.exp(-raw))) for n, raw in ranked(reply)] == ranking


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "documents"),
        ({"documents": ["退款", "长" * 10_001]}, "documents[1]"),
        ({"documents": ["退款", {"image": "cat.png"}]}, "documents[1]"),
        ({"texts": [None]}, "texts[0]"),
        ({"documents": DOCUMENTS, "top_n": -1}, "top_n"),
    ],
)
def test_a_bad_request_names_its_field(server, body, field):
    response = server.post("/v2/rerank", json={"query": QUERY} | body)
    assert (response.status_code, response.json()["error"]["field"]) == (422, field)
