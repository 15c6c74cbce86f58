"""A sheet with its title skipped, its header found and its columns addressable."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import astuple
from itertools import chain, islice

from jinyi.errors import TableError
from jinyi.tables.cells import (
    Cells,
    NumberedRow,
    Unreadable,
    as_label,
    as_text,
    count_filled,
    quoted,
)
from jinyi.tables.names import LOOSE_ROLES, Columns, fold, may_be_header, roles_of
from jinyi.tables.reading import Sheet

_SAMPLE_ROWS = 200
_MAX_TITLE_ROWS = 20
_MAX_COLUMNS = 2000


class Table:
    def __init__(self, sheet: Sheet, columns: Columns) -> None:
        self.sheet = sheet
        self.columns = columns
        self.header = sheet.keys
        head = list(islice(sheet.rows, _SAMPLE_ROWS))
        for number, cells in head:
            if len(cells) > _MAX_COLUMNS:
                raise sheet.error(
                    number, f"there are more than {_MAX_COLUMNS:,} columns. Put each row on a line"
                )
        self._header_cells: Cells | None = None
        if sheet.keys is None and (at := self._find_header(head)) is not None:
            self._header_cells = head[at][1]
            self.header = [as_text(cell).strip() for cell in head[at][1]]
            head = head[at + 1 :]
        self._head = head
        self.sample = [cells for _, cells in head if not isinstance(cells, Unreadable)]
        if head and not self.sample:
            self.check_row(*head[0], needed=0)
        widths = Counter(len(cells) for cells in self.sample if len(cells) > 1)
        self._usual_width = max(widths, key=widths.__getitem__, default=1)
        self.width = len(self.header or ()) or self._usual_width
        self.roles = [roles_of(name) for name in self.header or [""] * self.width]

    def __iter__(self) -> Iterator[NumberedRow]:
        # Exports joined end to end repeat their header.
        header = self._header_cells
        return (row for row in chain(self._head, self.sheet.rows) if row[1] != header)

    def _find_header(self, head: list[NumberedRow]) -> int | None:
        chosen = {fold(name) for name in astuple(self.columns) if name and not name.isdecimal()}
        widest_above = 0
        likely = doubtful = None
        for at, (number, cells) in enumerate(head[:_MAX_TITLE_ROWS]):
            names = [fold(text) for cell in cells if (text := as_text(cell)).strip()]
            known = [name for name in names if name in chosen or roles_of(name)]
            # A sentence can happen to be "问题", so no word counts beside a label, and one word
            # alone counts only in the first row that is wider than a title.
            beside_label = any(as_label(name) in (0, 1) for name in names[1:])
            if len(names) > 1 and (chosen.intersection(names) or not beside_label):
                certain = len(known) > 1 or chosen.intersection(names)
                if certain and widest_above < len(names):
                    return at
                if len(known) == len(names) and all(len(name) > 1 for name in names):
                    raise self.sheet.error(
                        number,
                        "this looks like the header, but rows above it are as wide as the "
                        "table. Delete them, or move the header to the top",
                    )
                if widest_above < 2 and any(
                    len(name) > 1 and roles_of(name) - LOOSE_ROLES for name in known
                ):
                    likely = at
                elif widest_above < 2 and may_be_header(names):
                    doubtful = at
            widest_above = max(widest_above, len(names))
        if likely is None and doubtful is not None:
            # Where the rows below read the same way, it is one of them.
            below = [cells for _, cells in head[doubtful + 1 : doubtful + _MAX_TITLE_ROWS]]
            alike = sum(may_be_header([as_text(cell) for cell in cells]) for cells in below)
            if alike * 2 < len(below):
                raise self.sheet.error(
                    head[doubtful][0],
                    "this could be the header or a row of data. Put a header such as 问题,答案 or "
                    "句子1,句子2 in its place, or above it if it is data",
                )
        return likely

    def require_rows(self) -> None:
        if not self._head:
            raise TableError(f"{self.sheet.name} has no rows of data.")

    def cells_needed(self, *columns: int) -> int:
        """How long a row must be. One shorter than its neighbours may have shifted to the left."""
        return max(max(columns) + 1, min(self._usual_width, self.width))

    def having(self, *roles: str) -> list[int]:
        """The columns whose names have the first of `roles` that any column has."""
        for role in roles:
            if found := [index for index, own in enumerate(self.roles) if role in own]:
                return found
        return []

    def find(self, option: str, *roles: str) -> int | None:
        """The column chosen with --OPTION-column, or else the one whose name has a given role."""
        choice: str | None = getattr(self.columns, option)
        if choice is None:
            found = self.having(*roles)
        else:
            found = [i for i, name in enumerate(self.header or ()) if fold(name) == fold(choice)]
            if not found and choice.isdecimal() and 1 <= int(choice) <= self.width:
                return int(choice) - 1
            if not found:
                raise self.column_error(f"has no column {choice!r}", option)
        if len(found) > 1:
            raise self.column_error(f"has {len(found)} columns that could be the {option}", option)
        return found[0] if found else None

    def values(self, column: int) -> list[str]:
        """The sampled texts of a column, less the empty ones."""
        texts = (as_text(cells[column]).strip() for cells in self.sample if column < len(cells))
        return [text for text in texts if text]

    def filled_columns(self) -> list[int]:
        return [column for column in range(self.width) if self.values(column)]

    def holds_numbers(self, column: int) -> bool:
        values = self.values(column)
        return sum(as_label(value) is not None for value in values) > len(values) / 2

    def column_error(self, cause: str, *options: str) -> TableError:
        first = self.header or max(self.sample[:_MAX_TITLE_ROWS], key=count_filled, default=[])
        shown = ", ".join(quoted(cell) for cell in first[:12])
        flags = " and ".join(f"--{option}-column" for option in options)
        return TableError(
            f"{self.sheet.name} {cause}. Its {'header is' if self.header else 'rows begin'} "
            f"{shown}. Give a name from the header, or a number from 1, with {flags}."
        )

    def row_fault(self, cells: Cells, needed: int, *, open_ended: bool = False) -> str | None:
        """Why a row does not fit the table, of which the first `needed` columns are required."""
        if isinstance(cells, Unreadable):
            return cells.cause
        if len(cells) < needed:
            return (
                f"expected {self.width} columns but found {len(cells)}. Complete the row, "
                "or delete it if it is a title or a note"
            )
        if len(cells) > self.width and not open_ended and count_filled(cells[self.width :]):
            return (
                f"expected {self.width} columns but found {len(cells)}. Put double quotes "
                "round any text that holds the separator"
            )
        return None

    def check_row(
        self, number: int, cells: Cells, needed: int, *, open_ended: bool = False
    ) -> None:
        if fault := self.row_fault(cells, needed, open_ended=open_ended):
            raise self.sheet.error(number, fault)
