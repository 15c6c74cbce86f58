"""Words, by jieba's dictionary and algorithm (through its Rust port) and a user dictionary."""

from collections.abc import Iterable
from itertools import filterfalse
from pathlib import Path
from typing import Self

import rjieba

from jinyi.bundle import USER_DICT


class Segmenter:
    def __init__(self, user_dict: Iterable[str] = ()) -> None:
        """`user_dict` has normalised lines in jieba's format: `word [frequency] [tag]`."""
        entries = [fields for line in user_dict if (fields := line.split())]
        self._cut = rjieba.cut
        if entries:
            jieba = rjieba.Jieba()
            for word, *rest in entries:
                jieba.add_word(word, int(rest[0]) if rest and rest[0].isdecimal() else None, None)
            self._cut = jieba.cut

    @classmethod
    def of(cls, folder: Path) -> Self:
        """The segmenter of a bundle or a lexicon."""
        return cls(stored_user_dict(folder))

    def cut(self, text: str) -> list[str]:
        """Pieces that join to give `text` again, white space included."""
        return self._cut(text)

    def words(self, text: str) -> list[str]:
        return list(filterfalse(str.isspace, self._cut(text)))


def stored_user_dict(folder: Path) -> list[str]:
    path = folder / USER_DICT
    return path.read_text(encoding="utf-8").splitlines() if path.exists() else []


def store_user_dict(folder: Path, lines: Iterable[str]) -> None:
    if text := "".join(f"{line}\n" for line in dict.fromkeys(lines)):
        (folder / USER_DICT).write_bytes(text.encode())
