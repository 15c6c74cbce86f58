"""What the routes share: the settings, the loaded models, the scheduler and the metrics."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from fastapi import Request

from jinyi.errors import ClientGoneError, InputError, NotFoundError, TooLargeError
from jinyi.http.metrics import Metrics
from jinyi.models import AnyModel, load_model
from jinyi.models.base import Item, Result, Runnable
from jinyi.models.pair import PairModel, Scored
from jinyi.scheduler import Scheduler
from jinyi.settings import Settings
from jinyi.text.encoding import TextPair
from jinyi.text.normalize import checked

log = logging.getLogger(__name__)

Kind = TypeVar("Kind", bound=AnyModel)

# Preparing a body up to this size takes under a millisecond, so the event loop does it itself.
_SMALL_BODY_BYTES = 8192
# Most requests are answered sooner than this, and never pay for watching their connection.
_WATCH_AFTER_SECONDS = 0.05


def load_models(settings: Settings) -> list[AnyModel]:
    models = [load_model(path, settings.device) for path in settings.model]
    names = [model.name for model in models]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two bundles are named {repeated[0]}: rename one of the folders")
    for model in models:
        model.use_idle_cores(model.streams // settings.workers)
    # FAQ matching's graph is opened now, while the files are still the ones that were verified.
    for model in [model for model in models if isinstance(model, PairModel)][:1]:
        _ = model.embedder
    return models


class Service:
    def __init__(self, settings: Settings, models: Sequence[AnyModel]) -> None:
        self.settings = settings
        self.models = models
        self.metrics = Metrics()
        streams = max(
            max(1, model.streams // settings.workers) if model.provider == "cpu" else model.streams
            for model in models
        )
        self.scheduler = Scheduler(streams, settings.chat_queue, settings.bulk_queue, self.metrics)
        for model in models:
            reason = f" ({model.why_not_cuda})" if model.why_not_cuda else ""
            log.info("serving %s on %s%s", model.bundle.id, model.provider, reason)

    def model(self, kind: type[Kind], name: str | None = None, lenient: bool = False) -> Kind:
        """The model called `name` or `name@hash`; without a name, the first that fits the route."""
        fitting = [model for model in self.models if isinstance(model, kind)]
        for model in fitting:
            if name in (None, model.name, model.bundle.id):
                return model
        if fitting and lenient:
            return fitting[0]
        choices = ", ".join(model.bundle.id for model in fitting) or "none"
        asked = "" if name is None else f" named {name[:100]!r}"
        raise NotFoundError(f"no model{asked} serves this route; loaded: {choices}", field="model")

    def text(self, text: str, field: str) -> str:
        """The normal form of a request's text."""
        return checked(text, field, self.settings.max_characters)

    async def run(
        self,
        request: Request,
        model: Runnable[Item, Any, Result],
        count: int,
        prepare: Callable[[], Sequence[Item]],
    ) -> list[Result]:
        """The results for the `count` items that `prepare` checks and returns."""
        if count > self.settings.max_pairs:
            raise TooLargeError(
                f"the request has {count:,} items, and the limit is {self.settings.max_pairs:,}"
            )
        self.scheduler.check_room(count)

        def submit() -> Future[list[Result]]:
            return self.scheduler.submit(model, prepare())

        small = len(await request.body()) <= _SMALL_BODY_BYTES
        results = asyncio.wrap_future(submit() if small else await asyncio.to_thread(submit))
        return await _unless_client_leaves(request, results)

    async def against(
        self, request: Request, model: PairModel, query: str, texts: Sequence[str], field: str
    ) -> list[Scored]:
        """Score a query in normal form against each text of the request's list `field`."""

        def prepare() -> list[TextPair]:
            return [(query, self.text(text, f"{field}[{n}]")) for n, text in enumerate(texts)]

        return await self.run(request, model, len(texts), prepare)


async def _unless_client_leaves(request: Request, work: asyncio.Future[Result]) -> Result:
    watchers: list[asyncio.Future[Any]] = []

    def watch() -> None:
        # The body has been read, so the next message can only be the disconnection.
        watchers.append(asyncio.ensure_future(request.receive()))
        watchers[0].add_done_callback(lambda _: work.cancel())

    timer = asyncio.get_running_loop().call_later(_WATCH_AFTER_SECONDS, watch)
    try:
        return await work
    except asyncio.CancelledError:
        if watchers and watchers[0].done():
            raise ClientGoneError("the client closed the connection") from None
        raise
    finally:
        timer.cancel()
        for watcher in watchers:
            watcher.cancel()


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service
