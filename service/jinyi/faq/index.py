"""An FAQ in memory, and the search for the entries nearest to a query.

An index never changes, so searches need no lock. It is cut into segments, and a changed index
shares all but the segments that the change touched. Results do not depend on where the cuts fall,
so a replica that followed every change agrees with one that has just started.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from jinyi.faq import lexical
from jinyi.faq.entries import Entry, Version
from jinyi.faq.lexical import Floats, Integers

_SEGMENT_PHRASINGS = 8192
_PHRASINGS_COMPARED = 8


class Indexed(NamedTuple):
    position: int
    entry: Entry
    texts: list[str]
    """The normal form of each question."""
    vectors: Floats
    """A row for each question; no columns if the model has no embedding."""


class Candidate(NamedTuple):
    """An entry near the query. The lists cover its nearest phrasings, nearest first."""

    entry: Entry
    questions: list[str]
    texts: list[str]
    lexical: list[float]
    embedding: list[float]
    lexical_centre: float
    """The cosine with the mean of those phrasings."""
    embedding_centre: float
    """The cosine with the mean of all the entry's phrasings."""


class _Segment:
    def __init__(self, items: Sequence[Indexed]) -> None:
        self.entries = [item.entry for item in items]
        self.ids = frozenset(entry.id for entry in self.entries)
        self.positions = np.array([item.position for item in items])
        self.bounds = np.cumsum([0, *(len(item.texts) for item in items)])
        self.texts = [text for item in items for text in item.texts]
        self.hashes = np.array([hash(text) for text in self.texts])
        self.vectors = np.concatenate([item.vectors for item in items], dtype=np.float32)
        self.postings = lexical.Postings(self.texts)
        self._sizes = np.diff(self.bounds)
        sums = np.array([item.vectors.sum(0, np.float32) for item in items])
        self._sum_lengths = np.maximum(np.linalg.norm(sums, axis=1), 1e-9)

    def search(
        self, query: str, grams: Integers, weights: Floats, vector: Floats
    ) -> tuple[Floats, Floats]:
        """How near each phrasing is, and each entry: by its best phrasing and by their mean."""
        starts = self.bounds[:-1]
        overlap = self.postings.overlap(grams, weights)
        # Unlike a matrix product, vecdot wakes no BLAS threads to spin against inference.
        cosines = np.vecdot(self.vectors, vector)
        nearness = np.where(self.hashes == hash(query), np.inf, overlap + cosines)
        together = np.add.reduceat(overlap, starts) / self._sizes
        together += np.add.reduceat(cosines, starts) / self._sum_lengths
        return nearness, together + np.maximum.reduceat(nearness, starts) / 2

    def rows(self, number: int) -> slice:
        return slice(self.bounds[number], self.bounds[number + 1])

    def item(self, number: int) -> Indexed:
        rows, position = self.rows(number), int(self.positions[number])
        return Indexed(position, self.entries[number], self.texts[rows], self.vectors[rows])

    def __iter__(self) -> Iterator[Indexed]:
        return map(self.item, range(len(self.entries)))


def _packed(items: Iterable[Indexed]) -> Iterator[_Segment]:
    group: list[Indexed] = []
    size = 0
    for item in items:
        group.append(item)
        size += len(item.texts)
        if size >= _SEGMENT_PHRASINGS:
            yield _Segment(group)
            group, size = [], 0
    if group:
        yield _Segment(group)


class Index:
    def __init__(self, segments: Sequence[_Segment] = (), version: Version | None = None) -> None:
        self.segments = segments
        self.version = version
        self.phrasings = sum(len(segment.texts) for segment in segments)
        self._postings = [segment.postings for segment in segments]
        self._firsts = np.cumsum([0, *(len(segment.entries) for segment in segments)])
        self._positions = np.concatenate([[], *(segment.positions for segment in segments)])

    def __iter__(self) -> Iterator[Indexed]:
        return chain.from_iterable(self.segments)

    def changed(
        self,
        added: Iterable[Indexed],
        removed: Collection[str] = (),
        version: Version | None = None,
    ) -> Self:
        """A new index. `removed` must hold the id of each entry that `added` replaces."""
        kept: list[_Segment] = []
        reopened: list[_Segment] = []
        for segment in self.segments:
            # Small segments are merged, or each change would leave one more to search.
            is_full = len(segment.texts) >= _SEGMENT_PHRASINGS // 2
            (kept if is_full and segment.ids.isdisjoint(removed) else reopened).append(segment)
        staying = (item for item in chain(*reopened) if item.entry.id not in removed)
        return type(self)([*kept, *_packed(chain(staying, added))], version)

    def nearest(self, query: str, vector: Floats, count: int) -> list[Candidate]:
        """The `count` entries that are nearest to a query in normal form."""
        if not self.segments:
            return []
        grams, _ = lexical.grams([query])
        weights = lexical.unit(lexical.idf(grams, self._postings, self.phrasings))
        found = [segment.search(query, grams, weights, vector) for segment in self.segments]
        by_phrasing, by_entry = zip(*found, strict=True)
        chosen = []
        for number in self._top(np.concatenate(by_entry), count):
            part = int(self._firsts.searchsorted(number, "right")) - 1
            segment, number = self.segments[part], number - self._firsts[part]
            order = np.argsort(-by_phrasing[part][segment.rows(number)], kind="stable")
            chosen.append((segment.item(number), order[:_PHRASINGS_COMPARED].tolist()))
        return list(self._compared(query, vector, chosen))

    def _top(self, scores: Floats, count: int) -> list[int]:
        cut = max(0, len(scores) - count)
        numbers = np.flatnonzero(scores >= np.partition(scores, cut)[cut])
        order = np.lexsort((self._positions[numbers], -scores[numbers]))
        return list(numbers[order[:count]])

    def _compared(
        self, query: str, vector: Floats, chosen: Sequence[tuple[Indexed, list[int]]]
    ) -> Iterator[Candidate]:
        texts = [item.texts[row] for item, rows in chosen for row in rows]
        weighted = lexical.tf_idf([query, *texts], self._postings, self.phrasings)
        start = 1
        for item, rows in chosen:
            own = weighted[start : start + len(rows)]
            start += len(rows)
            yield Candidate(
                item.entry,
                [item.entry.questions[row] for row in rows],
                [item.texts[row] for row in rows],
                np.vecdot(own, weighted[0]).tolist(),
                np.vecdot(item.vectors[rows], vector).tolist(),
                float(lexical.unit(own.sum(0)) @ weighted[0]),
                float(lexical.unit(item.vectors.sum(0)) @ vector),
            )
