"""word2vec's text and binary formats, streamed: gensim's reader holds the whole table in memory."""

import gzip
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, compress, count, islice
from pathlib import Path
from typing import IO, Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from jinyi.bundle import staged
from jinyi.errors import TableError
from jinyi.lexicon import FILES, Lexicon, write_lexicon
from jinyi.tables.source import TextLines, peek
from jinyi.text.normalize import normalize

_HEADER = re.compile(r"\s*(\d{1,12})\s+([1-9]\d{0,4})\s*")
# Only a space or a tab ends a word: other white space, such as U+3000, is a word in some files.
_WORD = re.compile(r"[ \t]*([^ \t\n]*)")
_WORDS_A_CHUNK = 4096
_BLOCK = 1 << 20
_LONGEST_WORD = 4096
_LARGEST_VALUE = float(np.finfo(np.float16).max)

Values = TypeVar("Values", str, bytes)
Chunk = tuple[list[str], NDArray[np.float32]]


class VectorFile(ABC, Generic[Values]):
    """`entries` gives each word's place in the file, the word, and its values still unparsed."""

    unit: str
    width: int
    announced: int | None
    entries: Iterator[tuple[int, str, Values]]

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def parse(self, places: Sequence[int], values: Sequence[Values]) -> NDArray[np.float32]: ...

    def error(self, place: int, cause: str) -> TableError:
        return TableError(f"{self.path}, {self.unit} {place}: {cause}")

    def size(self, limit: int | None) -> int | None:
        """How many words to expect, if that is known."""
        return min((n for n in (self.announced, limit) if n is not None), default=None)

    def chunks(self, limit: int | None, advance: Callable[[int], None]) -> Iterator[Chunk]:
        """The first `limit` words in normal form, and their vectors."""
        entries, seen = islice(self.entries, self.size(limit)), 0
        while chunk := list(islice(entries, _WORDS_A_CHUNK)):
            places, spellings, values = zip(*chunk, strict=True)
            vectors = self.parse(places, values)
            if not (fits := np.abs(vectors) <= _LARGEST_VALUE).all():
                row, column = np.argwhere(~fits)[0]
                cause = f"{vectors[row, column]:g} is not a number within fp16's ±65,504"
                raise self.error(places[row], cause)
            words = list(map(normalize, spellings))
            kept = list(map(bool, words))
            yield list(compress(words, kept)), vectors[kept]
            seen += len(chunk)
            advance(len(chunk))
        if self.announced is None or (seen == limit and seen < self.announced):
            return
        if seen < self.announced:
            raise TableError(
                f"{self.path}, line 1: the header says {self.announced:,} words, but the file "
                f"ends after {seen:,}. If it was cut on purpose, use --limit {seen}."
            )
        if extra := next(self.entries, None):
            raise self.error(extra[0], f"more words than the {self.announced:,} in the header")


class _Text(VectorFile[str]):
    unit = "line"

    def __init__(self, path: Path, lines: Iterable[str]) -> None:
        super().__init__(path)
        self.entries = self._split(lines)
        if (first := next(self.entries, None)) is None:
            raise TableError(f"{path} has no words")
        place, word, values = first
        if header := _HEADER.fullmatch(word + values):
            self.announced, self.width = map(int, header.groups())
        else:
            self.announced, self.width = None, len(values.split())
            self.entries = chain([first], self.entries)
        if not self.width:
            raise self.error(place, "expected a word and its numbers, with spaces between them")

    @staticmethod
    def _split(lines: Iterable[str]) -> Iterator[tuple[int, str, str]]:
        for number, line in enumerate(lines, 1):
            if (word := _WORD.match(line)) and word[1]:
                yield number, word[1], line[word.end() :]

    def parse(self, places: Sequence[int], values: Sequence[str]) -> NDArray[np.float32]:
        vectors = self._numbers(values)
        if vectors is not None and vectors.shape == (len(values), self.width):
            return vectors
        # NumPy's message counts the rows of this chunk, so the culprit is found again.
        for place, fields in zip(places, map(str.split, values), strict=True):
            if len(fields) != self.width:
                cause = f"expected {self.width} numbers after the word but found {len(fields)}"
                raise self.error(place, cause)
            if self._numbers(fields) is None:
                field = next(field for field in fields if self._numbers([field]) is None)
                raise self.error(place, f"{field[:40]!r} is not a number")
        raise self.error(places[0], "the numbers from here on cannot be read")

    @staticmethod
    def _numbers(lines: Sequence[str]) -> NDArray[np.float32] | None:
        try:
            # NumPy only warns when there is nothing to read.
            return np.loadtxt(lines, np.float32, None, ndmin=2) if lines[0].strip() else None
        except ValueError:
            return None


class _Binary(VectorFile[bytes]):
    unit = "word"

    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        super().__init__(path)
        header = _HEADER.fullmatch(stream.readline(_LONGEST_WORD).decode("latin-1"))
        if not header:
            raise TableError(
                f"{path}, line 1: a binary word2vec file starts with its word count and width"
            )
        self.announced, self.width = map(int, header.groups())
        self.entries = self._split(stream)

    def _split(self, stream: IO[bytes]) -> Iterator[tuple[int, str, bytes]]:
        size, block, start = 4 * self.width, b"", 0
        for place in count(1):
            if len(block) - start < _LONGEST_WORD + size:
                block, start = block[start:] + stream.read(_BLOCK), 0
            values = block.find(b" ", start, start + _LONGEST_WORD) + 1
            if not values or values + size > len(block):
                if block[start:].strip():
                    raise self.error(place, f"expected a word and {self.width} binary numbers")
                return
            # The C tool cuts a long word in the middle of a character. No text will match it.
            word = block[start : values - 1].decode(errors="replace")
            start = values + size
            yield place, word, block[values:start]

    def parse(self, places: Sequence[int], values: Sequence[bytes]) -> NDArray[np.float32]:
        return np.frombuffer(b"".join(values), "<f4").reshape(-1, self.width)


@contextmanager
def open_vectors(path: Path, binary: bool) -> Iterator[VectorFile[Any]]:
    with ExitStack() as stack:
        stream: Any = stack.enter_context(path.open("rb"))
        if not (magic := peek(stream, 2)):
            raise TableError(f"{path} is empty")
        if magic == b"\x1f\x8b":
            stream = stack.enter_context(gzip.open(stream))
        try:
            if binary:
                yield _Binary(path, stream)
                return
            try:
                text = _Text(path, stack.enter_context(closing(TextLines(stream, str(path)))))
            except TableError as error:
                raise TableError(f"{error.message} (For a binary file, add --binary.)") from error
            yield text
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise TableError(f"{path} is a damaged gzip file ({error}). Copy it again.") from error


def lexicon_from_file(
    file: VectorFile[Any], target: Path, limit: int | None, advance: Callable[[int], None]
) -> Lexicon:
    with staged(target, FILES) as folder:
        write_lexicon(folder, file.chunks(limit, advance), file.path.name)
    return Lexicon(target)
