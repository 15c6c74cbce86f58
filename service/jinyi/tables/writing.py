"""Writes rows in the format of a path's extension. The file appears whole or not at all."""

import csv
import datetime
import gzip
import io
import os
import re
import secrets
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, cast

import orjson

from jinyi.errors import TableError, TooLargeError
from jinyi.tables.cells import Cells, as_text, escape_formula
from jinyi.tables.reading import format_suffix

Write = Callable[[list[Cells]], None]

JSON_SUFFIXES = (".json", ".jsonl")
_EXCEL_ROWS = 1_048_576
_EXCEL_CELL_CHARACTERS = 32_767
_FORMULA_STARTS = frozenset("=+-@\t\r'")
_RICH_TEXT = re.compile(r"<r>.*</r>", re.DOTALL)


@contextmanager
def open_writer(path: Path | None, header: list[str]) -> Iterator[Write]:
    """A function that appends rows under `header`. With no path, plain CSV goes to stdout."""
    if path is None:
        write = _delimited(_print, ",", "\n", for_excel=False)
        write([header])
        yield write
        return
    suffix = format_suffix(path.name)
    if suffix not in (".csv", ".tsv", ".xlsx", *JSON_SUFFIXES):
        raise TableError(
            f"Cannot write {path}: end its name in .csv, .tsv, .xlsx, .jsonl or .json."
        )
    with _replacing(path) as stream:
        if suffix == ".xlsx":
            with _workbook(stream, path) as write:
                write([header])
                yield write
        elif suffix in JSON_SUFFIXES:
            with _json(stream, header, as_array=suffix == ".json") as write:
                yield write
        else:
            # Without the byte-order mark, Chinese Excel reads UTF-8 as GBK.
            stream.write("\ufeff".encode())
            write = _delimited(stream.write, "," if suffix == ".csv" else "\t", "\r\n")
            write([header])
            yield write


def _print(data: bytes) -> None:
    """UTF-8 whatever the locale, unless stdout is a text-only stand-in such as a notebook's."""
    sys.stdout.flush()
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(data)
    else:
        sys.stdout.write(data.decode())
    sys.stdout.flush()


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    partial = path.with_name(f".jinyi-{secrets.token_hex(4)}.partial")
    if path.is_dir():
        raise TableError(f"Cannot write {path}: it is a folder. Name a file.")
    try:
        with partial.open("xb") as file:
            with ExitStack() as stack:
                stream: IO[bytes] = file
                if path.suffix.lower() == ".gz":
                    packer = gzip.GzipFile(path.name, "wb", compresslevel=3, fileobj=file)
                    stream = cast(IO[bytes], stack.enter_context(packer))
                yield stream
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            partial.chmod(path.stat().st_mode)
        partial.replace(path)
    except OSError as error:
        raise TableError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if partial.exists():
            partial.unlink()


def _delimited(
    emit: Callable[[bytes], object], delimiter: str, ending: str, *, for_excel: bool = True
) -> Write:
    special = _FORMULA_STARTS if for_excel else frozenset()

    def convert(cell: Any) -> str:
        return escape_formula(cell) if isinstance(cell, str) else as_text(cell)

    def write(rows: list[Cells]) -> None:
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(
            [c if type(c) is str and c[:1] not in special else convert(c) for c in cells]
            for cells in rows
        )
        emit(text.getvalue().encode())

    return write


@contextmanager
def _json(stream: IO[bytes], header: list[str], *, as_array: bool) -> Iterator[Write]:
    keys: list[str] = []
    for number, name in enumerate(header, 1):
        keys.append(f"{name or 'column'}_{number}" if not name or name in keys else name)
    separator = b",\n" if as_array else b"\n"
    lead = b""

    def write(rows: list[Cells]) -> None:
        nonlocal lead
        for cells in rows:
            stream.write(lead + orjson.dumps(dict(zip(keys, cells, strict=True)), default=str))
            lead = separator

    stream.write(b"[\n" if as_array else b"")
    yield write
    stream.write(b"\n]\n" if as_array else b"\n")


@contextmanager
def _workbook(stream: IO[bytes], path: Path) -> Iterator[Write]:
    import xlsxwriter

    with tempfile.TemporaryDirectory() as scratch:
        # Zipping seeks backwards, which a gzip stream cannot do.
        zipped = Path(scratch, "book.xlsx")
        book = xlsxwriter.Workbook(
            zipped,
            {"constant_memory": True, "tmpdir": scratch, "default_date_format": "yyyy-mm-dd hh:mm"},
        )
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        row = 0

        def write_cell(column: int, cell: Any) -> None:
            if isinstance(cell, int | float | datetime.date) and not (
                isinstance(cell, int) and abs(cell) >= 10**15  # Excel keeps 15 digits.
            ):
                sheet.write(row, column, cell)
            elif len(text := as_text(cell)) > _EXCEL_CELL_CHARACTERS:
                raise TooLargeError(
                    f"{path}, row {row + 1}: a text is longer than Excel's limit of "
                    f"{_EXCEL_CELL_CHARACTERS:,} characters. Write a .csv or .jsonl file instead."
                )
            elif _RICH_TEXT.fullmatch(text):
                # xlsxwriter would paste such a string into the sheet as rich-text markup.
                sheet.write_rich_string(row, column, text[0], text[1], text[2:])
            elif text:
                sheet.write_string(row, column, text)

        def write(rows: list[Cells]) -> None:
            nonlocal row
            if row + len(rows) > _EXCEL_ROWS:
                raise TooLargeError(
                    f"{path} would pass Excel's limit of {_EXCEL_ROWS:,} rows. "
                    "Write a .csv or .jsonl file instead."
                )
            for cells in rows:
                for column, cell in enumerate(cells):
                    write_cell(column, cell)
                row += 1

        try:
            yield write
        finally:
            book.close()
        stream.write(zipped.read_bytes())
