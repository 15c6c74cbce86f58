"""Scores a file of pairs chunk by chunk, keeping its other columns and its order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Protocol

from jinyi.tables.cells import Cells, NumberedRow, as_text
from jinyi.tables.names import Columns, fold
from jinyi.tables.pairs import pair_text, text_columns
from jinyi.tables.reading import open_sheet
from jinyi.tables.table import Table
from jinyi.tables.writing import open_writer

_CHUNK_ROWS = 8192
_ADDED = ("score", "similar", "note")


class Scored(Protocol):
    @property
    def score(self) -> float: ...
    @property
    def similar(self) -> bool: ...
    @property
    def truncated(self) -> bool: ...


# Gives each pair its result, or the reason that it has none.
Scorer = Callable[[list[tuple[str, str]]], Sequence[Scored | str]]


@dataclass
class Summary:
    rows: int = 0
    similar: int = 0
    truncated: int = 0
    failed: int = 0
    first_failure: str | None = None

    @property
    def scored(self) -> int:
        return self.rows - self.failed


def score_file(
    source: Path,
    target: Path | None,
    score: Scorer,
    columns: Columns = Columns(),  # noqa: B008 (frozen)
    progress: Callable[[int], None] | None = None,
) -> Summary:
    """Copies `source` with score, similar and note added. `progress` gets each chunk's size."""
    summary = Summary()
    with open_sheet(source) as sheet:
        table = Table(sheet, columns)
        table.require_rows()
        texts = text_columns(table)
        rows = iter(table)
        with open_writer(target, _header(table, texts)) as write:
            while chunk := list(islice(rows, _CHUNK_ROWS)):
                write(_score_chunk(table, texts, chunk, score, summary))
                if progress:
                    progress(len(chunk))
    return summary


def _header(table: Table, texts: tuple[int, int]) -> list[str]:
    defaults = dict(zip(texts, ("text1", "text2"), strict=True))
    names = table.header or [defaults.get(c, f"column{c + 1}") for c in range(table.width)]
    taken = {fold(name) for name in names}

    # The new columns always have the same names, so a column that had one of them moves aside.
    def moved_aside(name: str) -> str:
        while fold(name) in taken:
            name = f"input_{name}"
        return name

    return [moved_aside(name) if fold(name) in _ADDED else name for name in names] + [*_ADDED]


def _score_chunk(
    table: Table, texts: tuple[int, int], chunk: list[NumberedRow], score: Scorer, summary: Summary
) -> list[Cells]:
    first, second = texts
    width, needed = table.width, table.cells_needed(*texts)
    pairs: list[tuple[str, str]] = []
    faults: dict[int, str] = {}
    for index, (_, cells) in enumerate(chunk):
        try:
            if fault := table.row_fault(cells, needed):
                faults[index] = fault
            else:
                pairs.append((pair_text(cells[first], "text1"), pair_text(cells[second], "text2")))
        except ValueError as error:
            faults[index] = str(error)
    results = iter(score(pairs) if pairs else ())
    output: list[Cells] = []
    for index, (number, cells) in enumerate(chunk):
        result = faults.get(index) or next(results)
        if len(cells) != width:
            cells = _fit(cells, width)
        if isinstance(result, str):
            summary.failed += 1
            if summary.first_failure is None:
                summary.first_failure = table.sheet.error(number, result.rstrip(".")).message
            output.append([*cells, None, None, f"not scored: {result}"])
        else:
            similar, truncated = bool(result.similar), bool(result.truncated)
            summary.similar += similar
            summary.truncated += truncated
            note = "truncated" if truncated else ""
            output.append([*cells, round(float(result.score), 6), similar, note])
    summary.rows += len(chunk)
    return output


def _fit(cells: Cells, width: int) -> Cells:
    """A ragged row at the table's width. Surplus cells join the last, so no text is lost."""
    surplus = [text for cell in cells[width:] if (text := as_text(cell)).strip()]
    if surplus:
        return [*cells[: width - 1], " | ".join([as_text(cells[width - 1]), *surplus])]
    return [*cells, *[None] * width][:width]
