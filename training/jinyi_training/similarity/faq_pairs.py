"""Labelled pairs from an FAQ: phrasings of one entry agree, and those of two entries differ."""

import random
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors

from jinyi.tables import Pair

KIND = "faq"
_NEIGHBOURS = 16


def lexical_neighbours(texts: Sequence[str], count: int) -> NDArray[np.int64]:
    """For each text, the numbers of the others that share most characters with it, best first."""
    vectors = TfidfVectorizer(analyzer="char", ngram_range=(1, 2)).fit_transform(texts)
    search = NearestNeighbors(n_neighbors=min(count, len(texts) - 1), metric="cosine").fit(vectors)
    neighbours: NDArray[np.int64] = search.kneighbors(return_distance=False)
    return neighbours


def pairs_from_faq(entries: Sequence[Sequence[str]], each: int, rng: random.Random) -> list[Pair]:
    """Up to `each` pairs for every phrasing, half of them similar.

    Half of the different pairs look alike, which is where a model errs. The rest are random, or
    it would learn that sharing no word is a sign of meaning the same.
    """
    owners: dict[str, set[int]] = {}
    for number, phrasings in enumerate(entries):
        for text in phrasings:
            owners.setdefault(text, set()).add(number)
    texts = list(owners)
    if len(texts) < 2:
        return []
    half = max(1, each // 2)
    pairs: list[Pair] = []
    for text, near in zip(texts, lexical_neighbours(texts, _NEIGHBOURS + half), strict=True):
        same = [other for other in entries[min(owners[text])] if other != text]
        alike, drawn = (
            [other for other in others if owners[text].isdisjoint(owners[other])]
            for others in ([texts[n] for n in near], rng.choices(texts, k=half))
        )
        different = dict.fromkeys(alike[: (half + 1) // 2] + drawn)
        pairs += (Pair(text, other, 1.0, KIND) for other in rng.sample(same, min(half, len(same))))
        pairs += (Pair(text, other, 0.0, KIND) for other in list(different)[:half])
    return pairs
