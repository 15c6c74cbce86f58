"""Rows of an xlsx workbook, measured first because the parser holds a sheet as a dense grid."""

import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Any
from xml.parsers import expat

from jinyi.errors import TableError, TooLargeError
from jinyi.tables.cells import Cells, MergedDown, NumberedRow, count_filled
from jinyi.tables.source import check_size

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

_MAX_CELLS = 30_000_000
_BYTES_A_CELL = 16
_REFERENCE = re.compile(r"([A-Za-z]{1,7})([0-9]+)")


def workbook_rows(stream: IO[bytes], name: str, max_bytes: int | None) -> Iterator[NumberedRow]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        _measure(stream, name, max_bytes)
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)
        sheets = [
            book.get_sheet_by_name(sheet.name, load_merged_cells=True)
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        ]
    except (TableError, TooLargeError):
        raise
    except BaseException as error:
        if not _is_parser_fault(error):
            raise
        raise TableError(
            f"{name} is not a readable .xlsx workbook ({error}). Save it again as .xlsx or CSV."
        ) from error
    # A one-column sheet beside a table holds notes or a template's instructions.
    tables = [sheet for sheet in sheets if sheet.width > 1] or [s for s in sheets if s.width]
    if len(tables) > 1:
        raise TableError(
            f"{name} has tables on several sheets ({', '.join(sheet.name for sheet in tables)}). "
            "Put the rows on one sheet, and hide or delete the others."
        )
    rows = _grid(tables[0], name) if tables else []
    return (
        (number, [_whole(cell) for cell in cells])
        for number, cells in enumerate(rows, 1)
        if count_filled(cells)
    )


def _is_parser_fault(error: BaseException) -> bool:
    from python_calamine import CalamineError

    faults = (
        CalamineError, zipfile.BadZipFile, zlib.error, expat.ExpatError,
        EOFError, LookupError, OSError, OverflowError, RuntimeError, ValueError,
    )  # fmt: skip
    # A Rust panic arrives as a BaseException whose class cannot be imported.
    return isinstance(error, faults) or type(error).__name__ == "PanicException"


def _grid(sheet: "CalamineSheet", name: str) -> list[Cells]:
    rows: list[Cells] = []
    # The iterator gives the empty rows above the table, but not the empty columns to its left.
    margin = [""] * (sheet.start or (0, 0))[1]
    try:
        for cells in sheet.iter_rows():
            rows.append([*margin, *cells])
    except BaseException as error:
        if not _is_parser_fault(error):
            raise
        raise TableError(
            f"{name}, row {len(rows) + 1}: a cell formatted as a date or a time holds a number "
            "that cannot be one. Correct the cell, or format it as text."
        ) from error
    for (top, column), (bottom, _) in sheet.merged_cell_ranges:
        if top < len(rows) and count_filled(rows[top][column : column + 1]):
            for row in range(top + 1, min(bottom + 1, len(rows))):
                if rows[row][column] != "" or isinstance(rows[row][column], MergedDown):
                    break
                rows[row][column] = MergedDown()
    return rows


def _whole(cell: Any) -> Any:
    """Excel stores 10086 as 10086.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e18 else cell


def _measure(stream: IO[bytes], name: str, max_bytes: int | None) -> None:
    with zipfile.ZipFile(stream) as archive:
        archive.getinfo("xl/workbook.xml")
        check_size(sum(part.file_size for part in archive.infolist()), name, max_bytes)
        meter = _Meter(name, max_bytes // _BYTES_A_CELL if max_bytes else _MAX_CELLS)
        for part in archive.infolist():
            content = archive.read(part)
            if b"sheetData" in content or part.filename.lower().endswith("sharedstrings.xml"):
                meter.read(content)
    check_size(meter.shared_text_size(), name, max_bytes)


class _Meter:
    """Adds up the grids and repeated strings that a workbook's XML expands to."""

    def __init__(self, name: str, max_cells: int) -> None:
        self._name = name
        self._cells_left = max_cells
        self._string_sizes: list[int] = []
        self._string_uses: Counter[int] = Counter()

    def read(self, xml: bytes) -> None:
        self._row = self._column = self._height = self._width = 0
        self._in_strings = self._shared = False
        self._tag = ""
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.CharacterDataHandler = self._text
        parser.Parse(xml, True)
        self._cells_left -= self._height * self._width

    def shared_text_size(self) -> int:
        return sum(size * self._string_uses[i] for i, size in enumerate(self._string_sizes))

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._tag = tag = tag.rpartition(":")[2]
        if tag == "c":
            self._shared = attributes.get("t") == "s"
            self._column += 1
            if reference := _REFERENCE.fullmatch(attributes.get("r", "")):
                self._row, self._column = int(reference[2]), 0
                for letter in reference[1].upper():
                    self._column = self._column * 26 + ord(letter) - ord("A") + 1
        elif tag in ("v", "is"):
            self._height = max(self._height, self._row)
            self._width = max(self._width, self._column)
            if self._height * self._width > self._cells_left:
                raise TooLargeError(
                    f"{self._name} spans {self._height:,} rows by {self._width:,} columns, which "
                    "is too many cells. Delete stray cells far from the table, or save it as CSV."
                )
        elif tag == "row":
            self._row, self._column = int(attributes.get("r", self._row + 1)), 0
        elif tag == "si":
            self._in_strings = True
            self._string_sizes.append(0)

    def _text(self, text: str) -> None:
        if self._in_strings:
            self._string_sizes[-1] += len(text)
        elif self._shared and self._tag == "v" and text.strip():
            self._string_uses[int(text)] += 1
