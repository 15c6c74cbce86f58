"""Rows of JSON and JSON Lines: objects become rows under their keys, arrays are rows already."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import orjson

from jinyi.errors import TableError
from jinyi.tables.cells import NumberedRow, Unreadable

_MAX_KEYS = 200
_MAX_DEPTH = 32
_TOO_DEEP = f"the JSON is nested more than {_MAX_DEPTH} deep; use a flat object for each row"

_Records = Callable[[], Iterable[tuple[int, Any]]]


def json_rows(
    lines: Iterable[str], name: str, suffix: str
) -> tuple[str, list[str] | None, Iterator[NumberedRow]]:
    """What a row's number counts, the objects' keys if there are any, and the rows."""
    start = list(islice(filter(str.strip, lines), 2))
    if start and _is_one_a_line(start, suffix in (".jsonl", ".ndjson")):
        return "line", *_tabulate(
            lambda: ((n, _parse_line(line)) for n, line in enumerate(lines, 1) if line.strip()),
            name,
        )
    records = _parse_document("".join(lines), name) if start else []
    return "entry", *_tabulate(lambda: enumerate(records, 1), name)


def _is_one_a_line(start: list[str], named_so: bool) -> bool:
    """JSON and JSON Lines are often saved under each other's extension."""
    first = _parse_line(start[0])
    if isinstance(first, Unreadable):
        return named_so and not start[0].rstrip().endswith(("[", "{", ","))
    is_row = isinstance(first, list) and not any(isinstance(cell, list | dict) for cell in first)
    return len(start) > 1 or (named_so and is_row)


def _nested_too_deep(value: Any, depth: int = 0) -> bool:
    if not isinstance(value, list | dict):
        return False
    children = value.values() if isinstance(value, dict) else value
    return depth == _MAX_DEPTH or any(_nested_too_deep(child, depth + 1) for child in children)


def _cause(error: orjson.JSONDecodeError) -> str:
    if "depth" in error.msg or "recursion" in error.msg:
        return _TOO_DEEP
    return f"the JSON is not valid at character {error.colno} ({error.msg}); correct it there"


def _parse_line(line: str) -> Any:
    try:
        record = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        return Unreadable(line.strip(), _cause(error))
    if line.count("[") + line.count("{") > _MAX_DEPTH and _nested_too_deep(record):
        return Unreadable(line.strip(), _TOO_DEEP)
    return record


def _parse_document(text: str, name: str) -> list[Any]:
    try:
        document = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise TableError(f"{name}, line {error.lineno}: {_cause(error)}.") from error
    if _nested_too_deep(document):
        raise TableError(f"{name}: {_TOO_DEEP}.")
    if isinstance(document, dict):
        # The rows may sit in an envelope, such as {"entries": [...]} or {"data": [...]}.
        tables = [
            value
            for key, value in document.items()
            if isinstance(value, list)
            and (key in ("entries", "pairs") or (value and isinstance(value[0], dict | list)))
        ]
        if len(tables) > 1:
            raise TableError(f"{name} holds several lists of rows. Keep one list in a file.")
        return tables[0] if tables else [document]
    return document if isinstance(document, list) else [document]


def _tabulate(records: _Records, name: str) -> tuple[list[str] | None, Iterator[NumberedRow]]:
    # Optional keys may first appear on the last line, so a first pass collects them.
    seen: dict[str, Any] = {}
    for _, record in records():
        if isinstance(record, dict):
            seen.update(record)
            if len(seen) > _MAX_KEYS:
                raise TableError(
                    f"{name} has more than {_MAX_KEYS} different keys. Write a list of objects "
                    'with the same keys, such as [{"question": ..., "answer": ...}].'
                )
    keys = list(seen)

    def rows() -> Iterator[NumberedRow]:
        for number, record in records():
            if isinstance(record, dict):
                yield number, [record.get(key) for key in keys]
            elif keys and not isinstance(record, Unreadable):
                yield number, Unreadable(record, "it is not an object like the other rows")
            else:
                yield number, record if isinstance(record, list) else [record]

    return keys or None, rows()
