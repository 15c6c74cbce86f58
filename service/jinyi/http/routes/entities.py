"""`/entities`."""

import asyncio
from typing import Annotated, Any

from fastapi import Body, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from jinyi.errors import TooLargeError
from jinyi.http.service import Service, service_of
from jinyi.http.wire import json_router, reply
from jinyi.models.entities import Emissions, EntityModel
from jinyi.text.characters import Window

router = json_router(tags=["entities"])

_EXAMPLES: Any = {"texts": {"value": {"texts": ["张伟在北京的清华大学读书"]}}}


class EntitiesRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    texts: Annotated[list[str], Field(fail_fast=True)]
    model: str | None = Field(None, description="`name` or `name@hash`")


class FoundEntity(BaseModel):
    text: str
    type: str
    start: int = Field(description="In code points, into the text as it was sent")
    end: int = Field(description="Just past the entity's last code point")


class EntitiesReply(BaseModel):
    results: list[list[FoundEntity]]
    model: str


def _windows(service: Service, model: EntityModel, texts: list[str]) -> list[Window]:
    parts: list[Window] = []
    limit = service.settings.max_pairs
    for number, text in enumerate(texts):
        parts += model.windows(service.text(text, f"texts[{number}]"))
        if len(parts) > limit:
            raise TooLargeError(
                f"texts[{number}] takes the request past the limit of {limit:,} windows of "
                f"{model.bundle.manifest.text.window} characters: send fewer texts at once",
                field="texts",
            )
    return parts


def _reply(model: EntityModel, texts: list[str], emissions: list[Emissions]) -> Response:
    results = [
        [{"text": text[e.start : e.end], **e._asdict()} for e in found]
        for text, found in zip(texts, model.decode(texts, emissions), strict=True)
    ]
    return reply({"results": results, "model": model.bundle.id})


@router.post("/entities", response_model=EntitiesReply)
async def entities(
    request: Request, body: Annotated[EntitiesRequest, Body(openapi_examples=_EXAMPLES)]
) -> Response:
    """Find the named entities of each text, however long. Needs a bundle of `--arch ner`."""
    service = service_of(request)
    model = service.model(EntityModel, body.model)
    parts = await asyncio.to_thread(_windows, service, model, body.texts)
    emissions = await service.run(request, model, len(parts), lambda: parts)
    return await asyncio.to_thread(_reply, model, body.texts, emissions)
