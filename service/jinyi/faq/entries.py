"""An FAQ's entries, and what makes one valid."""

from collections.abc import Sequence
from typing import NamedTuple

import regex
from xxhash import xxh3_64_hexdigest

from jinyi.errors import InputError, TooLargeError
from jinyi.tables import FaqRow
from jinyi.text.normalize import MAX_CHARACTERS, checked

MOST_PHRASINGS = 200_000
LONGEST_NAME = 200

_NO_CONTROLS = regex.compile(rf"[^\p{{Cc}}\p{{Cs}}]{{1,{LONGEST_NAME}}}")


class Entry(NamedTuple):
    """Texts are kept as they were typed."""

    id: str
    questions: list[str]
    answer: str


class Version(NamedTuple):
    generation: str
    """Random, and new with each upload, so that a name used again is not taken for the old FAQ."""
    revision: int
    """The number of entry changes since that upload."""


class Summary(NamedTuple):
    name: str
    entries: int
    phrasings: int


def check_id(text: str, field: str = "id") -> None:
    # Clients resolve the dots before they send a URL.
    if not _NO_CONTROLS.fullmatch(text) or text.isspace() or {".", ".."} & set(text.split("/")):
        raise InputError(
            f"{field} must be 1 to {LONGEST_NAME} characters that can stand in a URL: "
            "no control characters, and not only dots or spaces",
            field=field,
        )


def check_name(name: str) -> None:
    check_id(name, "name")
    if "/" in name:
        raise InputError("name cannot hold a slash", field="name")


def check_size(phrasings: int) -> None:
    if phrasings > MOST_PHRASINGS:
        raise TooLargeError(
            f"the FAQ would have {phrasings:,} phrasings, and the limit is {MOST_PHRASINGS:,}"
        )


def checked_entry(entry: Entry, limit: int = MAX_CHARACTERS, prefix: str = "") -> Entry:
    """The entry without repeated phrasings, or an error that names the field after `prefix`."""
    check_id(entry.id, f"{prefix}id")
    check_size(len(entry.questions))
    if not entry.questions:
        raise InputError(f"{prefix}questions needs at least one text", field=f"{prefix}questions")
    for number, question in enumerate(entry.questions):
        checked(question, f"{prefix}questions[{number}]", limit)
    checked(entry.answer, f"{prefix}answer", limit)
    return entry._replace(questions=list(dict.fromkeys(entry.questions)))


def checked_entries(rows: Sequence[FaqRow], limit: int = MAX_CHARACTERS) -> list[Entry]:
    """A missing id is made from the first question, so that it outlasts a change of order."""
    check_size(sum(len(row.questions) for row in rows))
    given = {row.id for row in rows}
    entries: dict[str, Entry] = {}
    for number, (entry_id, questions, answer) in enumerate(rows):
        prefix = f"entries[{number}]."
        if entry_id is None:
            entry_id = xxh3_64_hexdigest("".join(questions[:1]).encode(errors="replace"))[:10]
            while entry_id in given or entry_id in entries:
                entry_id += f"-{number}"
        elif entry_id in entries:
            raise InputError(f"{prefix}id is already another entry's", field=f"{prefix}id")
        entries[entry_id] = checked_entry(Entry(entry_id, questions, answer), limit, prefix)
    return list(entries.values())
