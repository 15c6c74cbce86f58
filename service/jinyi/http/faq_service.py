"""The FAQ library behind the routes. Its blocking work stays off the event loop, and is bounded."""

import asyncio
import contextlib
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import prometheus_client
from fastapi import Request

from jinyi.errors import JinyiError, OverloadedError
from jinyi.faq.index import Index
from jinyi.faq.library import Library
from jinyi.faq.matching import PAIRS_AN_ENTRY, SHORTLIST, Outcome, Search, decide
from jinyi.http.service import Service
from jinyi.models.embedding import Embedder
from jinyi.models.pair import PairModel
from jinyi.settings import default_database

log = logging.getLogger(__name__)

T = TypeVar("T")

_BUSY = "too many FAQ requests are waiting: try again shortly"
# While a new upload takes longer than this to load, matches use the FAQ that it replaced.
_PATIENCE_SECONDS = 1
_LARGEST_JOB = 500


class _Pool:
    def __init__(self, library: Callable[[], Library], threads: int, capacity: int) -> None:
        self.executor = ThreadPoolExecutor(threads)
        self._library = library
        self._room = capacity

    async def __call__(self, work: Callable[[Library], T]) -> T:
        if not self._room:
            raise OverloadedError(_BUSY)
        self._room -= 1
        try:
            return await asyncio.wrap_future(self.executor.submit(lambda: work(self._library())))
        finally:
            self._room += 1


class FaqService:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._library: Library | None = None
        self._opening = threading.Lock()
        self._closed = threading.Event()
        # Apart, so that a match never waits for a thread behind an upload.
        self.read = _Pool(self._open, 4, 1024)
        self.edit = _Pool(self._open, 2, 256)
        self.bulk = _Pool(self._open, 2, 64)
        self._load = _Pool(self._open, 4, 1024)
        self._loading: dict[str, tuple[asyncio.Task[Index], float]] = {}
        self._matching: Counter[str] = Counter()
        self._most_matching = max(1, service.settings.chat_queue // (SHORTLIST * PAIRS_AN_ENTRY))
        self._decisions = prometheus_client.Counter(
            "jinyi_faq_decisions", "FAQ matches", ["decision"], registry=service.metrics.registry
        )
        for decision in ("answer", "clarify", "none"):
            self._decisions.labels(decision)
        self.warming = False
        """Whether the stored FAQs are still being loaded, after start-up."""

    async def warm(self) -> None:
        """Load the stored FAQs, which a new model has to embed, before they are asked for."""
        self.warming = True
        try:
            if self._service.settings.database_url or default_database().exists():
                for summary in await self.read(lambda library: library.store.summaries()):
                    await self.index(summary.name)
        except (JinyiError, OSError) as error:
            # Not the message, which may hold a name that a user chose.
            log.warning("the FAQs are not loaded yet: %s", getattr(error, "code", "no access"))
        finally:
            self.warming = False

    def close(self) -> None:
        self._closed.set()
        for pool in (self.read, self.edit, self.bulk, self._load):
            pool.executor.shutdown(cancel_futures=True)
        if self._library:
            self._library.store.database.close()

    async def match(self, request: Request, name: str, query: str, top_k: int) -> Outcome:
        # Refusing now is better than refusing the pairs once the search has been paid for.
        if self._matching[name] >= self._most_matching:
            raise OverloadedError(_BUSY)
        self._matching[name] += 1
        try:
            search = Search(await self.index(name, allow_old=True), query, top_k)
            retriever, run = self._open().retriever, self._service.run
            [shortlist] = await run(request, retriever, 1, lambda: [search])
            pairs = shortlist.pairs
            scored = await run(request, retriever.model, len(pairs), lambda: pairs)
        finally:
            self._matching -= Counter([name])
        outcome = decide(shortlist, scored, retriever.weights)
        self._decisions.labels(outcome.decision).inc()
        return outcome

    async def index(self, name: str, allow_old: bool = False) -> Index:
        """The FAQ with every write that any replica has acknowledged."""
        version = await self.read(lambda library: library.version(name))
        index = self._open().held.get(name, Index())
        # A load that is already running may have started before the write; the next one cannot.
        for _ in range(2):
            if index.version == version:
                break
            task, started = self._loading.get(name) or self._start_loading(name)
            replaced = index.version and index.version.generation != version.generation
            patience = started + _PATIENCE_SECONDS - time.monotonic()
            await asyncio.wait([task], timeout=patience if allow_old and replaced else None)
            if not task.done():
                break
            index = task.result()
        return index

    def _start_loading(self, name: str) -> tuple[asyncio.Task[Index], float]:
        async def load() -> Index:
            try:
                return await self._load(lambda library: library.index(name))
            finally:
                del self._loading[name]

        task = asyncio.create_task(load())
        # Nobody may be waiting, and asyncio would log an exception that nobody has read.
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        self._loading[name] = task, time.monotonic()
        return self._loading[name]

    def _open(self) -> Library:
        with self._opening:
            if self._library is None:
                # SQLAlchemy is slow to import, and a service with no FAQ never needs it.
                from jinyi.faq.store import Store

                url = self._service.settings.database_url
                store = Store(url.get_secret_value() if url else None)
                self._library = Library(store, self._service.model(PairModel), self._embed)
            return self._library

    def _embed(self, embedder: Embedder, texts: Sequence[str]) -> list[Any]:
        """One small job at a time leaves the queue to others. When it is full, this waits."""
        size = max(1, min(_LARGEST_JOB, self._service.settings.bulk_queue // 8))
        vectors: list[Any] = []
        while some := texts[len(vectors) : len(vectors) + size]:
            if self._closed.is_set():
                raise OverloadedError("the service is shutting down")
            with contextlib.suppress(OverloadedError):
                vectors += self._service.scheduler.submit(embedder, some).result()
                continue
            self._closed.wait(0.05)
        return vectors


def faqs_of(request: Request) -> FaqService:
    faqs: FaqService = request.app.state.faqs
    return faqs
