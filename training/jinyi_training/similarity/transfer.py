"""Unlabelled pairs for a teacher to score: far more, and more varied, than the labelled ones."""

import math
import random
from collections.abc import Sequence

from jinyi.tables import Pair
from jinyi_training.similarity.faq_pairs import lexical_neighbours

_NEIGHBOURS = 32
# Neighbours are sought within blocks of sentences, which keeps the time linear.
_BLOCK = 8_000
_RANDOM_SHARE = 0.05
_LABELLED_SHARE = 0.4
_NOISY_SHARE = 0.5


def transfer_pairs(pairs: Sequence[Pair], count: int, seed: int) -> list[Pair]:
    """Labelled pairs, lexical neighbours and random pairs, half with a character changed."""
    rng = random.Random(seed)
    texts = list(dict.fromkeys(text for pair in pairs for text in pair[:2]))
    blocks = math.ceil(len(texts) / _BLOCK) if count else 0
    size = math.ceil(len(texts) / max(1, blocks))
    neighbours = [
        near + start
        for start in range(0, blocks * size, size)
        for near in lexical_neighbours(texts[start : start + size], _NEIGHBOURS)
    ]

    def noisy(text: str) -> str:
        place = rng.randrange(len(text))
        other = rng.choice(["", rng.choice(rng.choice(texts))])
        return (text[:place] + other + text[place + 1 :]).strip() or text

    made = []
    for _ in range(count):
        draw, number = rng.random(), rng.randrange(len(texts))
        if draw < _RANDOM_SHARE:
            first, second = texts[number], rng.choice(texts)
        elif draw < _RANDOM_SHARE + _LABELLED_SHARE:
            first, second = rng.choice(pairs)[:2]
        else:
            # The nearest are the likeliest to mean the same, so they are drawn most often.
            near = neighbours[number]
            first, second = texts[number], texts[near[int(len(near) * rng.random() ** 2)]]
        made.append(Pair(noisy(first) if rng.random() < _NOISY_SHARE else first, second, math.nan))
    return made
