"""How the evidence for an entry is weighed. `benchmarks/faq.py tune` prints the constants."""

from collections.abc import Mapping
from typing import NamedTuple


class Weights(NamedTuple):
    signals: Mapping[str, float]
    bias: float
    answer: float
    """The score from which the best entry is the answer."""
    clarify: float
    """The sum of the scores from which it is worth asking which entry was meant."""

    def strength(self, evidence: Mapping[str, float]) -> float:
        return self.bias + sum(weight * evidence[name] for name, weight in self.signals.items())


WITH_EMBEDDING = Weights({"lexical": 3.0, "embedding": 8.0, "pair": 0.4}, -6.0, 0.8, 0.5)
WITHOUT_EMBEDDING = Weights({"lexical": 6.0, "pair": 0.4}, -2.0, 0.8, 0.5)
