"""What a cell means: its text, its number, its label, and how it is kept from being a formula."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import orjson

# Text files give strings; workbooks and JSON also give numbers, dates, lists and None.
Cells = list[Any]
NumberedRow = tuple[int, Cells]

_LABEL_WORDS = {
    **dict.fromkeys(["true", "yes", "y", "t", "是", "对", "對", "真", "相似", "相同", "匹配"], 1.0),
    **dict.fromkeys(["false", "no", "n", "f", "否", "错", "錯", "假", "不是", "不同"], 0.0),
    **dict.fromkeys(["不相似", "不相同", "不匹配"], 0.0),
}
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?%?")
# Counting apostrophes already there makes the escape reversible for every text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


class Unreadable(list[Any]):
    """A row that could not be parsed, kept as one cell so that it can be reported in its place."""

    def __init__(self, raw: Any, cause: str) -> None:
        super().__init__([raw])
        self.cause = cause


class MergedDown(str):
    """An empty cell of a workbook that is merged with the filled cell above it."""


def as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if cell is None:
        return ""
    if isinstance(cell, bool | list | dict):
        return orjson.dumps(cell).decode()
    return str(cell)


def single_text(cell: Any, what: str) -> str:
    """A cell's trimmed text. Raises ValueError, with `what` as its subject, if it is not one."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, list | dict):
        raise ValueError(f"{what} is a list or an object. Make it a text")
    return as_text(cell)


def count_filled(cells: Iterable[Any]) -> int:
    return sum(1 for cell in cells if as_text(cell).strip())


def as_label(cell: Any) -> float | None:
    """The number that a cell stands for, on any scale, or None if it is other text."""
    text = unicodedata.normalize("NFKC", as_text(cell)).strip().lstrip("'").casefold()
    if not _NUMBER.fullmatch(text):
        return _LABEL_WORDS.get(text)
    value = float(text.rstrip("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    return value if math.isfinite(value) else None


def escape_formula(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def quoted(cell: Any) -> str:
    """A cell as a message shows it."""
    text = as_text(cell).strip()
    return repr(text if len(text) <= 40 else text[:40] + "…")
