"""Calls the busiest routes without FastAPI's layers, which take half of a request's time."""

from collections.abc import Sequence
from typing import Any, get_type_hints

from fastapi import APIRouter, Request
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from starlette.types import ASGIApp, Receive, Scope, Send

from jinyi.http.wire import invalid_request, parse_json

_JSON = {
    (b"content-type", b"application/json" + charset)
    for charset in (b"", b"; charset=utf-8", b"; charset=UTF-8", b";charset=UTF-8")
}


class Direct:
    """The POST routes of `routers` must take only `request` and `body`, and have no dependencies.

    A request with any other content type, however it is spelt, is left to FastAPI.
    """

    def __init__(self, app: ASGIApp, routers: Sequence[APIRouter]) -> None:
        self._app = app
        self._routes: dict[tuple[str, str], tuple[APIRoute, TypeAdapter[Any]]] = {}
        for route in (route for router in routers for route in router.routes):
            if isinstance(route, APIRoute) and route.methods == {"POST"} and not route.dependencies:
                body = get_type_hints(route.endpoint, include_extras=True)["body"]
                self._routes["POST", route.path] = route, TypeAdapter(body)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        found = self._routes.get((scope.get("method", ""), scope.get("path", "")))
        if found is None or _JSON.isdisjoint(scope["headers"]):
            await self._app(scope, receive, send)
            return
        route, adapter = found
        scope["route"] = route
        request = Request(scope, receive)
        try:
            raw = await request.body()
            body = adapter.validate_python(parse_json(raw) if raw else None)
        except ValidationError as error:
            faults = [{**fault, "loc": ("body", *fault["loc"])} for fault in error.errors()]
            raise invalid_request(faults) from None
        response = await route.endpoint(request, body)
        await response(scope, receive, send)
