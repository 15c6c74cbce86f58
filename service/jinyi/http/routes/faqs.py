"""`/faqs`: store FAQs, and match customers' messages against them."""

import contextlib
import re
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired
from urllib.parse import quote

from fastapi import Body, Depends, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, StrictInt, Tag, ValidationError, with_config
from starlette.datastructures import UploadFile
from typing_extensions import TypedDict

from jinyi.errors import InputError, JinyiError
from jinyi.faq.entries import Entry, check_name, checked_entries, checked_entry
from jinyi.faq.library import Library
from jinyi.faq.matching import Decision
from jinyi.http.access import require_private
from jinyi.http.faq_service import faqs_of
from jinyi.http.service import service_of
from jinyi.http.wire import invalid_request, json_router, parse_json, reply
from jinyi.models.pair import PairModel
from jinyi.tables import Columns, FaqRow, read_faq, write_faq

router = json_router(tags=["faq"], dependencies=[Depends(require_private)])

_Questions = Annotated[list[str], Field(fail_fast=True, description="The entry's phrasings")]
_Column = Annotated[str | None, Query(description="For a table: a header, or a number from 1")]
_MEDIA_TYPES = {
    "csv": "text/csv",
    "tsv": "text/tab-separated-values",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "json": "application/json",
    "jsonl": "application/jsonl",
}
_SUFFIX = re.compile(r"(\.(csv|tsv|xlsx|json|jsonl|ndjson))?(\.gz)?\Z")


@with_config(ConfigDict(extra="forbid"))
class FaqEntry(TypedDict):
    id: NotRequired[Annotated[str, Tag("<text>")] | Annotated[StrictInt, Tag("<number>")] | None]
    questions: _Questions
    answer: str


class Faq(BaseModel):
    model_config = ConfigDict(extra="forbid")

    entries: Annotated[list[FaqEntry], Field(fail_fast=True)]


class FaqSummary(BaseModel):
    name: str
    entries: int
    phrasings: int


class FaqList(BaseModel):
    faqs: list[FaqSummary]


class MatchRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    query: str
    top_k: int = Field(3, ge=1, le=30, strict=True)


class FaqMatch(BaseModel):
    id: str
    question: str = Field(description="The entry's phrasing that is closest to the query")
    answer: str
    score: float = Field(description="How likely it is that this is the entry asked for")


class MatchReply(BaseModel):
    decision: Decision
    matches: list[FaqMatch]
    truncated: bool = Field(description="Whether a text was cut to the model's window")
    model: str


_ENTRY = {"questions": ["怎么改密码", "忘记密码了"], "answer": "请在「设置」里重置密码。"}
_FILE = {"file": {"type": "string", "format": "binary"}}
# The route reads its own body, because FastAPI cannot declare one that is either JSON or a form.
_UPLOAD = {
    "required": True,
    "content": {
        "application/json": {
            "schema": {"$ref": "#/components/schemas/Faq"},
            "examples": {"faq": {"value": {"entries": [{"id": "password", **_ENTRY}]}}},
        },
        "multipart/form-data": {
            "schema": {"type": "object", "properties": _FILE, "required": ["file"]}
        },
    },
}
_ONE_ENTRY: Any = {"entry": {"value": _ENTRY}}
_QUERY: Any = {"query": {"value": {"query": "密码如何修改"}}}


def _json_rows(body: bytes) -> list[FaqRow]:
    try:
        entries = Faq.model_validate(parse_json(body)).entries
    except ValidationError as error:
        fault = error.errors()[0]
        raise invalid_request([{**fault, "loc": ("body", *fault["loc"])}]) from None
    return [
        FaqRow(None if e.get("id") is None else str(e["id"]), e["questions"], e["answer"])
        for e in entries
    ]


def _table_rows(file: UploadFile, columns: Columns, max_bytes: int) -> list[FaqRow]:
    # The reader may log the name, so it gets only the extension.
    suffix = _SUFFIX.search((file.filename or "")[-20:].lower())
    name = f"upload{suffix[0] if suffix else ''}"
    return read_faq(file.file, columns, name=name, max_bytes=max_bytes)


@router.get("/faqs", response_model=FaqList)
async def list_faqs(request: Request) -> Response:
    """List the stored FAQs."""
    summaries = await faqs_of(request).read(lambda library: library.store.summaries())
    return reply({"faqs": [summary._asdict() for summary in summaries]})


@router.put("/faqs/{name}", response_model=FaqSummary, openapi_extra={"requestBody": _UPLOAD})
async def put_faq(
    request: Request, name: str, question_column: _Column = None, answer_column: _Column = None
) -> Response:
    """Create or replace a whole FAQ, from JSON or a table. If this fails, the old one stays."""
    check_name(name)
    faqs, settings = faqs_of(request), service_of(request).settings
    columns = Columns(question=question_column, answer=answer_column)
    body = await request.body()
    is_json = "json" in request.headers.get("content-type", "").partition(";")[0].lower()

    def rows() -> list[FaqRow]:
        if is_json:
            return _json_rows(body)
        if isinstance(file := form.get("file"), UploadFile) and len(form) == 1:
            return _table_rows(file, columns, settings.max_body_bytes)
        raise InputError(
            "send JSON with the header Content-Type: application/json, "
            "or a table as a multipart form whose one field is `file`"
        )

    async with request.form(max_files=1, max_fields=4) as form:
        summary = await faqs.bulk(
            lambda library: library.replace(name, checked_entries(rows(), settings.max_characters))
        )
    # The write has succeeded, even if the FAQ is deleted or the database fails before it is loaded.
    with contextlib.suppress(JinyiError):
        await faqs.index(name)
    return reply(summary._asdict())


@router.get("/faqs/{name}", response_model=Faq)
async def get_faq(
    request: Request,
    name: str,
    format: Literal["csv", "tsv", "xlsx", "json", "jsonl"] | None = None,
) -> Response:
    """The whole FAQ, as `PUT` takes it; with `format`, as a file to download."""

    def export(library: Library) -> Response:
        entries = library.store.entries(name)
        if format is None:
            return reply({"entries": [entry._asdict() for entry in entries]})
        disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}.{format}"
        headers = {"Content-Disposition": disposition, "X-Content-Type-Options": "nosniff"}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"faq.{format}")
            write_faq((FaqRow(*entry) for entry in entries), path)
            return Response(path.read_bytes(), 200, headers, _MEDIA_TYPES[format])

    return await faqs_of(request).bulk(export)


@router.delete("/faqs/{name}", status_code=204)
async def delete_faq(request: Request, name: str) -> Response:
    """Delete an FAQ."""
    await faqs_of(request).edit(lambda library: library.delete(name))
    return Response(status_code=204)


@router.put("/faqs/{name}/entries/{id:path}", response_model=FaqSummary)
async def put_entry(
    request: Request,
    name: str,
    id: str,
    body: Annotated[FaqEntry, Body(openapi_examples=_ONE_ENTRY)],
) -> Response:
    """Add an entry to an FAQ, or replace the one with this id."""
    if body.get("id") is not None and str(body["id"]) != id:
        raise InputError("id differs from the id in the URL", field="id")
    entry = Entry(id, body["questions"], body["answer"])
    limit = service_of(request).settings.max_characters
    summary = await faqs_of(request).edit(
        lambda library: library.put_entry(name, checked_entry(entry, limit))
    )
    return reply(summary._asdict())


@router.delete("/faqs/{name}/entries/{id:path}", status_code=204)
async def delete_entry(request: Request, name: str, id: str) -> Response:
    """Delete an entry."""
    await faqs_of(request).edit(lambda library: library.store.set_entry(name, id, None))
    return Response(status_code=204)


@router.post("/faqs/{name}/match", response_model=MatchReply)
async def match(
    request: Request, name: str, body: Annotated[MatchRequest, Body(openapi_examples=_QUERY)]
) -> Response:
    """Find the entry that a message asks for, and decide: `answer`, `clarify` or `none`."""
    service = service_of(request)
    query = service.text(body.query, "query")
    outcome = await faqs_of(request).match(request, name, query, body.top_k)
    return reply(outcome.as_json(service.model(PairModel)))
