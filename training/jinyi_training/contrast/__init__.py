"""Training pairs that differ by a small edit, which either changes the question or does not."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from .compose import KINDS, make_pair
from .corpus import Corpus

__all__ = ["Contrast", "contrast_pairs"]

# A kind is used up once this many attempts in a row bring nothing new.
_PATIENCE = 200
# Frames alone could fill any count, and would drown a small file in made-up sentences.
_MAX_PAIRS_PER_SENTENCE = 20


class Contrast(NamedTuple):
    text1: str
    text2: str
    label: float
    kind: str


def contrast_pairs(
    sentences: Sequence[str], paraphrases: Sequence[tuple[str, str]], count: int, seed: int = 0
) -> list[Contrast]:
    """Up to `count` distinct pairs in random order, about half of each label.

    The input must already be NFKC-normalised, lower-cased and in simplified characters.
    """
    if count <= 0:
        return []
    rng = Random(seed)
    corpus = Corpus(sentences, paraphrases, rng)
    count = min(count, _MAX_PAIRS_PER_SENTENCE * len(corpus.sentences))
    pairs: list[Contrast] = []
    seen: set[tuple[str, str]] = set()
    for label, target in ((0.0, count // 2), (1.0, count)):
        kinds = [kind for kind in KINDS if kind.label == label]
        while kinds and len(pairs) < target:
            kind = rng.choices(kinds, [kind.share for kind in kinds])[0]
            for _ in range(_PATIENCE):
                a, b = make_pair(kind, corpus, rng) or ("", "")
                key = (min(a, b), max(a, b))
                if a and b and a != b and key not in seen:
                    seen.add(key)
                    a, b = rng.sample(key, 2)
                    pairs.append(Contrast(a, b, label, kind.name))
                    break
            else:
                kinds.remove(kind)
    rng.shuffle(pairs)
    return pairs
