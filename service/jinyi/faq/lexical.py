"""Character 1- and 2-grams: an inverted index of them, and TF-IDF over it."""

from collections.abc import Sequence

import numpy as np
import regex
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Floats = NDArray[np.floating]

_IGNORED = regex.compile(r"[\p{P}\s]+")
_CHARACTERS_READ = 256
_CODE_POINT_BITS = 21
# What two code points leave of an int64.
_ROW_BITS = 63 - 2 * _CODE_POINT_BITS


def grams(texts: Sequence[str]) -> tuple[Integers, Integers]:
    """Each distinct gram of each text in normal form, and that text's number, sorted by gram."""
    joined = _IGNORED.sub("", "\0".join(text[:_CHARACTERS_READ] for text in texts))
    codes = np.frombuffer(joined.encode("utf-32-le"), np.uint32).astype(np.int64)
    inside = codes > 0
    rows = np.cumsum(~inside)
    singles = codes << _ROW_BITS | rows
    doubles = codes[:-1] << _CODE_POINT_BITS + _ROW_BITS | singles[1:]
    keys = np.sort(np.concatenate([singles[inside], doubles[inside[:-1] & inside[1:]]]))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return keys >> _ROW_BITS, keys & (1 << _ROW_BITS) - 1


class Postings:
    """Which texts hold each gram. It stores no weights, as they change with the rest of the FAQ."""

    def __init__(self, texts: Sequence[str]) -> None:
        found, rows = grams(texts)
        starts = np.flatnonzero(np.diff(found, prepend=-1))
        # A last gram that no text holds gives every look-up somewhere to land.
        self._grams = np.append(found[starts], np.iinfo(np.int64).max)
        self._starts = np.append(starts, len(rows)).astype(np.int32)
        self._counts = np.diff(self._starts, append=len(rows)).astype(np.int32)
        self._rows = rows.astype(np.int32)
        self._norms = np.sqrt(np.maximum(1, np.bincount(rows, minlength=len(texts))))

    def counts(self, wanted: Integers) -> Integers:
        """How many texts hold each gram."""
        at = self._grams.searchsorted(wanted)
        return np.where(self._grams[at] == wanted, self._counts[at], 0)

    def overlap(self, wanted: Integers, weights: Floats) -> Floats:
        """For each text, the cosine of its unweighted grams with a query of unit length."""
        counts = self.counts(wanted)
        offsets = self._starts[self._grams.searchsorted(wanted)] - (counts.cumsum() - counts)
        rows = self._rows[offsets.repeat(counts) + np.arange(counts.sum())]
        return np.bincount(rows, weights.repeat(counts), len(self._norms)) / self._norms


def idf(wanted: Integers, postings: Sequence[Postings], texts: int) -> Floats:
    counts = sum((part.counts(wanted) for part in postings), np.zeros(len(wanted)))
    return np.log((1 + texts) / (1 + counts)) + 1


def unit(vectors: Floats) -> Floats:
    """Scaled to length 1 along the last axis, except where all is zero."""
    scaled: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    return scaled


def tf_idf(texts: Sequence[str], postings: Sequence[Postings], total: int) -> Floats:
    """A unit row for each of a few texts, over the grams that they hold between them."""
    found, rows = grams(texts)
    distinct, columns = np.unique(found, return_inverse=True)
    matrix = np.zeros((len(texts), len(distinct)), np.float32)
    matrix[rows, columns] = idf(distinct, postings, total)[columns]
    return unit(matrix)
