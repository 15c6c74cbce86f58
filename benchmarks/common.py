"""Timing that jinyi and the peers share. The peers import it, so it needs no other package."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

Pairs = Sequence[tuple[str, str]]
Scorer = Callable[[Pairs], object]
BatchScorer = Callable[..., object]
"""Takes pairs and a `batch_size`."""

_SMALLEST_TRIAL = 128


class BenchmarkError(SystemExit):
    """Stops the command with a message, because a figure would be wrong or missing."""


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def seconds_a_call(call: Callable[[], object], seconds: float = 0) -> float:
    """The mean over whole calls, repeated until `seconds` have passed."""
    start, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - start < seconds:
        call()
        calls += 1
    return (time.perf_counter() - start) / calls


def pairs_a_second(score: Scorer, pairs: Pairs, seconds: float) -> float:
    # Engines compile a kernel for each new shape, and this meets nearly all of them.
    score(pairs[::3])
    return len(pairs) / seconds_a_call(lambda: score(pairs), seconds)


def fastest(
    engines: Mapping[str, BatchScorer], sizes: Sequence[int], pairs: Pairs, seconds: float
) -> tuple[float, str]:
    """The best rate and its setting: a short trial picks the engine, and full runs the batch size.

    Padding depends on how many pairs are sorted together, so a trial would misjudge the size.
    """
    trial = pairs[: max(_SMALLEST_TRIAL, len(pairs) // 10)]

    def rate(name: str, size: int, sample: Pairs, seconds: float) -> float:
        return pairs_a_second(partial(engines[name], batch_size=size), sample, seconds)

    best = max(engines, key=lambda name: rate(name, sizes[0], trial, 0))
    return max((rate(best, size, pairs, seconds), f"{best}, batches of {size}") for size in sizes)
