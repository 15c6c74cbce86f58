"""The stored FAQs as one model sees them: embeds what is new, and keeps each index up to date."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jinyi.errors import NotFoundError
from jinyi.faq.entries import Entry, Summary, Version, check_name
from jinyi.faq.index import Index, Indexed
from jinyi.faq.matching import Retriever
from jinyi.models.base import run_all
from jinyi.models.embedding import Embedder
from jinyi.models.pair import PairModel
from jinyi.text.normalize import normalize

if TYPE_CHECKING:
    from jinyi.faq.store import Store

Embed = Callable[[Embedder, Sequence[str]], list[Any]]

# An interrupted upload keeps the embeddings that it has saved.
_TEXTS_A_SAVE = 2000


def embedded(embedder: Embedder, texts: Sequence[str], embed: Embed = run_all) -> dict[str, bytes]:
    """Embeddings as they are stored. New ones are rounded too, so that all replicas agree."""
    vectors = embed(embedder, texts)
    return {text: v.astype("<f2").tobytes() for text, v in zip(texts, vectors, strict=True)}


def indexed(
    entries: Sequence[tuple[int, Entry]], vectors_of: Callable[[list[str]], dict[str, bytes]]
) -> Iterator[Indexed]:
    """Entries ready for an index. `vectors_of` gives nothing if the model has no embedding."""
    normal = [[normalize(question) for question in entry.questions] for _, entry in entries]
    vectors = vectors_of(list(dict.fromkeys(text for texts in normal for text in texts)))
    for (position, entry), texts in zip(entries, normal, strict=True):
        flat = np.frombuffer(b"".join(vectors[text] for text in texts if vectors), "<f2")
        yield Indexed(position, entry, texts, flat.reshape(len(texts), -1))


class Library:
    """Every method blocks. Threads may share a library."""

    def __init__(self, store: "Store", model: PairModel, embed: Embed = run_all) -> None:
        self.store = store
        self.retriever = Retriever(model)
        self.held: dict[str, Index] = {}
        self._embed = embed
        # Not the name, which is only the folder's.
        self._model_hash = model.bundle.id.rpartition("@")[2]

    def version(self, name: str) -> Version:
        try:
            return self.store.version(name)
        except NotFoundError:
            self.held.pop(name, None)
            raise

    def index(self, name: str) -> Index:
        """The FAQ as it is stored now. Only what has changed since the last call is read."""
        held = self.held.get(name, Index())
        version, whole, written, deleted = self.store.changes(name, held.version)
        if version == held.version:
            return held
        added = indexed(written, lambda texts: self._vectors(name, texts))
        if whole:
            index = Index().changed(added, version=version)
            self.store.forget_old_models(name)
        else:
            index = held.changed(added, {*deleted, *(entry.id for _, entry in written)}, version)
        self.held[name] = index
        return index

    def replace(self, name: str, entries: Sequence[Entry]) -> Summary:
        check_name(name)
        return self.store.replace(name, entries, self._prepared(name, entries))

    def put_entry(self, name: str, entry: Entry) -> Summary:
        self.version(name)
        self._prepared(name, [entry])
        return self.store.set_entry(name, entry.id, entry)

    def delete(self, name: str) -> None:
        self.store.delete(name)
        self.held.pop(name, None)

    def _prepared(self, name: str, entries: Iterable[Entry]) -> list[str]:
        """Embed before writing: a failure then changes nothing, and no replica repeats the work."""
        texts = list(dict.fromkeys(normalize(q) for entry in entries for q in entry.questions))
        self._vectors(name, texts)
        return texts

    def _vectors(self, name: str, texts: list[str]) -> dict[str, bytes]:
        vectors: dict[str, bytes] = {}
        if embedder := self.retriever.embedder:
            for start in range(0, len(texts), _TEXTS_A_SAVE):
                some = texts[start : start + _TEXTS_A_SAVE]
                vectors |= self.store.vectors(name, self._model_hash, some)
                if missing := [text for text in some if text not in vectors]:
                    new = embedded(embedder, missing, self._embed)
                    self.store.save_vectors(name, self._model_hash, new)
                    vectors |= new
        return vectors


def index_of(entries: Sequence[Entry], embedder: Embedder | None) -> Index:
    """The index of an FAQ that is not stored."""
    items = indexed(list(enumerate(entries)), lambda t: embedded(embedder, t) if embedder else {})
    return Index().changed(items)
