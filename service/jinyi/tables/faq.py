"""Questions and their answers, in the shapes that support teams keep them."""

import logging
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from jinyi.tables.cells import Cells, MergedDown, as_label, as_text, single_text
from jinyi.tables.faq_layout import Layout, find_layout, repeats
from jinyi.tables.names import Columns
from jinyi.tables.reading import format_suffix, open_sheet
from jinyi.tables.table import Table
from jinyi.tables.writing import JSON_SUFFIXES, open_writer

logger = logging.getLogger(__name__)

_SEPARATOR = re.compile(r"[\r\n|｜]+|#{2,}|&&|\${2,}")
# A semicolon can be punctuation, so it separates only in a list that uses nothing clearer.
_WEAK_SEPARATOR = re.compile(r"[;；]")


class FaqRow(NamedTuple):
    id: str | None
    questions: list[str]
    answer: str


def _phrasings(table: Table, layout: Layout, cells: Cells, column: int) -> Iterator[str]:
    cell = cells[column]
    roles = table.roles[column] if column < table.width else set()
    parts: list[Any] = [cell]
    if isinstance(cell, list):
        parts = cell
    elif isinstance(cell, str) and (
        "similar" in roles or (column in layout.listed and "numbered" not in roles)
    ):
        parts = (_SEPARATOR if _SEPARATOR.search(cell) else _WEAK_SEPARATOR).split(cell)
    elif isinstance(cell, str) and not (
        layout.similar or "phrasing" in roles or table.sheet.is_json
    ):
        parts = _SEPARATOR.split(cell)
    return filter(None, (single_text(part, "a question") for part in parts))


class _Entries:
    """Merges rows into entries, in order of first appearance."""

    def __init__(self) -> None:
        self.all: list[FaqRow] = []
        self.last: FaqRow | None = None
        self._by_id: dict[str, FaqRow] = {}
        self._by_answer: dict[str, FaqRow] = {}

    def add(self, entry_id: str, questions: list[str], answer: str, *, may_continue: bool) -> None:
        if entry_id:
            entry = self._by_id.get(entry_id)
        elif answer:
            entry = self._by_answer.get(answer)
        else:
            entry = self.last if may_continue else None
        if entry is None:
            if not answer or not questions:
                missing = "question" if answer else "answer"
                raise ValueError(f"the {missing} is empty. Fill it in or delete the row")
            entry = FaqRow(entry_id or None, [], answer)
            self.all.append(entry)
        elif answer and answer != entry.answer:
            raise ValueError(
                f"the id {entry_id!r} already has a different answer. Give each answer its own id"
            )
        entry.questions.extend(questions)
        self.last = self._by_id[entry_id] = self._by_answer[entry.answer] = entry


class _Blanks:
    """Rows whose only claim to the answer above is that the whole table is grouped that way."""

    def __init__(self) -> None:
        self.rows: list[int] = []
        self.has_merged_answers = False
        self._answers = 0
        self._groups: set[int] = set()

    def count_answer(self) -> None:
        self._answers += 1

    def add(self, number: int) -> None:
        self.rows.append(number)
        self._groups.add(self._answers)

    def are_meant(self) -> bool:
        # A workbook that merges some answers would have merged these too.
        return not self.has_merged_answers and len(self._groups) >= max(2, self._answers * 2 / 3)


def read_faq(
    source: Path | IO[bytes],
    columns: Columns = Columns(),  # noqa: B008 (frozen)
    *,
    name: str | None = None,
    max_bytes: int | None = None,
) -> list[FaqRow]:
    """The entries of an FAQ. `name` is an upload's file name; `max_bytes` caps it, unpacked."""
    entries = _Entries()
    blanks = _Blanks()
    answer_above, standard_above = "", [""]
    with open_sheet(source, name, max_bytes) as sheet:
        table = Table(sheet, columns)
        table.require_rows()
        layout = find_layout(table)
        main = [] if layout.question is None else [layout.question]
        needed = max([layout.answer, *main]) + 1
        for number, cells in table:
            table.check_row(number, cells, needed, open_ended=layout.open_ended)
            others = layout.similar[: bisect_left(layout.similar, len(cells))]
            others += range(table.width, len(cells))
            try:
                standard = [text for c in main for text in _phrasings(table, layout, cells, c)]
                similar = [text for c in others for text in _phrasings(table, layout, cells, c)]
                answer = single_text(cells[layout.answer], "the answer")
                has_id = layout.id is not None and layout.id < len(cells)
                entry_id = single_text(cells[layout.id or 0], "the id") if has_id else ""
                if answer:
                    blanks.count_answer()
                elif isinstance(cells[layout.answer], MergedDown):
                    answer, blanks.has_merged_answers = answer_above, True
                asks_anew = standard[:1] not in ([], standard_above[:1]) if main else bool(similar)
                # Where similar questions have their own column, a new standard question
                # starts an entry, and needs its own answer.
                starts_entry = bool(main and layout.similar) and asks_anew
                may_continue = not (starts_entry or sheet.is_json)
                under_id = entries.last is not None and entries.last.id is not None
                entries.add(entry_id, standard + similar, answer, may_continue=may_continue)
            except ValueError as error:
                raise sheet.error(number, str(error)) from None
            if asks_anew and not (answer or entry_id or under_id):
                blanks.add(number)
            answer_above, standard_above = answer or answer_above, standard or standard_above
    if blanks.rows and not blanks.are_meant():
        raise sheet.error(
            blanks.rows[0],
            "the answer is empty. Fill it in or delete the row; if it shares the answer above, "
            "repeat that answer, or merge the two cells in an .xlsx file",
        )
    if blanks.rows:
        logger.warning(
            "%s: %d rows with no answer, from %s %d on, take the answer above them.",
            *(sheet.name, len(blanks.rows), sheet.unit, blanks.rows[0]),
        )
    return [row._replace(questions=list(dict.fromkeys(row.questions))) for row in entries.all]


def is_faq(path: Path, columns: Columns = Columns()) -> bool:  # noqa: B008 (frozen)
    """Whether a training file holds questions and answers, rather than labelled pairs."""
    if columns.question or columns.answer:
        return True
    if columns.text1 or columns.text2 or columns.label:
        return False
    with open_sheet(path) as sheet:
        table = Table(sheet, columns)
        if table.header is not None:
            labels = table.having("label", "score")
            if any(table.holds_numbers(column) for column in labels):
                return False
            if table.having("text1") and table.having("text2"):
                return bool(table.having("answer")) and not labels
            asks = table.having("question", "phrasing", "similar", "asks")
            return bool(
                table.having("answer", "replies") or (asks and table.having("intent", "label"))
            )
        filled = table.filled_columns()
        if len(filled) != 2:
            return False
        rows = [[as_text(cells[c]) for c in filled] for _, cells in table if len(cells) > filled[1]]
    questions, answers = map(list, zip(*rows, strict=True))
    if all(as_label(answer) in (0, 1) for answer in answers):
        return False
    # In unlabelled pairs, the two sides repeat about equally.
    return repeats(answers) >= max(0.1, 3 * repeats(questions))


def write_faq(entries: Iterable[FaqRow], path: Path) -> None:
    """Saves an FAQ, in the format of the path's extension, so that `read_faq` gives it back."""
    as_objects = format_suffix(path.name) in JSON_SUFFIXES
    with open_writer(path, ["id", "questions" if as_objects else "phrasing", "answer"]) as write:
        for entry in entries:
            cells = [list(entry.questions)] if as_objects else entry.questions
            write([[entry.id, cell, entry.answer] for cell in cells])
