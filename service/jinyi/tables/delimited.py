"""Rows of comma-, tab- and semicolon-separated text, whether or not its writer quoted cells."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from jinyi.errors import TableError
from jinyi.tables.cells import NumberedRow, as_label, unescape_formula
from jinyi.tables.names import QUESTION_WORDS
from jinyi.tables.source import TextLines

_SAMPLE_ROWS = 200
_NEEDS_QUOTES = re.compile(r'["\t\n,;]')
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')


def delimited_rows(lines: TextLines, name: str, suffix: str) -> Iterator[NumberedRow]:
    """`lines` is iterated twice: for a sample, then in full."""

    def check(number: int, parsed: list[str], taken: list[str], delimiter: str, width: int) -> None:
        # Excel ends a row with CRLF, and breaks a line inside a cell with LF.
        from_excel = len(parsed) == width and lines.has_both_endings()
        if not from_excel and _may_swallow_rows(parsed, taken, delimiter, width):
            raise TableError(
                f"{name}, line {number}: a quote opens here and closes on line "
                f"{number + len(taken) - 1}, but these lines look like separate rows. If they are, "
                "delete the stray quotes; if they are one cell, save the file as .xlsx."
            )

    sample = list(islice(filter(str.strip, lines), _SAMPLE_ROWS))
    if not sample:
        return iter(())
    shapes = {delimiter: _shape(sample, delimiter) for delimiter in ",;\t"}
    split_share, _, _ = shapes["\t"]
    if hint := _EXCEL_HINT.fullmatch(sample[0]):
        return islice(_split(lines, hint[1], _shape(sample, hint[1])[2], check), 1, None)
    # Sentences hold commas but hardly ever tabs, so tabs need less evidence.
    if split_share > (0 if suffix == ".tsv" else 0.5):
        delimiter = "\t"
    else:
        delimiter = max(",;", key=lambda mark: (shapes[mark][0] > 0.5, *shapes[mark][1:]))
    return _split(lines, delimiter, shapes[delimiter][2], check)


def _shape(sample: list[str], delimiter: str) -> tuple[float, float, int]:
    """The share of rows that the delimiter splits, the share of the usual width, and that width."""
    widths = [len(cells) for _, cells in _split(sample, delimiter, 0)] or [1]
    wide = Counter(width for width in widths if width > 1)
    width, count = wide.most_common(1)[0] if wide else (1, 0)
    return wide.total() / len(widths), count / len(widths), width


def _split(
    lines: Iterable[str],
    delimiter: str,
    width: int,
    check_multiline: Callable[[int, list[str], list[str], str, int], None] | None = None,
) -> Iterator[NumberedRow]:
    source = iter(lines)
    returned: deque[str] = deque()
    blank = delimiter + " \t\u3000\xa0\n\x1a"

    def reading_on(taken: list[str]) -> Iterator[str]:
        yield taken[0]
        # No line is read ahead twice, which keeps a file full of stray quotes linear.
        for line in () if returned else source:
            taken.append(line)
            yield line

    number = 0
    while line := returned.popleft() if returned else next(source, ""):
        number += 1
        start = number
        cells = line.rstrip("\n").split(delimiter)
        if '"' in line:
            taken = [line]
            parsed = _parse_quoted(reading_on(taken), delimiter)
            if parsed is not None and _quotes_are_syntax(parsed, taken, delimiter, width):
                if check_multiline and len(taken) > 1:
                    check_multiline(start, parsed, taken, delimiter, width)
                cells, line = parsed, "".join(parsed)
                number += len(taken) - 1
            else:
                returned.extend(taken[1:])
        if "'" in line:
            cells = [unescape_formula(cell) for cell in cells]
        if line.strip(blank):
            yield start, cells


def _parse_quoted(lines: Iterator[str], delimiter: str) -> list[str] | None:
    try:
        return next(csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True))
    except csv.Error:
        return None


def _may_swallow_rows(parsed: list[str], lines: list[str], delimiter: str, width: int) -> bool:
    """Whether a row of several lines could as well be several rows with two stray quotes."""
    rows = [line.split(delimiter) for line in lines if line.strip()]
    if sum(len(cells) == width for cells in rows) <= len(rows) * 2 / 3:
        return False
    if len(parsed) != width or any("\n" in cell for cell in parsed[:-1]):
        return True
    # A long answer in the last column fits the width by chance, so it takes more: a line that
    # starts with a question, or a closing quote that could stand for inches.
    starts = (cell for cells in rows[1:] for cell in cells[: max(1, width - 1)])
    return parsed[-1][-1:].isdigit() or any(map(QUESTION_WORDS.search, starts))


def _quotes_are_syntax(parsed: list[str], lines: list[str], delimiter: str, width: int) -> bool:
    """Whether quotes that parse were put there by a program, rather than typed in a sentence."""
    if len(lines) > 1:
        # Two stray quotes must not swallow the complete rows between them. The lines of a long
        # answer hold commas too, so there a row counts as complete only if it ends in a label.
        return not all(
            len(cells) == (width or len(parsed))
            and (delimiter == "\t" or as_label(cells[-1]) is not None)
            for cells in (line.split(delimiter) for line in lines if line.strip())
        )
    if delimiter != "\t":
        return True
    plain = lines[0].rstrip("\n").split(delimiter)
    if len(plain) != len(parsed):
        return len(plain) != width
    # Programs quote either every text or the ones that need it.
    changed = [cell for cell, raw in zip(parsed, plain, strict=True) if raw.startswith('"')]
    bare = [raw for raw in plain if raw and not raw.startswith('"') and as_label(raw) is None]
    return not bare or any(_NEEDS_QUOTES.search(cell) or cell != cell.strip() for cell in changed)
