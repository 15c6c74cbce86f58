"""Entities, and the BIO tags that spell them: `B-X` begins one, `I-X` goes on, `O` is outside."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

OUTSIDE = "O"


class Entity(NamedTuple):
    """`text[start:end]`, in code points."""

    type: str
    start: int
    end: int


def tag_names(types: Iterable[str]) -> list[str]:
    return [OUTSIDE, *(f"{prefix}-{kind}" for kind in types for prefix in "BI")]


def may_follow(previous: str, tag: str) -> bool:
    return not tag.startswith("I-") or previous[2:] == tag[2:]


def allowed_steps(tags: Sequence[str]) -> NDArray[np.bool_]:
    """[K + 1, K + 1], from a row to a column. Index 0 is the text's edge, and n + 1 is tag n."""
    states = [OUTSIDE, *tags]
    return np.array([[may_follow(previous, tag) for tag in states] for previous in states])


def entities_in(tags: Iterable[str]) -> list[Entity]:
    """The entities that a valid sequence of tags spells."""
    entities: list[Entity] = []
    for place, tag in enumerate(tags):
        if tag.startswith("B-"):
            entities.append(Entity(tag[2:], place, place + 1))
        elif tag != OUTSIDE:
            entities[-1] = Entity(tag[2:], entities[-1].start, place + 1)
    return entities
