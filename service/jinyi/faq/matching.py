"""From a query to a decision: retrieve candidates, score them as pairs, and weigh the evidence.

The two steps that need inference are Runnables, so that the service can queue them and the
command line can run them directly.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal, NamedTuple

import numpy as np

from jinyi.faq.index import Candidate, Index
from jinyi.faq.lexical import Floats
from jinyi.faq.weights import WITH_EMBEDDING, WITHOUT_EMBEDDING, Weights
from jinyi.models.base import run_all
from jinyi.models.pair import PairModel, Scored, logit
from jinyi.text.encoding import TextPair

Decision = Literal["answer", "clarify", "none"]

SHORTLIST = 5
PAIRS_AN_ENTRY = 2
_STRONGEST_LOGIT = 6
# Searching this many phrasings takes about as long as one token of inference.
_PHRASINGS_A_TOKEN = 400


class Search(NamedTuple):
    faq: Index
    query: str
    """In normal form."""
    top_k: int = SHORTLIST


class Shortlist(NamedTuple):
    search: Search
    candidates: list[Candidate]

    @property
    def pairs(self) -> list[TextPair]:
        """What the pair model has to score."""
        query = self.search.query
        return [(query, text) for c in self.candidates for text in c.texts[:PAIRS_AN_ENTRY]]

    def by_candidate(self, scored: Sequence[Scored]) -> list[list[float]]:
        rest = iter(scored)
        return [[next(rest).score for _ in c.texts[:PAIRS_AN_ENTRY]] for c in self.candidates]


class Match(NamedTuple):
    id: str
    question: str
    answer: str
    score: float


class Outcome(NamedTuple):
    decision: Decision
    matches: list[Match]
    truncated: bool

    def as_json(self, model: PairModel) -> dict[str, Any]:
        matches = [match._asdict() for match in self.matches]
        return self._asdict() | {"matches": matches, "model": model.bundle.id}


class Retriever:
    """Embeds queries and searches for them, on the threads that run inference."""

    example = Search(Index(), "你好")

    def __init__(self, model: PairModel) -> None:
        self.model = model
        self.embedder = model.embedder
        self.weights = WITH_EMBEDDING if self.embedder else WITHOUT_EMBEDDING
        self.name = f"{model.name}/retrieval"
        self.budget = model.budget
        self.streams = model.streams

    def cost(self, item: Search, /) -> int:
        return self.model.cost((item.query, "")) + item.faq.phrasings // _PHRASINGS_A_TOKEN

    def encode(self, items: list[Search], /) -> tuple[list[Search], Any]:
        return items, self.embedder and self.embedder.encode([item.query for item in items])

    def run(self, batch: tuple[list[Search], Any], /) -> list[Shortlist]:
        items, encoded = batch
        nothing = [np.empty(0, np.float32)] * len(items)
        vectors = self.embedder.run(encoded) if self.embedder else nothing
        return [
            Shortlist(item, item.faq.nearest(item.query, vector, max(SHORTLIST, item.top_k)))
            for item, vector in zip(items, vectors, strict=True)
        ]


def evidence(candidate: Candidate, pair_scores: Sequence[float]) -> dict[str, float]:
    """Each signal for the entry's best phrasing and for its phrasings together."""
    logits = [max(-_STRONGEST_LOGIT, min(logit(score), _STRONGEST_LOGIT)) for score in pair_scores]
    return {
        "lexical": max(candidate.lexical),
        "lexical_centre": candidate.lexical_centre,
        "embedding": max(candidate.embedding),
        "embedding_centre": candidate.embedding_centre,
        "pair": max(logits),
        "pair_mean": fmean(logits),
    }


def probabilities(strengths: Floats) -> Floats:
    """A softmax over the candidates and "none of them", whose strength is 0."""
    odds = np.exp(strengths)
    shares: Floats = odds / (1 + odds.sum(axis=-1, keepdims=True))
    return shares


def decide(shortlist: Shortlist, scored: Sequence[Scored], weights: Weights) -> Outcome:
    """`scored` holds the results for `shortlist.pairs`."""
    pair_scores = shortlist.by_candidate(scored)
    rivals = list(zip(shortlist.candidates, pair_scores, strict=True))
    strengths = [
        # The pair model gives 0 to texts that it cannot read, whose embeddings all look alike.
        weights.strength(evidence(candidate, scores)) if any(scores) else -np.inf
        for candidate, scores in rivals
    ]
    # Only the first SHORTLIST compete, so that asking for more matches changes none of theirs.
    leading = strengths[:SHORTLIST]
    shares = probabilities(np.array(leading)).tolist()
    late = [probabilities(np.array([*leading, own]))[-1].item() for own in strengths[SHORTLIST:]]
    matches = []
    for (candidate, scores), share in zip(rivals, shares + late, strict=True):
        entry, question = candidate.entry, candidate.questions[scores.index(max(scores))]
        matches.append(Match(entry.id, question, entry.answer, 1.0 if 1 in scores else share))
    matches[:SHORTLIST] = sorted(matches[:SHORTLIST], key=lambda match: -match.score)
    for at in range(SHORTLIST, len(matches)):
        matches[at] = matches[at]._replace(score=min(matches[at].score, matches[at - 1].score))
    pair_scores = pair_scores[:SHORTLIST]
    decision: Decision
    if exact := sum(1 in scores for scores in pair_scores):
        decision = "answer" if exact == 1 else "clarify"
    elif any(
        share >= weights.answer and max(scores) >= weights.agreement
        for share, scores in zip(shares, pair_scores, strict=True)
    ):
        decision = "answer"
    else:
        decision = "clarify" if sum(shares) >= weights.clarify else "none"
    truncated = any(result.truncated for result in scored)
    return Outcome(decision, matches[: shortlist.search.top_k], truncated)


def match_all(retriever: Retriever, searches: Sequence[Search]) -> list[Outcome]:
    """Both steps and the decision, for callers that have no scheduler."""
    return [
        decide(shortlist, run_all(retriever.model, shortlist.pairs), retriever.weights)
        for shortlist in run_all(retriever, searches)
    ]
