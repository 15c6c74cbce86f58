"""Pairs of sentences and their labels."""

from pathlib import Path
from typing import Any, NamedTuple

from jinyi.errors import TableError
from jinyi.tables.cells import as_label, as_text, quoted, single_text
from jinyi.tables.names import Columns
from jinyi.tables.reading import open_sheet
from jinyi.tables.table import Table


class Pair(NamedTuple):
    text1: str
    text2: str
    label: float
    kind: str = ""


def text_columns(table: Table) -> tuple[int, int]:
    first, second = table.find("text1", "text1"), table.find("text2", "text2")
    if first is None or second is None:
        taken = {first, second, *table.having("id"), *table.having("kind"), *table.having("label")}
        if table.columns.label:
            taken.add(table.find("label"))
        free = [column for column in table.filled_columns() if column not in taken]
        missing = (first, second).count(None)
        texts = [column for column in free if not table.holds_numbers(column)]
        if len(texts) < missing and table.header is None and table.width <= 3:
            texts = [column for column in range(table.width) if column not in taken][:missing]
        if len(texts) != missing:
            raise table.column_error("does not show which two columns to compare", "text1", "text2")
        first = texts.pop(0) if first is None else first
        second = texts.pop(0) if second is None else second
    if first == second:
        raise table.column_error("would compare a column with itself", "text1", "text2")
    return first, second


def pair_text(cell: Any, what: str) -> str:
    if text := single_text(cell, what):
        return text
    raise ValueError(f"{what} is empty. Fill it in or delete the row")


def _label_column(table: Table, texts: tuple[int, int]) -> int:
    if (named := table.find("label", "label", "score")) is not None:
        return named
    others = [c for c in table.filled_columns() if c not in texts and not table.roles[c]]
    if not others:
        raise TableError(
            f"{table.sheet.name} has no labels. Add a column named label, with 1 where the two "
            "texts mean the same and 0 where they do not. If it holds questions and their answers, "
            "say so with --question-column and --answer-column."
        )
    if len(others) > 1:
        # Row numbers often come before the texts.
        others = [column for column in others if column > max(texts)]
    if len(others) != 1:
        raise table.column_error("does not show which column is the label", "label")
    return others[0]


def _label(cell: Any, label_range: tuple[float, float] | None) -> float:
    value = as_label(cell)
    if value is None:
        raise ValueError(
            f"the label is {quoted(cell) if as_text(cell).strip() else 'empty'}. Use 1 or 0, a "
            "number between them, true or false, or 是 or 否"
        )
    low, high = label_range or (0, 1)
    if not low <= value <= high:
        raise ValueError(
            f"the label {quoted(cell)} is outside {low:g} to {high:g}. Correct it, or name the "
            "scale with --label-range LOW HIGH"
        )
    return (value - low) / (high - low)


def read_pairs(
    path: Path,
    columns: Columns = Columns(),  # noqa: B008 (frozen)
    label_range: tuple[float, float] | None = None,
) -> list[Pair]:
    """Labelled pairs, with labels scaled to 0-1. The first row that cannot be used is an error."""
    if label_range and not label_range[0] < label_range[1]:
        raise TableError("--label-range needs LOW below HIGH, as in --label-range 0 5.")
    with open_sheet(path) as sheet:
        table = Table(sheet, columns)
        table.require_rows()
        first, second = text_columns(table)
        label = _label_column(table, (first, second))
        kinds = table.having("kind")[:1]
        needed = table.cells_needed(first, second, label)
        pairs: list[Pair] = []
        for number, cells in table:
            table.check_row(number, cells, needed)
            try:
                texts = pair_text(cells[first], "text1"), pair_text(cells[second], "text2")
                value = _label(cells[label], label_range)
            except ValueError as error:
                cause = str(error)
                if not pairs and table.header is None and as_label(cells[label]) is None:
                    cause += (
                        ". If this is a title, delete it; if it is the header, give its names "
                        "with --text1-column, --text2-column and --label-column"
                    )
                raise sheet.error(number, cause) from None
            kind = "".join(as_text(cells[column]) for column in kinds if column < len(cells))
            pairs.append(Pair(*texts, value, kind.strip()))
    return pairs
