"""A user's jieba dictionary, as bundles and lexicons store it."""

from pathlib import Path

from jinyi.errors import TableError
from jinyi.tables import read_lines
from jinyi.text.normalize import normalize

_LARGEST_FREQUENCY = 10**9


def read_user_dict(path: Path | None) -> list[str]:
    """Lines of `word [frequency] [tag]`, in normal form as the texts they segment will be."""
    entries = []
    for number, line in read_lines(path) if path else ():
        entry = " ".join(normalize(line).split())
        if any(part.isdecimal() and int(part) > _LARGEST_FREQUENCY for part in entry.split()[1:2]):
            raise TableError(
                f"{path}, line {number}: a frequency is at most {_LARGEST_FREQUENCY:,}"
            )
        entries.append(entry)
    return entries
