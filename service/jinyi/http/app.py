"""The application: its routes, and how each kind of error becomes a reply."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from jinyi.errors import JinyiError
from jinyi.http.access import OPEN_PATHS
from jinyi.http.direct import Direct
from jinyi.http.faq_service import FaqService
from jinyi.http.gateway import Gateway
from jinyi.http.routes import entities, faqs, page, rerank, similarity, status
from jinyi.http.service import Service, load_models
from jinyi.http.wire import error_reply, invalid_request
from jinyi.models import AnyModel
from jinyi.settings import Settings


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """The gateway checks the key before routing, so the schema must be told of it."""
        schema = super().openapi()
        if self.state.service.settings.api_key is not None:
            schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            for path in schema["paths"].keys() - OPEN_PATHS:
                for operation in schema["paths"][path].values():
                    operation["security"] = [{"key": []}]
        return schema


def create_app(settings: Settings, models: Sequence[AnyModel] | None = None) -> FastAPI:
    service = Service(settings, models or load_models(settings))
    faq_service = FaqService(service)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        warming = asyncio.create_task(faq_service.warm())
        yield
        warming.cancel()
        await asyncio.to_thread(faq_service.close)
        await asyncio.to_thread(service.scheduler.close)

    app = _App(
        title="jinyi",
        summary="判断两个中文句子是否在问同一件事。Do two Chinese sentences ask the same thing?",
        version=version("jinyi"),
        lifespan=lifespan,
        docs_url=None,  # FastAPI's own page loads its scripts from a CDN.
        redoc_url=None,
        # A client would follow the redirect of `PUT /faqs/shop%2F`, and replace the FAQ `shop`.
        redirect_slashes=False,
        # FastAPI would otherwise report to any OpenTelemetry exporter in the process.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    app.state.faqs = faq_service
    app.add_middleware(Direct, routers=[similarity.router, rerank.router])
    app.add_middleware(Gateway, service=service)
    for routes in (similarity, faqs, rerank, entities, status, page):
        app.include_router(routes.router)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        return error_reply(request.scope, invalid_request(error.errors()))

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        ours = JinyiError(error.detail)
        ours.status, ours.code = error.status_code, HTTPStatus(error.status_code).name.lower()
        return error_reply(request.scope, ours, error.headers)

    return app
