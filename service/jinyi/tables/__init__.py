"""The one reader and writer of users' files. docs/files.md lists what it accepts."""

from jinyi.tables.faq import FaqRow, is_faq, read_faq, write_faq
from jinyi.tables.names import Columns
from jinyi.tables.pairs import Pair, read_pairs
from jinyi.tables.reading import Row, read_lines, read_rows
from jinyi.tables.scoring import Scored, Summary, score_file

__all__ = [
    "Columns",
    "FaqRow",
    "Pair",
    "Row",
    "Scored",
    "Summary",
    "is_faq",
    "read_faq",
    "read_lines",
    "read_pairs",
    "read_rows",
    "score_file",
    "write_faq",
]
