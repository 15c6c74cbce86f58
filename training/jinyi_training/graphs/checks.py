"""What every task's comparison of its graphs with PyTorch shares."""

from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from jinyi.bundle import Bundle
from jinyi.engine import Engine, Feed
from jinyi.errors import BundleError
from jinyi_training.graphs.bert import STAND_IN

Item = TypeVar("Item")


def engines(bundle: Bundle) -> tuple[Engine, Engine]:
    """The CPU graph, and the CUDA graph with CPU attention swapped in if it is a packed one."""
    graphs = bundle.manifest.graphs
    stand_in = bundle.path / graphs.cuda.replace(".cuda.", f".{STAND_IN}.")
    cuda = stand_in if stand_in.exists() else bundle.path / graphs.cuda
    return Engine(bundle.path / graphs.cpu, "cpu"), Engine(cuda, "cpu")


def run_in_batches(
    engine: Engine,
    encode: Callable[[Sequence[Item]], Feed],
    items: Sequence[Item],
    sizes: Sequence[int],
) -> NDArray[Any]:
    """The graph's first output for all the items, from batches of each size in turn."""
    outputs, done, size = [], 0, cycle(sizes)
    while batch := items[done : done + next(size)]:
        outputs.append(engine.run(encode(batch))[0])
        done += len(batch)
    return np.concatenate(outputs)


def cuda_gap(found: NDArray[np.float64], expected: NDArray[np.float64], tolerance: float) -> float:
    """How far `found` is from the start of `expected`. Past `tolerance`, the export fails."""
    gap = float(np.abs(found - expected[: len(found)]).max())
    if not gap <= tolerance:
        raise BundleError(
            f"export failed: the CUDA graph is up to {gap:.4f} from PyTorch, "
            f"and {tolerance} is allowed"
        )
    return gap
