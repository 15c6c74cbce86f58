"""The formats of text-embeddings-inference (TEI), Cohere and Jina, for clients that speak them.

These clients send nulls, fields of their own and any model name, so none of those is an error.
"""

from typing import Annotated, Any

from fastapi import Body, Request, Response
from pydantic import BaseModel, BeforeValidator, Field

from jinyi.errors import InputError
from jinyi.http import logs
from jinyi.http.service import service_of
from jinyi.http.wire import json_router, reply
from jinyi.models.pair import PairModel, Scored, logit
from jinyi.text.encoding import TextPair
from jinyi.text.normalize import normalize

router = json_router(tags=["rerank"])

_Texts = Annotated[list[str], Field(fail_fast=True)]


class Document(BaseModel):
    text: str


def _text_of(document: Any) -> Any:
    return document.get("text") if isinstance(document, dict) else document


class RerankRequest(BaseModel):
    """`texts` asks for TEI's reply, and `documents` for Cohere's and Jina's."""

    query: str
    model: str | None = None
    texts: _Texts | None = None
    raw_scores: bool | None = None
    return_text: bool | None = None
    documents: (
        Annotated[
            list[Annotated[str, BeforeValidator(_text_of, str | Document)]], Field(fail_fast=True)
        ]
        | None
    ) = None
    top_n: int | None = Field(None, ge=0, description="0 and null return every document")
    return_documents: bool | None = None


class Sentences(BaseModel):
    source_sentence: str
    sentences: _Texts


class SentencesRequest(BaseModel):
    inputs: Sentences
    model: str | None = None


_EXAMPLES: Any = {
    "cohere": {"value": {"query": "怎么退款", "documents": ["怎么开发票", "如何申请退款"]}},
    "tei": {"value": {"query": "怎么退款", "texts": ["怎么开发票", "如何申请退款"]}},
}


def _reply(content: object, results: list[Scored]) -> Response:
    # TEI's bare lists have no room for this, so it goes in a header.
    cut = sum(result.truncated for result in results)
    return reply(content, headers={"X-Truncated-Pairs": str(cut)})


async def sentence_similarity(request: Request, body: SentencesRequest) -> Response:
    service = service_of(request)
    model = service.model(PairModel, body.model, lenient=True)
    query = service.text(body.inputs.source_sentence, "inputs.source_sentence")
    results = await service.against(
        request, model, query, body.inputs.sentences, "inputs.sentences"
    )
    return _reply([result.score for result in results], results)


async def _score_documents(
    request: Request, model: PairModel, query: str, texts: list[str], field: str
) -> list[Scored]:
    """A blank document scores 0. Platforms pass on whatever chunks they hold, such as a picture's,
    and RAGFlow can take an error for a score of 0 on every one."""
    service = service_of(request)
    pairs: dict[int, TextPair] = {}

    def prepare() -> list[TextPair]:
        for n, text in enumerate(texts):
            try:
                pairs[n] = query, service.text(text, f"{field}[{n}]")
            except InputError:
                if len(text) > service.settings.max_characters or normalize(text):
                    raise
        return list(pairs.values())

    results = await service.run(request, model, len(texts), prepare)
    scored = dict(zip(pairs, results, strict=True))
    return [scored.get(n, Scored(0.0, truncated=False)) for n in range(len(texts))]


@router.post("/v2/rerank")
@router.post("/v1/rerank")
@router.post("/rerank")
async def rerank(
    request: Request, body: Annotated[RerankRequest, Body(openapi_examples=_EXAMPLES)]
) -> Response:
    """Order texts by how likely each is to ask the same as the query, best first."""
    service = service_of(request)
    model = service.model(PairModel, body.model, lenient=True)
    field, texts = ("documents", body.documents) if body.texts is None else ("texts", body.texts)
    if texts is None:
        raise InputError("give documents (Cohere, Jina) or texts (TEI)", field=field)
    query = service.text(body.query, "query")
    results = await _score_documents(request, model, query, texts, field)
    order = sorted(range(len(texts)), key=lambda n: -results[n].score)[: body.top_n or None]

    ranked: list[dict[str, Any]] = []
    for n in order:
        score, truncated = results[n]
        entry: dict[str, Any] = {"index": n, "truncated": truncated}
        if field == "texts":
            entry["score"] = logit(score) if body.raw_scores else score
            entry |= {"text": texts[n]} if body.return_text else {}
        else:
            entry["relevance_score"] = score
            entry |= {"document": {"text": texts[n]}} if body.return_documents else {}
        ranked.append(entry)
    if field == "texts":
        return _reply(ranked, results)
    tokens = sum(model.cost((body.query, text)) for text in texts)
    content = {
        "id": logs.request_id.get(),
        "model": model.bundle.id,
        "results": ranked,
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
        "meta": {"tokens": {"input_tokens": tokens, "output_tokens": 0}},
    }
    return _reply(content, results)


@router.get("/info")
async def info(request: Request) -> Response:
    """Describe the default model as TEI describes a reranker."""
    service = service_of(request)
    bundle = service.model(PairModel).bundle
    return reply(
        {
            "model_id": bundle.name,
            "model_sha": bundle.hash,
            "model_type": {"reranker": {"id2label": {"0": "similar"}, "label2id": {"similar": 0}}},
            "max_input_length": bundle.manifest.text.window,
            "max_client_batch_size": service.settings.max_pairs,
            "auto_truncate": True,
            "version": request.app.version,
        }
    )
