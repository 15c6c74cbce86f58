"""The synchronous Python interface."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jinyi.errors import BundleError, InputError, TruncationWarning
from jinyi.models import load_model
from jinyi.models.base import run_all
from jinyi.models.pair import PairModel, Scored
from jinyi.text.encoding import TextPair
from jinyi.text.normalize import checked


class Similarity(NamedTuple):
    score: float
    similar: bool
    truncated: bool


class Matcher:
    """Scores pairs of sentences. One instance may be shared between threads."""

    def __init__(self, model: PairModel) -> None:
        self.model = model

    @classmethod
    def load(cls, path: str | Path | None = None, device: str = "auto") -> Self:
        """Load a bundle, by default the one that ships, on `auto`, `cpu` or `cuda`."""
        model = load_model(path, device)
        if not isinstance(model, PairModel):
            raise BundleError(f"{model.bundle.name} finds entities; it does not score pairs")
        return cls(model)

    @property
    def name(self) -> str:
        """The model as `name@hash`."""
        return self.model.bundle.id

    @property
    def device(self) -> str:
        return self.model.provider

    @property
    def threshold(self) -> float:
        return self.model.bundle.manifest.threshold

    def score(self, text1: str, text2: str) -> float:
        """The probability that the two texts ask the same thing."""
        return self._run([(checked(text1, "text1"), checked(text2, "text2"))])[0].score

    def score_pairs(self, pairs: Iterable[Sequence[str]]) -> NDArray[np.float64]:
        """The score of each pair, in order."""
        return np.array([result.score for result in self._run(_checked_pairs(pairs))])

    def compare(self, text1: str, text2: str, threshold: float | None = None) -> Similarity:
        """The score with its verdict, and whether a text was cut."""
        pair = checked(text1, "text1"), checked(text2, "text2")
        threshold = self._threshold(threshold)
        score, truncated = self._run([pair])[0]
        return Similarity(score, score >= threshold, truncated)

    def compare_pairs(
        self, pairs: Iterable[Sequence[str]], threshold: float | None = None
    ) -> list[Similarity]:
        """`compare` for each pair, in order."""
        threshold = self._threshold(threshold)
        results = self._run(_checked_pairs(pairs))
        return [Similarity(score, score >= threshold, cut) for score, cut in results]

    def _threshold(self, threshold: float | None) -> float:
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"threshold must be from 0 to 1, not {threshold}", field="threshold")
        return self.threshold if threshold is None else threshold

    def _run(self, pairs: list[TextPair]) -> list[Scored]:
        results = run_all(self.model, pairs)
        if message := self.model.truncation_note(results):
            warnings.warn(message, TruncationWarning, stacklevel=3)
        return results


def _checked_pairs(pairs: Iterable[Sequence[str]]) -> list[TextPair]:
    result = []
    for index, pair in enumerate(pairs):
        field = f"pairs[{index}]"
        try:
            # A two-character string would unpack too, and a dict would give its keys.
            first, second = () if isinstance(pair, str | dict) else pair
        except (TypeError, ValueError):
            raise InputError(f"{field} must be two texts, as (text1, text2)", field=field) from None
        result.append((checked(first, f"{field}.text1"), checked(second, f"{field}.text2")))
    return result
