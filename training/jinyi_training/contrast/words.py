"""Finding and replacing words on word boundaries."""

import re
from functools import lru_cache
from typing import NamedTuple

import rjieba

from . import lexicon

# In such a question polarity is not what is asked: 能用吗 and 不能用吗 have one answer.
YES_NO = re.compile(
    r"[吗嘛吧]|(?<![什怎这那多])么|(.)[不没]\1|是否|能否|可否|还是|[不没有否妈麻马]\W*$"
)
_MAX_TOKENS_PER_WORD = 3


class Change(NamedTuple):
    """A sentence before and after an edit; `old` and `new` are set if it was one replacement."""

    before: str
    after: str
    old: str = ""
    new: str = ""


@lru_cache(maxsize=1 << 18)
def listed_words(text: str) -> tuple[str, ...]:
    """Listed words that occur exactly once, so that `str.replace` edits the right place."""
    tokens: list[str] = rjieba.cut(text)
    known = lexicon.known_words()
    found = []
    start = 0
    while start < len(tokens):
        step = 1
        for size in range(min(_MAX_TOKENS_PER_WORD, len(tokens) - start), 0, -1):
            word = "".join(tokens[start : start + size])
            if word in known:
                if text.count(word) == 1:
                    found.append(word)
                step = size
                break
        start += step
    return tuple(found)


@lru_cache(maxsize=1 << 16)
def tagged(text: str) -> tuple[tuple[str, str], ...]:
    return tuple(rjieba.tag(text))


def nouns(text: str) -> list[str]:
    return [w for w, tag in tagged(text) if tag in ("n", "nz", "ns") and 2 <= len(w) <= 4]


def replace(text: str, old: str, new: str) -> Change:
    return Change(text, text.replace(old, new, 1), old, new)


def distinct(a: str, b: str) -> bool:
    """Whether two arbitrary words are safe to treat as naming different things."""
    return not set(a) & set(b) and b not in lexicon.synonyms().get(a, ())
