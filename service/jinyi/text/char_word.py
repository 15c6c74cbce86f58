"""The input of MGIER: each text as a sequence of characters and as a sequence of words."""

from collections.abc import Iterable, Sequence
from itertools import chain, cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jinyi.text.encoding import Encoded, TextPair
from jinyi.text.segment import Segmenter

GRANULARITIES = ("characters", "words")
UNKNOWN = 0
"""The id of padding too. Its vector is zero."""


class Ids(NamedTuple):
    characters: tuple[int, ...]
    words: tuple[int, ...]


def split(text: str, segmenter: Segmenter, window: int) -> tuple[list[str], list[str]]:
    """The characters and the words of a text's first `window` characters, less white space."""
    words = segmenter.words(text[:window])
    return list("".join(words)), words


def vocabulary_path(folder: Path, granularity: str) -> Path:
    return folder / f"{granularity}.txt"


def store_vocabulary(folder: Path, granularity: str, tokens: Iterable[str]) -> None:
    """`tokens` come most frequent first, and each one's id is its line number."""
    vocabulary_path(folder, granularity).write_bytes("\n".join(tokens).encode())


def _stored_vocabulary(folder: Path, granularity: str) -> dict[str, int]:
    tokens = vocabulary_path(folder, granularity).read_bytes().decode().split("\n")
    return {token: line for line, token in enumerate(tokens, start=1)}


class CharWordEncoder:
    def __init__(self, folder: Path, window: int) -> None:
        self.segmenter = Segmenter.of(folder)
        self.characters, self.words = (_stored_vocabulary(folder, name) for name in GRANULARITIES)
        self._window = window
        self._readable = {id_ for token, id_ in self.characters.items() if token.isalnum()}

    def encode(self, pairs: Sequence[TextPair]) -> Encoded:
        """The feed has a row for each of U distinct texts, so a query is read once.

        `characters` and `words` are padded ids, [U, N] and [U, M], with `characters_lengths` and
        `words_lengths`, [U]. `first` and `second`, [B], are the rows of each pair.
        """
        texts = dict.fromkeys(chain.from_iterable(pairs))
        tokens = {text: split(text, self.segmenter, self._window) for text in texts}
        ids = {
            text: Ids(
                tuple(self.characters.get(character, UNKNOWN) for character in characters),
                tuple(self.words.get(word, UNKNOWN) for word in words),
            )
            for text, (characters, words) in tokens.items()
        }
        rows: dict[Ids, int] = {}
        places = []
        for pair in pairs:
            both = [ids[text] for text in pair]
            if all(UNKNOWN in one.characters for one in both):
                both = self._told_apart(both, [tokens[text][0] for text in pair])
            places.append([rows.setdefault(one, len(rows)) for one in both])

        first, second = np.array(places, np.int64).T.copy()
        encoded = Encoded(
            {"first": first, "second": second},
            [max(map(len, pair)) > self._window for pair in pairs],
            {text for text in texts if self._readable.isdisjoint(ids[text].characters)},
            words=sum(len(one.words) for one in ids.values()),
            unknown_words=sum(one.words.count(UNKNOWN) for one in ids.values()),
        )
        for name, sequences in zip(GRANULARITIES, zip(*rows, strict=True), strict=True):
            lengths = np.fromiter(map(len, sequences), np.int64)
            grid = np.full((len(lengths), lengths.max()), UNKNOWN, np.int64)
            grid[np.arange(grid.shape[1]) < lengths[:, None]] = list(chain.from_iterable(sequences))
            encoded.feed |= {name: grid, f"{name}_lengths": lengths}
        return encoded

    def _told_apart(self, both: Sequence[Ids], characters: Sequence[Sequence[str]]) -> list[Ids]:
        """The pair, with a rare character of its own for each distinct unknown one.

        Otherwise 鱻怎么读 and 龘怎么读 would reach the model as the same sentence.
        """
        used = {id_ for one in both for id_ in one.characters}
        unknown = dict.fromkeys(c for c in chain(*characters) if c not in self.characters)
        unused = (id_ for id_ in reversed(self.characters.values()) if id_ not in used)
        spare = [*islice(unused, len(unknown)), UNKNOWN]
        stand_ins = dict(zip(unknown, cycle(spare)))
        return [
            one._replace(characters=tuple(map(stand_ins.get, text, one.characters)))
            for one, text in zip(both, characters, strict=True)
        ]
