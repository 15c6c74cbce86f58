"""The word-vector table. It is memory-mapped, so millions of words cost no start-up time.

A lexicon is a folder:

    lexicon.json   the format version, the vectors' width and where they came from
    vectors.f16    little-endian fp16, one row a word
    index.npy      uint64 [2, words]: each word's XXH3 hash, ascending, above its row
"""

from array import array
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from xxhash import xxh3_64_intdigest

from jinyi.bundle import USER_DICT
from jinyi.errors import BundleError, InputError

_DESCRIPTION = "lexicon.json"
_VECTORS = "vectors.f16"
_INDEX = "index.npy"
FILES = (_DESCRIPTION, _VECTORS, _INDEX, USER_DICT)


class _Description(BaseModel):
    format_version: int = Field(1, le=1)
    width: int
    source: str


def _hashes(words: Iterable[str]) -> NDArray[np.uint64]:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, words)), np.uint64)


class Lexicon:
    def __init__(self, folder: Path) -> None:
        try:
            description = _Description.model_validate_json((folder / _DESCRIPTION).read_bytes())
            self._keys, self._rows = np.asarray(np.load(folder / _INDEX, mmap_mode="r"))
            table = np.asarray(np.memmap(folder / _VECTORS, "<f2", mode="r"))
            self.vectors: NDArray[np.float16] = table.reshape(-1, description.width)
        except (OSError, ValueError) as error:
            raise BundleError(f"{folder} is not a lexicon from `jinyi vectors`: {error}") from error
        self.width = description.width
        self.source = description.source

    def __len__(self) -> int:
        return len(self._keys)

    def rows(self, words: Iterable[str]) -> NDArray[np.int64]:
        """Each word's row in `vectors`, or -1 for an unknown word."""
        hashes = _hashes(words)
        places = np.minimum(self._keys.searchsorted(hashes), len(self._keys) - 1)
        return np.where(self._keys[places] == hashes, self._rows[places].view(np.int64), -1)

    def lookup(self, words: Iterable[str]) -> tuple[NDArray[np.float32], int]:
        """Each word's vector, zeros for an unknown word, and how many were unknown."""
        rows = self.rows(words)
        unknown = rows < 0
        vectors = self.vectors[rows].astype(np.float32)
        vectors[unknown] = 0
        return vectors, int(np.count_nonzero(unknown))

    def means(self, sentences: Sequence[Sequence[str]]) -> tuple[NDArray[np.float32], int]:
        """The mean word vector of each sentence, which must have a word, and the unknown count."""
        vectors, unknown = self.lookup(chain.from_iterable(sentences))
        counts = np.fromiter(map(len, sentences), np.int64)
        sums = np.add.reduceat(vectors, counts.cumsum() - counts)
        return np.divide(sums, counts[:, None], dtype=np.float32), unknown


def write_lexicon(
    folder: Path, chunks: Iterable[tuple[Sequence[str], NDArray[np.floating]]], source: str
) -> Lexicon:
    """Stream chunks of normalised words and their vectors into `folder`.

    Of a word that occurs twice the first vector counts: vector files list common words first.
    """
    folder.mkdir(parents=True, exist_ok=True)
    hashes = array("Q")
    width = 0
    with (folder / _VECTORS).open("wb") as file:
        for words, vectors in chunks:
            hashes.frombytes(_hashes(words).tobytes())
            width = vectors.shape[1]
            vectors.astype("<f2").tofile(file)
    if not hashes:
        raise InputError(f"no words to store from {source}")
    keys, rows = np.unique(np.frombuffer(hashes, np.uint64), return_index=True)
    np.save(folder / _INDEX, np.stack([keys, rows.astype(np.uint64)]))
    description = _Description(width=width, source=source)
    (folder / _DESCRIPTION).write_bytes(description.model_dump_json().encode())
    return Lexicon(folder)
