"""Opens a file of any supported format as numbered rows."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, NamedTuple

from jinyi.errors import TableError
from jinyi.tables.cells import NumberedRow, Unreadable, as_text, count_filled
from jinyi.tables.delimited import delimited_rows
from jinyi.tables.records import json_rows
from jinyi.tables.source import TextLines, open_bytes, peek

_JSON_START = re.compile(r'\s*(\{\s*("|$)|\[\s*(["\[{]|$))')


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass
class Sheet:
    """A file's rows that are not empty, before any of them is taken for a header."""

    name: str
    rows: Iterator[NumberedRow]
    unit: str = "line"
    keys: list[str] | None = None
    is_json: bool = False

    def error(self, number: int, cause: str) -> TableError:
        return TableError(f"{self.name}, {self.unit} {number}: {cause}.")


def format_suffix(name: str) -> str:
    return PurePath(name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_sheet(
    source: Path | IO[bytes],
    name: str | None = None,
    max_bytes: int | None = None,
    *,
    whole_lines: bool = False,
) -> Iterator[Sheet]:
    name = name or (str(source) if isinstance(source, Path) else "The file")
    with open_bytes(source, name, max_bytes) as stream:
        magic = peek(stream, 4)
        if magic == b"\xd0\xcf\x11\xe0":
            raise TableError(
                f"{name} is an old .xls or a password-protected workbook. "
                "Save it as .xlsx without a password."
            )
        if magic == b"PK\x03\x04":
            from jinyi.tables.workbook import workbook_rows

            yield Sheet(name, workbook_rows(stream, name, max_bytes), "row")
        else:
            with closing(TextLines(stream, name)) as lines:
                yield _text_sheet(lines, name, whole_lines)


def _text_sheet(lines: TextLines, name: str, whole_lines: bool) -> Sheet:
    suffix = format_suffix(name)
    first = next(filter(str.strip, lines), "")
    if suffix in (".json", ".jsonl", ".ndjson") or (
        suffix not in (".csv", ".tsv") and not whole_lines and _JSON_START.match(first)
    ):
        unit, keys, rows = json_rows(lines, name, suffix)
        return Sheet(name, rows, unit, keys, is_json=True)
    if whole_lines and suffix not in (".csv", ".tsv"):
        return Sheet(name, ((n, [line]) for n, line in enumerate(lines, 1) if line.strip()))
    return Sheet(name, delimited_rows(lines, name, suffix))


def _text_rows(sheet: Sheet) -> Iterator[Row]:
    for number, cells in sheet.rows:
        if isinstance(cells, Unreadable):
            raise sheet.error(number, cells.cause)
        yield Row(number, [as_text(cell) for cell in cells])


def read_rows(path: Path, width: int | None = None) -> Iterator[Row]:
    """Every row that is not empty, header included, untrimmed. `width` is enforced if given."""
    with open_sheet(path) as sheet:
        for line, cells in _text_rows(sheet):
            if width is not None and (len(cells) < width or count_filled(cells[width:])):
                raise sheet.error(line, f"expected {width} columns but found {len(cells)}")
            yield Row(line, cells[:width])


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The line number and trimmed text of each item of a word or sentence list."""
    with open_sheet(path, whole_lines=True) as sheet:
        for line, cells in _text_rows(sheet):
            texts = [cell.strip() for cell in cells if cell.strip()]
            if len(texts) > 1:
                raise sheet.error(
                    line,
                    f"expected one column but found {len(texts)}. To read whole lines, "
                    "give the file the extension .txt",
                )
            yield from ((line, text) for text in texts)
