"""JSON in and out, and the one shape of an error."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any

import numpy as np
import orjson
from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from jinyi.errors import InputError, JinyiError, OverloadedError, TooLargeError, UnauthorizedError

ERROR_CODE = "jinyi.error_code"
"""The key under which an error reply leaves its code in the ASGI scope, for logs and metrics."""

# A body of nothing but `[],` would take thirty times its size to parse.
_MOST_VALUES = 500_000
_ERROR_HEADERS: Mapping[type[JinyiError], dict[str, str]] = {
    OverloadedError: {"Retry-After": "1"},
    UnauthorizedError: {"WWW-Authenticate": "Bearer"},
}


class ErrorDetail(BaseModel):
    code: str
    message: str
    field: str | None = None


class ErrorReply(BaseModel):
    error: ErrorDetail


def reply(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """A route's `response_model` only documents: checking each reply would slow large batches."""
    return Response(orjson.dumps(content), status, headers, "application/json")


def error_reply(
    scope: Any, error: JinyiError, headers: Mapping[str, str] | None = None
) -> Response:
    scope[ERROR_CODE] = error.code
    detail = {"code": error.code, "message": error.message}
    if error.field:
        detail["field"] = error.field
    return reply({"error": detail}, error.status, headers or _ERROR_HEADERS.get(type(error)))


def invalid_request(faults: Sequence[Mapping[str, Any]]) -> InputError:
    """The first of pydantic's complaints, in the form `pairs[3].text1: what is wrong`."""
    fault = faults[0]
    # Names in angle brackets are the tags of a union's members, not fields.
    parts = [part for part in fault["loc"][1:] if not str(part).startswith("<")]
    field = "".join(f"[{p}]" if isinstance(p, int) else f".{p[:100]}" for p in parts).lstrip(".")
    if isinstance(fault.get("input"), bytes):
        return InputError("send the body as JSON, with the header Content-Type: application/json")
    if not field and fault["type"] in ("missing", "model_attributes_type", "model_type"):
        return InputError("the body must be a JSON object")
    message = {"missing": "is required", "extra_forbidden": "is not a known field"}.get(
        fault["type"]
    )
    text = f"{field} {message}" if message else f"{field or 'the body'}: {fault['msg']}"
    return InputError(text, field=field or None)


def parse_json(body: bytes) -> Any:
    if len(body) > _MOST_VALUES and _count_values(body) > _MOST_VALUES:
        raise TooLargeError(f"the body holds more than {_MOST_VALUES:,} JSON values")
    try:
        return orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        raise InputError(f"the body is not valid JSON in UTF-8: {error}") from None


def _count_values(body: bytes) -> int:
    codes = np.frombuffer(body.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    outside_strings = codes[~np.logical_xor.accumulate(codes == ord('"'))].tobytes()
    return sum(outside_strings.count(mark) for mark in b"[{,")


class _ParsedRequest(Request):
    parsed: Any

    async def json(self) -> Any:
        return self.parsed


class _JsonRoute(APIRoute):
    """Parses the body first: FastAPI would replace our messages with "error parsing the body"."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        if self.body_field is None:
            return handle

        async def parse_and_handle(original: Request) -> Response:
            request = _ParsedRequest(original.scope, original.receive)
            body = await request.body()
            if body and "json" in request.headers.get("content-type", "").lower():
                request.parsed = parse_json(body)
            return await handle(request)

        return parse_and_handle


def json_router(**options: Any) -> APIRouter:
    errors: Any = {"4XX": {"model": ErrorReply}, "5XX": {"model": ErrorReply}}
    return APIRouter(route_class=_JsonRoute, responses=errors, **options)
