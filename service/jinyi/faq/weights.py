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
        "lexical_centre": 3.99,
        "embedding": 0.0,
        "embedding_centre": 7.31,
        "pair": 0.17,
        "pair_mean": 0.44,
    },
    bias=-2.34,
    answer=0.8,
    clarify=0.73,
)
WITHOUT_EMBEDDING = Weights(
    signals={"lexical": 0.0, "lexical_centre": 8.43, "pair": 0.38, "pair_mean": 0.76},
    bias=1.14,
    answer=0.8,
    clarify=0.59,
)
