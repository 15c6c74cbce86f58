"""The normal form of a text, with a map back to the text as it was sent."""

import unicodedata
from functools import lru_cache
from typing import NamedTuple

import regex

from jinyi.text.normalize import normalize

# All that NFKC may reorder, or compose with what precedes it: marks, and Hangul vowels and finals.
_DEPENDENT = regex.compile(r"[\p{M}\p{GCB=V}\p{GCB=T}]")


class Aligned(NamedTuple):
    """`normal[n]` comes from the original's `[starts[n]:ends[n]]`."""

    normal: str
    starts: list[int]
    ends: list[int]


def _inner_form(piece: str) -> str:
    """The normal form of a piece in the middle of a text, where white space is kept."""
    return normalize(f"|{piece}|")[1:-1]


@lru_cache(maxsize=2**14)
def _character(character: str) -> tuple[str, bool]:
    """Its normal form, and whether it belongs with the character before it."""
    first = unicodedata.normalize("NFKD", character)[0]
    return _inner_form(character), bool(_DEPENDENT.match(first))


def align(text: str) -> Aligned:
    """A character and its marks are one piece, whose normal form has the same length anywhere.

    Only the lengths are taken from the pieces: which simplified character stands for a
    traditional one depends on its neighbours, but it is always one for one.
    """
    bounds: list[list[int]] = []
    for place, (form, dependent) in enumerate(map(_character, text)):
        if dependent and bounds:
            bounds[-1][1] = place + 1
        elif form:
            bounds.append([place, place + 1])
    forms = [_character(text[a])[0] if b == a + 1 else _inner_form(text[a:b]) for a, b in bounds]
    sources = [source for source, form in zip(bounds, forms, strict=True) for _ in form]
    joined, normal = "".join(forms), normalize(text)
    sources = sources[len(joined) - len(joined.lstrip()) :][: len(normal)]
    return Aligned(normal, [start for start, _ in sources], [end for _, end in sources])
