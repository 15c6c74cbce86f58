"""Texts with their entities, from files of `text<TAB>BIO tags`."""

import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from jinyi.errors import InputError, TableError
from jinyi.tables import read_rows
from jinyi.text.bio import OUTSIDE, Entity, entities_in, may_follow
from jinyi.text.normalize import checked

_TAG = re.compile(r"O|[BI]-.+")
_HEADERS = {"tags", "labels", "tag", "label", "标签"}


class Tagged(NamedTuple):
    """The text as it was written, not its normal form."""

    text: str
    entities: list[Entity]


def read_tagged(path: Path) -> list[Tagged]:
    examples = []
    for line, (text, tags) in read_rows(path, width=2):
        if tags.strip().lower() in _HEADERS:
            continue
        try:
            examples.append(_parsed(text, tags.split()))
        except InputError as error:
            raise TableError(f"{path}, line {line}: {error.message}.") from error
    if not examples:
        raise TableError(f"{path} has no rows of a text and its tags.")
    return examples


def _parsed(text: str, tags: list[str]) -> Tagged:
    checked(text, "the text")
    for number, (previous, tag) in enumerate(pairwise([OUTSIDE, *tags]), start=1):
        if not _TAG.fullmatch(tag):
            raise InputError(f"tag {number} is {tag[:40]!r}; expected O, B-TYPE or I-TYPE")
        if not may_follow(previous, tag):
            raise InputError(f"tag {number} is {tag}, but no B-{tag[2:]} begins that entity")
    if len(tags) != len(text):
        raise InputError(
            f"the text has {len(text)} characters and {len(tags)} tags; "
            "give one tag for each character, spaces included"
        )
    return Tagged(text, entities_in(tags))
