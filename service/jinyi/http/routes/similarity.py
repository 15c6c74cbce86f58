"""`/similarity` and `/similarity/batch`."""

from typing import Annotated, Any, NotRequired

from fastapi import Body, Request, Response
from pydantic import BaseModel, ConfigDict, Discriminator, Field, StrictInt, Tag, with_config
from typing_extensions import TypedDict

from jinyi.errors import InputError
from jinyi.http.routes.rerank import SentencesRequest, sentence_similarity
from jinyi.http.service import service_of
from jinyi.http.wire import json_router, reply
from jinyi.models.pair import PairModel, Scored
from jinyi.text.encoding import TextPair

router = json_router(tags=["similarity"])

_Id = Annotated[
    Annotated[str, Tag("<text>")] | Annotated[StrictInt, Tag("<number>")] | None,
    Field(description="Returned with the pair's result"),
]


class _Choices(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str | None = Field(None, description="`name` or `name@hash`")
    threshold: float | None = Field(None, ge=0, le=1, strict=True, description="Else the model's")

    def threshold_for(self, model: PairModel) -> float:
        return model.bundle.manifest.threshold if self.threshold is None else self.threshold


class SimilarityRequest(_Choices):
    text1: str
    text2: str


# Not a model: twenty thousand of these are checked in a third of the time.
@with_config(ConfigDict(extra="forbid"))
class Pair(TypedDict):
    text1: str
    text2: str
    id: NotRequired[_Id]


class BatchRequest(_Choices):
    """Either `pairs`, or `query` with `candidates`."""

    pairs: Annotated[list[Pair], Field(fail_fast=True)] | None = None
    query: str | None = None
    candidates: Annotated[list[str], Field(fail_fast=True)] | None = None


class _Verdict(BaseModel):
    score: float = Field(description="The probability that both texts ask the same thing")
    similar: bool = Field(description="`score >= threshold`")
    truncated: bool = Field(description="Whether a text was cut to the model's window")


class SimilarityReply(_Verdict):
    threshold: float
    model: str


class BatchResult(_Verdict):
    id: _Id = None


class BatchReply(BaseModel):
    results: list[BatchResult]
    threshold: float
    model: str


def _format_of(body: Any) -> str:
    return "<tei>" if isinstance(body, dict) and "inputs" in body else "<pair>"


def _verdict(result: Scored, threshold: float) -> dict[str, Any]:
    score, truncated = result
    return {"score": score, "similar": score >= threshold, "truncated": truncated}


_ONE: Any = {
    "pair": {"value": {"text1": "怎么改密码", "text2": "密码如何修改"}},
    "text-embeddings-inference": {
        "value": {"inputs": {"source_sentence": "怎么改密码", "sentences": ["密码如何修改"]}}
    },
}
_MANY: Any = {
    "pairs": {"value": {"pairs": [{"id": "a", "text1": "怎么退款", "text2": "如何申请退款"}]}},
    "query": {"value": {"query": "怎么退款", "candidates": ["如何申请退款", "怎么开发票"]}},
}


@router.post("/similarity", response_model=SimilarityReply | list[float])
async def similarity(
    request: Request,
    body: Annotated[
        Annotated[
            Annotated[SimilarityRequest, Tag("<pair>")] | Annotated[SentencesRequest, Tag("<tei>")],
            Discriminator(_format_of),
        ],
        Body(openapi_examples=_ONE),
    ],
) -> Response:
    """Score one pair. With `inputs`, this is the route of text-embeddings-inference."""
    if isinstance(body, SentencesRequest):
        return await sentence_similarity(request, body)
    service = service_of(request)
    model = service.model(PairModel, body.model)
    pair = service.text(body.text1, "text1"), service.text(body.text2, "text2")
    [result] = await service.run(request, model, 1, lambda: [pair])
    threshold = body.threshold_for(model)
    return reply(_verdict(result, threshold) | {"threshold": threshold, "model": model.bundle.id})


@router.post("/similarity/batch", response_model=BatchReply)
async def batch(
    request: Request, body: Annotated[BatchRequest, Body(openapi_examples=_MANY)]
) -> Response:
    """Score many pairs, or one query against many candidates. Results keep the input's order."""
    service = service_of(request)
    model = service.model(PairModel, body.model)
    pairs, query, candidates, text = body.pairs, body.query, body.candidates, service.text

    def checked_pairs() -> list[TextPair]:
        return [
            (text(pair["text1"], f"pairs[{n}].text1"), text(pair["text2"], f"pairs[{n}].text2"))
            for n, pair in enumerate(pairs or ())
        ]

    if pairs is not None and query is None and candidates is None:
        scored = await service.run(request, model, len(pairs), checked_pairs)
    elif pairs is None and query is not None and candidates is not None:
        scored = await service.against(
            request, model, text(query, "query"), candidates, "candidates"
        )
    else:
        raise InputError("give either pairs, or query with candidates")
    threshold = body.threshold_for(model)
    results = [_verdict(result, threshold) for result in scored]
    for result, pair in zip(results, pairs or (), strict=False):
        if pair.get("id") is not None:
            result["id"] = pair["id"]
    return reply({"results": results, "threshold": threshold, "model": model.bundle.id})
