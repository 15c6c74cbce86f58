"""The input of the entity model: overlapping windows, a token and a word vector a character."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jinyi.bundle import LEXICON, TOKENIZER
from jinyi.lexicon import Lexicon
from jinyi.text.packing import pack
from jinyi.text.segment import Segmenter
from jinyi.text.tokens import Tokens

_MARGINS_A_WINDOW = 8


class Window(NamedTuple):
    """The model reads all of `text` and tags `text[start:end]`. The rest is context."""

    text: str
    start: int
    end: int

    @property
    def tagged(self) -> int:
        return self.end - self.start


def windows(text: str, size: int) -> list[Window]:
    """The fewest even windows that tag each character once, with context beside every seam."""
    if len(text) <= size:
        return [Window(text, 0, len(text))]
    margin = size // _MARGINS_A_WINDOW
    inner = len(text) - 2 * margin
    count = -(-inner // (size - 2 * margin))
    seams = [0, *(margin + inner * n // count for n in range(1, count)), len(text)]
    parts = []
    for start, end in pairwise(seams):
        first = max(0, start - margin)
        parts.append(Window(text[first : end + margin], start - first, end - first))
    return parts


class CharacterEncoder:
    """Subwords are not used, because an entity may begin or end inside one (`3m公司`, `a座`)."""

    def __init__(self, folder: Path) -> None:
        self.lexicon = Lexicon(folder / LEXICON) if (folder / LEXICON).exists() else None
        self._segmenter = Segmenter.of(folder)
        self._tokens = Tokens(folder / TOKENIZER, window=1)
        (self._before, self._after), [self._type] = self._tokens.template(1)
        self._id = lru_cache(maxsize=2**14)(self._look_up)

    def _look_up(self, character: str) -> int:
        ids = self._tokens.spans(character)[0] or [self._tokens.unknown]
        # SentencePiece may put a piece of its own, which marks a word's start, before it.
        index = next((index for index in ids if self._tokens.readable([index])), ids[-1])
        # In training data most unknown characters are rare ones in names. A space or an emoji
        # must not look like them, and reads as a pause instead.
        separates = character.isspace() or unicodedata.category(character).startswith("S")
        return self._id(",") if separates and index == self._tokens.unknown else index

    def encode(self, parts: Sequence[Window]) -> dict[str, NDArray[Any]]:
        """A packed batch. `tagged` [N] holds the tokens to tag, and `words` [N, W] their words."""
        sequences = [[*self._before, *map(self._id, part.text), *self._after] for part in parts]
        ids = np.fromiter(chain.from_iterable(sequences), np.int64)
        feed = pack(ids, np.fromiter(map(len, sequences), np.int64))
        feed["types"] = np.full_like(ids, self._type)
        feed["tagged"] = _tagged(parts, feed["starts"] + len(self._before))
        if self.lexicon is not None:
            words = [word for part in parts for word in self._segmenter.cut(part.text)]
            word_of = np.arange(len(words)).repeat([len(word) for word in words])
            firsts = np.cumsum([0, *(len(part.text) for part in parts[:-1])])
            feed["words"] = self.lexicon.lookup(words)[0][word_of[_tagged(parts, firsts)]]
        return feed


def _tagged(parts: Sequence[Window], firsts: NDArray[Any]) -> NDArray[np.int64]:
    """The places of the characters to tag, given the place of each window's first character."""
    spans = zip(parts, firsts.tolist(), strict=True)
    return np.concatenate([np.arange(n + part.start, n + part.end) for part, n in spans])
