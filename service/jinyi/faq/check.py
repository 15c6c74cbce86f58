"""Finds the questions that would make an FAQ's matching uncertain."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from jinyi.faq.entries import Entry
from jinyi.faq.index import Index
from jinyi.models.base import run_all
from jinyi.models.pair import PairModel, Scored

_NEIGHBOURS = 4


class Finding(NamedTuple):
    kind: Literal["conflict", "close", "duplicate"]
    score: float
    id1: str
    question1: str
    id2: str
    question2: str


class Report(NamedTuple):
    findings: list[Finding]
    truncation_note: str | None


class _Phrasing(NamedTuple):
    entry: Entry
    question: str
    text: str


def _finding(first: _Phrasing, second: _Phrasing, score: float) -> Finding:
    sides = first.entry.id, first.question, second.entry.id, second.question
    if score < 1:
        return Finding("close", score, *sides)
    return Finding(
        "duplicate" if first.entry.answer == second.entry.answer else "conflict", 1, *sides
    )


def _repeats(index: Index) -> Iterator[Finding]:
    seen: dict[str, _Phrasing] = {}
    for _, entry, texts, _ in index:
        for question, text in zip(entry.questions, texts, strict=True):
            phrasing = _Phrasing(entry, question, text)
            if (first := seen.setdefault(text, phrasing)) is not phrasing:
                yield _finding(first, phrasing, 1)


def check(
    index: Index, model: PairModel, threshold: float, progress: Callable[[int], None]
) -> Report:
    """Repeated questions, and the closest questions of any two entries with different answers."""
    closest: dict[frozenset[str], Finding] = {}
    results: list[Scored] = []
    for _, entry, texts, vectors in index:
        rivals = [
            (_Phrasing(entry, question, text), _Phrasing(c.entry, c.questions[0], c.texts[0]))
            for question, text, vector in zip(entry.questions, texts, vectors, strict=True)
            for c in index.nearest(text, vector, _NEIGHBOURS)
            if c.entry.answer != entry.answer and c.texts[0] != text
        ]
        scored = run_all(model, [(ours.text, theirs.text) for ours, theirs in rivals])
        results += scored
        for (ours, theirs), (score, _) in zip(rivals, scored, strict=True):
            key = frozenset({entry.id, theirs.entry.id})
            if score >= threshold and (key not in closest or score > closest[key].score):
                closest[key] = _finding(ours, theirs, score)
        progress(len(texts))
    findings = [*_repeats(index), *closest.values()]
    findings.sort(key=lambda found: (found.kind == "duplicate", -found.score))
    return Report(findings, model.truncation_note(results))
