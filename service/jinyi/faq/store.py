"""Reads and writes FAQs, and the cache of their embeddings."""

import secrets
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa
from xxhash import xxh3_64_intdigest

from jinyi.errors import NotFoundError
from jinyi.faq.database import Database
from jinyi.faq.entries import Entry, Summary, Version, check_id, check_name, check_size
from jinyi.faq.schema import embeddings, entries, faqs

# Two are live during a rolling change of model, and the one before makes a roll-back quick.
_MODELS_KEPT = 3
_KEYS_A_STATEMENT = 2000


class Changes(NamedTuple):
    version: Version
    whole: bool
    """Whether `written` is the whole FAQ, and replaces what the caller holds."""
    written: list[tuple[int, Entry]]
    """Each entry with its position, in order."""
    deleted: list[str]


class Store:
    def __init__(self, url: str | None = None) -> None:
        self.database = Database(url)

    def summaries(self) -> list[Summary]:
        with self.database.reading() as db:
            rows = db.execute(sa.select(faqs.c.name, faqs.c.entries, faqs.c.phrasings))
            return sorted(Summary(*row) for row in rows)

    def version(self, name: str) -> Version:
        with self.database.reading() as db:
            head = _head(db, name)
            return Version(head.generation, head.revision)

    def changes(self, name: str, since: Version | None = None) -> Changes:
        query = sa.select(entries.c.id, entries.c.position, entries.c.content)
        with self.database.reading() as db:
            head = _head(db, name)
            version = Version(head.generation, head.revision)
            follows = since and since.generation == version.generation and since <= version
            after = since.revision if since and follows else -1
            found = db.execute(query.where(entries.c.faq == name, entries.c.revision > after))
            rows = sorted(found, key=lambda row: row[1])
        written = [(at, Entry(key, *orjson.loads(text))) for key, at, text in rows if text]
        return Changes(version, after < 0, written, [key for key, _, text in rows if not text])

    def entries(self, name: str) -> list[Entry]:
        return [entry for _, entry in self.changes(name).written]

    def replace(self, name: str, new: Sequence[Entry], texts: Collection[str]) -> Summary:
        """Replace the whole FAQ. Of its cached embeddings, only those of `texts` stay."""
        check_name(name)
        summary = Summary(name, len(new), sum(len(entry.questions) for entry in new))
        rows = [_row(name, entry.id, entry, position, 0) for position, entry in enumerate(new)]
        head = {"generation": secrets.token_hex(8), "revision": 0, "next_position": len(new)}
        kept = set(map(_hash, texts))
        with self.database.writing(name) as db:
            _clear(db, name)
            db.execute(faqs.insert(), summary._asdict() | head)
            if rows:
                db.execute(entries.insert(), rows)
            cached = db.scalars(sa.select(embeddings.c.text_hash).where(embeddings.c.faq == name))
            for condition in _having_hashes(name, set(cached) - kept):
                db.execute(embeddings.delete().where(condition))
        return summary

    def delete(self, name: str) -> None:
        check_name(name)
        with self.database.writing(name) as db:
            _head(db, name)
            _clear(db, name)
            db.execute(embeddings.delete().where(embeddings.c.faq == name))

    def set_entry(self, name: str, entry_id: str, entry: Entry | None) -> Summary:
        """Add or change an entry or, given None, delete it."""
        check_name(name)
        check_id(entry_id)
        this = (entries.c.faq == name) & (entries.c.id == entry_id)
        with self.database.writing(name) as db:
            head = _head(db, name)
            old = db.execute(sa.select(entries).where(this, entries.c.content.is_not(None))).first()
            if not (entry or old):
                raise NotFoundError(f"the FAQ {name!r} has no entry {entry_id!r}", field="id")
            added = len(entry.questions) if entry else 0
            removed = len(orjson.loads(old.content)[0]) if old else 0
            count = head.entries + bool(entry) - bool(old)
            summary = Summary(name, count, head.phrasings + added - removed)
            check_size(summary.phrasings)
            position, revision = old.position if old else head.next_position, head.revision + 1
            db.execute(entries.delete().where(this))
            db.execute(entries.insert(), _row(name, entry_id, entry, position, revision))
            counters = {"revision": revision, "next_position": head.next_position + (not old)}
            db.execute(faqs.update().where(faqs.c.name == name), summary._asdict() | counters)
        return summary

    def vectors(self, name: str, model: str, texts: Collection[str]) -> dict[str, bytes]:
        """The cached embeddings of those of the texts that have one."""
        by_hash = {_hash(text): text for text in texts}
        query = sa.select(embeddings.c.text_hash, embeddings.c.vector)
        with self.database.reading() as db:
            return {
                by_hash[key]: vector
                for condition in _having_hashes(name, by_hash)
                for key, vector in db.execute(query.where(condition, embeddings.c.model == model))
            }

    def save_vectors(self, name: str, model: str, vectors: Mapping[str, bytes]) -> None:
        by_hash = {_hash(text): vector for text, vector in vectors.items()}
        common = {"faq": name, "model": model, "saved_at": time.time()}
        rows = [common | {"text_hash": key, "vector": vector} for key, vector in by_hash.items()]
        with self.database.writing(name) as db:
            # Another replica may have saved the same texts meanwhile.
            for condition in _having_hashes(name, by_hash):
                db.execute(embeddings.delete().where(condition, embeddings.c.model == model))
            db.execute(embeddings.insert(), rows)

    def forget_old_models(self, name: str) -> None:
        ours = embeddings.c.faq == name
        models = sa.select(embeddings.c.model).where(ours).group_by(embeddings.c.model)
        newest_first = models.order_by(sa.func.max(embeddings.c.saved_at).desc())
        with self.database.writing(name) as db:
            if old := db.scalars(newest_first).all()[_MODELS_KEPT:]:
                db.execute(embeddings.delete().where(ours, embeddings.c.model.in_(old)))


def _head(db: sa.Connection, name: str) -> Any:
    check_name(name)
    if head := db.execute(sa.select(faqs).where(faqs.c.name == name)).first():
        return head
    raise NotFoundError(f"there is no FAQ named {name!r}", field="name")


def _clear(db: sa.Connection, name: str) -> None:
    db.execute(entries.delete().where(entries.c.faq == name))
    db.execute(faqs.delete().where(faqs.c.name == name))


def _row(name: str, key: str, entry: Entry | None, position: int, revision: int) -> dict[str, Any]:
    content = orjson.dumps([entry.questions, entry.answer]).decode() if entry else None
    return {"faq": name, "id": key, "position": position, "revision": revision, "content": content}


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode()) - 2**63


def _having_hashes(name: str, hashes: Collection[int]) -> Iterator[sa.ColumnElement[bool]]:
    keys = sorted(hashes)
    for start in range(0, len(keys), _KEYS_A_STATEMENT):
        some = keys[start : start + _KEYS_A_STATEMENT]
        yield (embeddings.c.faq == name) & embeddings.c.text_hash.in_(some)
