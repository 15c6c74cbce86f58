"""A loaded pair model. The promises that every score keeps are made here, for all architectures."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import regex
from numpy.typing import NDArray

from jinyi.bundle import Bundle, Calibration
from jinyi.engine import Engine, Provider
from jinyi.errors import BundleError, EngineError
from jinyi.models.base import Model
from jinyi.models.embedding import Embedder
from jinyi.text.encoding import Encoded, TextPair, load_encoder
from jinyi.text.normalize import normalize
from jinyi.text.subword import SubwordEncoder

# Only texts with the same normal form score 1. This stays below 1 in float32 too.
_HIGHEST_SCORE = 0.999999
_SYMBOL = regex.compile(r"[^\p{P}\s]")


class Scored(NamedTuple):
    score: float
    truncated: bool


class PairBatch(NamedTuple):
    pairs: list[TextPair]
    encoded: Encoded


def calibrated(logits: NDArray[np.floating], calibration: Calibration) -> NDArray[np.float64]:
    shifted = logits.astype(np.float64) / calibration.temperature + calibration.bias
    return np.exp(-np.logaddexp(0, -shifted))


def logit(score: float) -> float:
    """The log-odds of a score, kept finite at 0 and 1."""
    score = min(max(score, 1e-9), 1 - 1e-9)
    return math.log(score / (1 - score))


def ordered(pairs: Sequence[TextPair]) -> list[TextPair]:
    """Each pair in the one order that the model sees, which makes every score symmetric."""
    return [(a, b) if a <= b else (b, a) for a, b in pairs]


def _nothing_to_compare(a: str, b: str, unreadable: set[str]) -> bool:
    """Whether the model's score would rest on symbols that it cannot tell apart."""
    if a not in unreadable and b not in unreadable:
        return False
    first, second = set(_SYMBOL.findall(a)), set(_SYMBOL.findall(b))
    return first.isdisjoint(second) or (a in unreadable and b in unreadable and first != second)


class PairModel(Model[TextPair, PairBatch, Scored]):
    """Scores pairs of texts in normal form (see `jinyi.text.normalize.checked`)."""

    example = ("你好", "在吗")

    def __init__(self, bundle: Bundle, provider: Provider) -> None:
        super().__init__(bundle, provider)
        self.encoder = load_encoder(bundle.path, bundle.manifest.text)
        self._longest = 2 * bundle.manifest.text.window

    @cached_property
    def embedder(self) -> Embedder | None:
        """The bundle's sentence embedding, if it has one. Its graph is loaded on first use."""
        graphs = self.bundle.manifest.embedding_graphs
        if graphs is None or not isinstance(self.encoder, SubwordEncoder):
            return None
        engine = Engine(self.bundle.path / getattr(graphs, self.provider), self.provider)
        name, window = f"{self.name}/embedding", self.bundle.manifest.text.window
        return Embedder(name, engine, self.encoder, window, self.budget, self.streams)

    def cost(self, item: TextPair, /) -> int:
        return min(len(item[0]) + len(item[1]), self._longest) + 3

    def encode(self, items: list[TextPair], /) -> PairBatch:
        pairs = ordered(items)
        return PairBatch(pairs, self.encoder.encode(pairs))

    def logits(self, batch: PairBatch) -> NDArray[np.float32]:
        logits: NDArray[np.float32] = self.engine.run(batch.encoded.feed, len(batch.pairs) == 1)[0]
        if np.isnan(logits).any():
            raise EngineError("inference failed: the model gave NaN")
        return logits

    def run(self, batch: PairBatch, /) -> list[Scored]:
        scores = calibrated(self.logits(batch), self.bundle.manifest.calibration)
        unreadable = batch.encoded.unreadable
        results = []
        for (a, b), score, truncated in zip(
            batch.pairs,
            np.minimum(scores, _HIGHEST_SCORE).tolist(),
            batch.encoded.truncated,
            strict=True,
        ):
            if a == b:
                score = 1.0
            elif unreadable and _nothing_to_compare(a, b, unreadable):
                score = 0.0
            results.append(Scored(score, truncated))
        return results

    def truncation_note(self, results: Sequence[Scored]) -> str | None:
        if cut := sum(result.truncated for result in results):
            window = self.bundle.manifest.text.window
            return f"{cut:,} of {len(results):,} pairs had a text cut to its first {window} tokens"
        return None

    def verified(self) -> Self:
        super().verified()
        window = self.bundle.manifest.text.window
        try:
            self.probe(["问" * window, "题" * window])
        except EngineError as error:
            message = f"{self.bundle.id} cannot read its window of {window} tokens: {error}"
            raise BundleError(message) from error
        return self

    def probe(self, texts: Sequence[str]) -> list[float]:
        batch = self.encode([(normalize(texts[0]), normalize(texts[1]))])
        return [float(calibrated(self.logits(batch), Calibration())[0])]
