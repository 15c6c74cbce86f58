"""What every loaded model shares: its engine, its start-up check and batching by length."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from jinyi.bundle import Bundle
from jinyi.engine import TOKEN_BUDGET, Engine, Provider, stream_count
from jinyi.errors import BundleError

Item = TypeVar("Item")
Batch = TypeVar("Batch")
Result = TypeVar("Result")

# int8 rounds a little differently on each family of CPU. A wrong kernel or file is far outside.
_CHECK_TOLERANCE = 0.1
# Below this, handing work to another thread costs more than it saves.
_SMALLEST_SHARE = 96
# A smaller model gains little from more threads, and a larger one is too large to load twice.
_SPREAD_BYTES = range(16 * 2**20, 512 * 2**20)
_MOST_LONE_THREADS = 4
# With no request waiting behind them, larger batches are a little faster.
_SMALLEST_OFFLINE_BUDGET = 2048


class Runnable(Protocol[Item, Batch, Result]):
    """Anything that turns items into results a batch at a time."""

    name: str
    example: Item
    """Any valid item, with which to try the engine."""
    budget: int
    streams: int

    def cost(self, item: Item, /) -> int:
        """About how many tokens the item takes."""

    def encode(self, items: list[Item], /) -> Batch: ...

    def run(self, batch: Batch, /) -> list[Result]: ...


def plan(costs: Sequence[int], budget: int, streams: int) -> list[list[int]]:
    """Group item numbers by length into batches whose padded size fits the budget."""
    budget = min(budget, max(_SMALLEST_SHARE, sum(costs) * 5 // (4 * streams)))
    order = sorted(range(len(costs)), key=costs.__getitem__, reverse=True)
    batches = []
    start = 0
    while start < len(order):
        size = max(1, budget // costs[order[start]])
        batches.append(order[start : start + size])
        start += size
    return batches


def run_all(
    model: Runnable[Item, Any, Result],
    items: Sequence[Item],
    progress: Callable[[int], None] | None = None,
) -> list[Result]:
    """The result of each item, in order, from as many threads as the model has streams."""

    def process(numbers: list[int]) -> list[Result]:
        return model.run(model.encode([items[number] for number in numbers]))

    budget = max(model.budget, _SMALLEST_OFFLINE_BUDGET)
    batches = plan([model.cost(item) for item in items], budget, model.streams)
    results: list[Any] = [None] * len(items)
    pool = ThreadPoolExecutor(model.streams)
    try:
        outputs = pool.map(process, batches) if len(batches) > 1 else map(process, batches)
        for numbers, output in zip(batches, outputs, strict=True):
            for number, result in zip(numbers, output, strict=True):
                results[number] = result
            if progress:
                progress(len(numbers))
    finally:
        pool.shutdown(cancel_futures=True)
    return results


class Model(ABC, Generic[Item, Batch, Result]):
    example: Item
    why_not_cuda: str | None = None

    def __init__(self, bundle: Bundle, provider: Provider) -> None:
        self.bundle = bundle
        self.name = bundle.name
        self.provider: Provider = provider
        self.engine = Engine(bundle.path / getattr(bundle.manifest.graphs, provider), provider)
        self.budget = TOKEN_BUDGET[provider]
        self.streams = stream_count(provider)

    @abstractmethod
    def cost(self, item: Item, /) -> int: ...

    @abstractmethod
    def encode(self, items: list[Item], /) -> Batch: ...

    @abstractmethod
    def run(self, batch: Batch, /) -> list[Result]: ...

    @abstractmethod
    def probe(self, texts: Sequence[str]) -> list[float]:
        """The graph's uncalibrated output for one stored check, as values from 0 to 1."""

    def use_idle_cores(self, cores: int) -> None:
        """Share a lone item among the cores, if the model is large enough to gain by it.

        Its helper threads would not survive a fork, so `Matcher` does not call this.
        """
        files = self.bundle.manifest.files
        size = sum(file.size for name, file in files.items() if name.endswith(".safetensors"))
        if self.provider == "cpu" and cores > 1 and size in _SPREAD_BYTES:
            self.engine.spread(min(cores, _MOST_LONE_THREADS))

    def verified(self) -> Self:
        for check in self.bundle.manifest.checks:
            found, stored = self.probe(check.texts), getattr(check, self.provider)
            if len(found) != len(stored) or not np.allclose(found, stored, 0, _CHECK_TOLERANCE):
                raise BundleError(
                    f"{self.bundle.id} fails its start-up check on {self.provider}: {check.texts} "
                    f"gives {np.round(found, 3)}, and gave {np.round(stored, 3)} at export"
                )
        if self.provider == "cuda":
            # The GPU's buffers grow to a full batch now, instead of during some caller's request.
            self.run(self.encode([self.example] * (self.budget // self.cost(self.example))))
        return self


AnyModel = Model[Any, Any, Any]
