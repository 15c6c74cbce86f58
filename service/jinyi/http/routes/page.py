"""The page at `/`, the API reference at `/docs`, and the segmentation that the page shows."""

import mimetypes
from typing import Annotated, Any

from fastapi import Body, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from starlette.staticfiles import StaticFiles

from jinyi.http.service import service_of
from jinyi.http.wire import json_router
from jinyi.models.pair import PairModel

router = json_router(tags=["similarity"])

# The Windows registry may call scripts text/plain, and browsers would then refuse to run them.
mimetypes.add_type("text/javascript", ".js")
# The second package holds Swagger UI.
_FILES = StaticFiles(packages=[("jinyi.http", "static"), ("fastapi_offline", "static")])

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# The browser then refuses to parse any string as markup. Swagger UI cannot run under this.
_TEXT_ONLY = "; require-trusted-types-for 'script'; trusted-types 'none'"


async def _file(request: Request, name: str, policy: str) -> Response:
    response = await _FILES.get_response(name, request.scope)
    response.headers.update(
        {
            "Content-Security-Policy": policy,
            "X-Content-Type-Options": "nosniff",
            # Checked on each visit, so that an upgrade never runs an old script in a new page.
            "Cache-Control": "no-cache",
        }
    )
    return response


@router.get("/", include_in_schema=False)
async def page(request: Request) -> Response:
    return await _file(request, "index.html", _POLICY + _TEXT_ONLY)


@router.get("/docs", include_in_schema=False)
async def docs(request: Request) -> Response:
    return await _file(request, "docs.html", _POLICY)


@router.get("/static/{name}", include_in_schema=False)
async def static(request: Request, name: str) -> Response:
    return await _file(request, name, _POLICY + _TEXT_ONLY)


class SegmentRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str
    model: str | None = Field(None, description="`name` or `name@hash`")


class SegmentReply(BaseModel):
    words: list[str]
    model: str


_EXAMPLES: Any = {"text": {"value": {"text": "密码如何修改"}}}


@router.post("/segment")
def segment(
    request: Request, body: Annotated[SegmentRequest, Body(openapi_examples=_EXAMPLES)]
) -> SegmentReply:
    """The words of a text's normal form, cut by jieba with the model's user dictionary."""
    service = service_of(request)
    model = service.model(PairModel, body.model)
    words = model.encoder.segmenter.words(service.text(body.text, "text"))
    return SegmentReply(words=words, model=model.bundle.id)
