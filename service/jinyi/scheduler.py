"""Merges concurrent requests into batches, and runs them off the callers' threads.

There is no timer: an idle engine starts at once, and a batch is whatever arrived while the last
one ran. Short requests ("chat") go ahead of long ones ("bulk"), which still get every fourth turn.
"""

import contextlib
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from jinyi.errors import EngineError, OverloadedError
from jinyi.models.base import Item, Result, Runnable, plan

log = logging.getLogger(__name__)

AnyRunnable = Runnable[Any, Any, Any]

_LARGEST_CHAT = 64
_LARGEST_CHAT_TOKENS = 2048
_TURNS_A_BULK_BATCH = 4
# Chat may wait behind a whole bulk batch, so one that would take longer than this is cut up...
_BULK_BATCH_SECONDS = 0.03
# ...down to this share of the model's budget. Smaller ones would waste the engine's time.
_SMALLEST_BULK_SHARE = 1 / 4
# An item that costs more may be a long text cut to the window, which is slow to encode.
_LONGEST_QUICK_ITEM = 100


class Timings(NamedTuple):
    """In seconds. `queue` is the longest wait of any request in the batch."""

    queue: float
    encode: float
    inference: float


class Observer(Protocol):
    def queue_changed(self, lane: str, depth: int) -> None: ...

    def batch_done(
        self, model: AnyRunnable, batch: Any, results: list[Any], timings: Timings
    ) -> None: ...


@dataclass(eq=False)
class _Job:
    items: Sequence[Any]
    costs: list[int]
    parts: deque[list[int]]
    """The item numbers not yet started, grouped by length, each group longest first."""
    results: list[Any]
    unfinished: int
    future: Future[list[Any]] = field(default_factory=Future)
    since: float = field(default_factory=time.perf_counter)

    def cut_next_part(self, tokens: float) -> None:
        """Leave about `tokens` in the next part at most, and at least one item."""
        numbers = self.parts.popleft()
        pieces = math.ceil(len(numbers) * self.costs[numbers[0]] / tokens)
        size = math.ceil(len(numbers) / max(1, pieces))
        self.parts.extendleft(filter(None, (numbers[size:], numbers[:size])))


class _Part(NamedTuple):
    job: _Job
    numbers: list[int]


@dataclass(eq=False)
class _Lane:
    name: str
    capacity: int
    take_turns: bool
    """Whether jobs alternate in short turns, so that a huge one does not hold up the others."""
    depth: int = 0
    waiting: dict[AnyRunnable, deque[_Job]] = field(default_factory=dict)
    pace: dict[AnyRunnable, float] = field(default_factory=dict)
    """The padded tokens a second of each model's last batch."""

    def check_room(self, count: int) -> None:
        if self.depth and self.depth + count > self.capacity:
            raise OverloadedError("the queue is full: try again shortly")

    def next_batch(self) -> tuple[AnyRunnable, list[_Part]]:
        model = next(iter(self.waiting))
        jobs = self.waiting.pop(model)
        parts: list[_Part] = []
        count = longest = 0
        while jobs:
            job = jobs[0]
            if job.parts:
                if self.take_turns:
                    in_time = self.pace.get(model, 0) * _BULK_BATCH_SECONDS
                    job.cut_next_part(max(in_time, model.budget * _SMALLEST_BULK_SHARE))
                numbers = job.parts[0]
                count, longest = count + len(numbers), max(longest, job.costs[numbers[0]])
                # A job's parts are split so that several streams can share it.
                if parts and (count * longest > model.budget or job is parts[-1].job):
                    break
                parts.append(_Part(job, job.parts.popleft()))
                self.depth -= len(numbers)
            if not job.parts:
                jobs.popleft()
            elif self.take_turns:
                jobs.rotate(-1)
                break
        if jobs:
            self.waiting[model] = jobs
        return model, parts


class Scheduler:
    def __init__(
        self, streams: int, chat_capacity: int, bulk_capacity: int, observer: Observer
    ) -> None:
        self.failing: set[AnyRunnable] = set()
        """The models whose last batch failed in the engine."""
        self._chat = _Lane("chat", chat_capacity, take_turns=False)
        self._bulk = _Lane("bulk", bulk_capacity, take_turns=True)
        self._observer = observer
        self._changed = threading.Condition()
        self._closed = False
        self._turn = 0
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(streams)]
        for thread in self._threads:
            thread.start()

    def check_room(self, count: int) -> None:
        """Raise OverloadedError if `count` items would be refused. An empty lane takes any job."""
        self._lane(count).check_room(count)

    def submit(
        self, model: Runnable[Item, Any, Result], items: Sequence[Item]
    ) -> Future[list[Result]]:
        """Queue the items. Cancelling the future drops those that have not started."""
        costs = [model.cost(item) for item in items]
        parts = deque(plan(costs, model.budget, len(self._threads)))
        job = _Job(items, costs, parts, [None] * len(items), len(items))
        if not items:
            job.future.set_result([])
            return job.future
        lane = self._lane(len(items), sum(costs))
        with self._changed:
            if self._closed:
                raise EngineError("the service is shutting down")
            lane.check_room(len(items))
            lane.waiting.setdefault(model, deque()).append(job)
            lane.depth += len(items)
            self._observer.queue_changed(lane.name, lane.depth)
            self._changed.notify(len(parts))
        job.future.add_done_callback(lambda _: self._drop_rest(lane, job))
        return job.future

    def close(self) -> None:
        """Finish what has been accepted, then stop."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _lane(self, count: int, tokens: int = 0) -> _Lane:
        short = count <= _LARGEST_CHAT and tokens <= _LARGEST_CHAT_TOKENS
        return self._chat if short else self._bulk

    def _drop_rest(self, lane: _Lane, job: _Job) -> None:
        with self._changed:
            if job.parts:
                lane.depth -= sum(map(len, job.parts))
                job.parts.clear()
                job.items = ()
                self._observer.queue_changed(lane.name, lane.depth)

    def _work(self) -> None:
        while True:
            with self._changed:
                while not (self._chat.waiting or self._bulk.waiting):
                    if self._closed:
                        return
                    self._changed.wait()
                self._turn += 1
                bulk_turn = self._bulk.waiting and self._turn % _TURNS_A_BULK_BATCH == 0
                lane = self._chat if self._chat.waiting and not bulk_turn else self._bulk
                model, parts = lane.next_batch()
                items = [[job.items[number] for number in numbers] for job, numbers in parts]
                self._observer.queue_changed(lane.name, lane.depth)
            if parts:
                self._process(lane, model, parts, items)

    def _process(
        self, lane: _Lane, model: AnyRunnable, parts: list[_Part], items: list[list[Any]]
    ) -> None:
        started = time.perf_counter()
        costs = [job.costs[number] for job, numbers in parts for number in numbers]
        quick = max(costs) <= _LONGEST_QUICK_ITEM and sum(costs) <= _LARGEST_CHAT_TOKENS
        try:
            # NumPy gives up the interpreter lock at each step, and a busy event loop is slow to
            # hand it back. Holding up new submissions gets a quick batch to its core sooner.
            with self._changed if quick else contextlib.nullcontext():
                batch = model.encode([item for part in items for item in part])
        except BaseException as error:
            if len(parts) == 1:
                self._fail(parts, error)
            else:
                # One request's text must not fail the others that shared its batch.
                for part, part_items in zip(parts, items, strict=True):
                    self._process(lane, model, [part], [part_items])
            return
        encoded = time.perf_counter()
        try:
            results = model.run(batch)
            waited = started - min(job.since for job, _ in parts)
            timings = Timings(waited, encoded - started, time.perf_counter() - encoded)
            self._observer.batch_done(model, batch, results, timings)
        except BaseException as error:
            self.failing.add(model)
            self._fail(parts, error)
            return
        self.failing.discard(model)
        lane.pace[model] = len(costs) * max(costs) / (timings.encode + timings.inference)
        remaining = iter(results)
        for job, numbers in parts:
            for number in numbers:
                job.results[number] = next(remaining)
            with self._changed:
                job.unfinished -= len(numbers)
                finished = not job.unfinished
            if finished:
                with contextlib.suppress(InvalidStateError):  # Cancelled meanwhile.
                    job.future.set_result(job.results)

    def _fail(self, parts: list[_Part], error: BaseException) -> None:
        log.error("a batch failed", exc_info=error)
        if not isinstance(error, Exception):
            # A panic in a Rust library, which callers would not catch.
            error = RuntimeError(type(error).__name__)
        for job, _ in parts:
            with contextlib.suppress(InvalidStateError):  # Cancelled, or another part failed.
                job.future.set_exception(error)
