"""Prometheus metrics. No label takes a value from a user."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import psutil
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
    multiprocess,
)

from jinyi.models.pair import PairBatch
from jinyi.scheduler import AnyRunnable, Timings

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        common: dict[str, Any] = {"namespace": "jinyi", "registry": self.registry}
        requests = Counter("requests", "Replies sent", ["route", "status"], **common)
        self.errors = Counter("errors", "Error replies", ["code"], **common)
        request_seconds = Histogram(
            "request_seconds", "Time to reply", ["route"], buckets=_SECONDS, **common
        )
        self._stage_seconds = Histogram(
            "stage_seconds",
            "Time of a batch by stage",
            ["model", "stage"],
            buckets=_SECONDS,
            **common,
        )
        queue_depth = Gauge(
            "queue_depth", "Items waiting", ["lane"], multiprocess_mode="livesum", **common
        )
        self._batch_size = Histogram(
            "batch_size", "Items a batch", ["model"], buckets=[2**n for n in range(12)], **common
        )
        self._scores = Histogram(
            "score", "Pair scores", ["model"], buckets=[n / 10 for n in range(1, 11)], **common
        )
        self._words = Counter("words", "Words looked up in the lexicon", ["model"], **common)
        self._unknown_words = Counter("unknown_words", "Words not found", ["model"], **common)
        self._truncated = Counter("truncated", "Pairs with a text cut", ["model"], **common)
        # Finding a label's child costs more than updating it, and these are on every request.
        self._requests = cache(requests.labels)
        self._request_seconds = cache(request_seconds.labels)
        self._queue_depth = cache(queue_depth.labels)
        for lane in ("chat", "bulk"):
            self.queue_changed(lane, 0)

    def request_done(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).inc()
        self._request_seconds(route).observe(seconds)

    def queue_changed(self, lane: str, depth: int) -> None:
        self._queue_depth(lane).set(depth)

    def batch_done(
        self, model: AnyRunnable, batch: Any, results: list[Any], timings: Timings
    ) -> None:
        for stage, seconds in zip(timings._fields, timings, strict=True):
            self._stage_seconds.labels(model.name, stage).observe(seconds)
        self._batch_size.labels(model.name).observe(len(results))
        if isinstance(batch, PairBatch):
            observe = self._scores.labels(model.name).observe
            for result in results:
                observe(result.score)
            self._words.labels(model.name).inc(batch.encoded.words)
            self._unknown_words.labels(model.name).inc(batch.encoded.unknown_words)
            self._truncated.labels(model.name).inc(sum(batch.encoded.truncated))

    def render(self) -> bytes:
        """The figures of this process or, with `--workers`, the sums over all of them."""
        if not (folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR")):
            return generate_latest(self.registry)
        # A worker that died would otherwise keep its queue in the sum for ever.
        for path in Path(folder).glob("gauge_livesum_*.db"):
            if not psutil.pid_exists(pid := int(path.stem.rpartition("_")[2])):
                multiprocess.mark_process_dead(pid)
        registry = CollectorRegistry()
        multiprocess.MultiProcessCollector(registry)
        return generate_latest(registry)
