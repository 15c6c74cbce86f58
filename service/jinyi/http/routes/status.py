"""Probes, metrics and the list of models."""

import asyncio

from fastapi import Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from jinyi.errors import EngineError, NotReadyError
from jinyi.http.faq_service import faqs_of
from jinyi.http.service import service_of
from jinyi.http.wire import json_router
from jinyi.models.base import run_all

router = json_router(tags=["status"])


class Status(BaseModel):
    status: str


class ModelInfo(BaseModel):
    id: str
    name: str
    architecture: str
    task: str
    device: str
    window: int
    threshold: float


class Models(BaseModel):
    models: list[ModelInfo]


@router.get("/health")
async def health() -> Status:
    """The process is alive."""
    return Status(status="ok")


@router.get("/ready")
async def ready(request: Request) -> Status:
    """Every model can answer. One whose last batch failed is tried again, and must succeed."""
    if faqs_of(request).warming:
        raise NotReadyError("the stored FAQs are still being loaded")
    failing = service_of(request).scheduler.failing
    for model in failing.copy():
        try:
            await asyncio.to_thread(run_all, model, [model.example])
        except Exception as error:
            raise EngineError(f"the engine of {model.name} keeps failing") from error
        failing.discard(model)
    return Status(status="ready")


@router.get("/models")
async def models(request: Request) -> Models:
    """The loaded models. The first that fits a route is its default."""
    return Models(
        models=[
            ModelInfo(
                id=model.bundle.id,
                name=model.name,
                architecture=model.bundle.manifest.architecture,
                task=model.bundle.manifest.task,
                device=model.provider,
                window=model.bundle.manifest.text.window,
                threshold=model.bundle.manifest.threshold,
            )
            for model in service_of(request).models
        ]
    )


@router.get("/metrics", response_class=Response)
def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    return Response(service_of(request).metrics.render(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
