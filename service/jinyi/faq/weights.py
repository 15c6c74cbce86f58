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
    agreement: float = 0.3
    """The pair score that an answer needs too. Retrieval alone cannot tell 开通 from 取消."""

    def strength(self, evidence: Mapping[str, float]) -> float:
        return self.bias + sum(weight * evidence[name] for name, weight in self.signals.items())


WITH_EMBEDDING = Weights(
    signals={
        "lexical": 0.0,
        "lexical_centre": 7.61,
        "embedding": 0.0,
        "embedding_centre": 7.91,
        "pair": 0.01,
        "pair_mean": 0.36,
    },
    bias=-5.24,
    answer=0.85,
    clarify=0.67,
)
WITHOUT_EMBEDDING = Weights(
    signals={"lexical": 0.0, "lexical_centre": 13.85, "pair": 0.2, "pair_mean": 0.55},
    bias=-1.54,
    answer=0.85,
    clarify=0.55,
)
