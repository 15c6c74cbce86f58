"""Labelled pairs in normal form, and a model's scores for them."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jinyi.errors import InputError, TableError
from jinyi.models.base import run_all
from jinyi.models.pair import PairModel
from jinyi.tables import Columns, Pair, read_pairs
from jinyi.text.encoding import TextPair
from jinyi.text.normalize import checked

log = logging.getLogger(__name__)


def normalized_pairs(
    path: Path, columns: Columns, label_range: tuple[float, float] | None = None
) -> list[Pair]:
    pairs = []
    for number, pair in enumerate(read_pairs(path, columns, label_range), start=1):
        try:
            pairs.append(Pair(checked(pair[0], "text1"), checked(pair[1], "text2"), *pair[2:]))
        except InputError as error:
            raise TableError(f"{path}, pair {number}: {error.message}") from error
    return pairs


def texts_of(pairs: Sequence[Pair]) -> list[TextPair]:
    return [(pair.text1, pair.text2) for pair in pairs]


def labels_of(pairs: Sequence[Pair]) -> NDArray[np.bool_]:
    """A soft label counts as similar from 0.5."""
    return np.array([pair.label >= 0.5 for pair in pairs])


def scores_of(
    model: PairModel, pairs: Sequence[Pair], progress: Callable[[int], None] | None = None
) -> NDArray[np.float64]:
    results = run_all(model, texts_of(pairs), progress)
    if message := model.truncation_note(results):
        log.warning(message)
    return np.array([result.score for result in results])
