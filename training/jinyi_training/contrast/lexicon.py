"""The word lists, parsed once."""

from collections import defaultdict
from functools import cache
from importlib.resources import files
from typing import NamedTuple

Table = dict[str, tuple[str, ...]]


class Frame(NamedTuple):
    """Wordings of one question about two things, and the classes those come from."""

    classes: tuple[str, ...]
    wordings: tuple[str, ...]


@cache
def lines(name: str) -> tuple[str, ...]:
    text = (files(__package__) / "data" / f"{name}.txt").read_text(encoding="utf-8")
    return tuple(line for line in text.splitlines() if line and not line.startswith("#"))


def _table(links: list[tuple[str, str]]) -> Table:
    table: dict[str, list[str]] = defaultdict(list)
    for word, other in dict.fromkeys(links):
        if word != other:
            table[word].append(other)
    return {word: tuple(others) for word, others in table.items()}


def _opposites(name: str) -> Table:
    links = []
    for line in lines(name):
        left, right = (side.split() for side in line.split("|"))
        links += [link for a in left for b in right for link in ((a, b), (b, a))]
    return _table(links)


@cache
def actions() -> Table:
    return _opposites("opposite_actions")


@cache
def opposites() -> Table:
    return _opposites("opposite_qualities") | actions()


@cache
def synonyms() -> Table:
    sets = [line.split() for line in lines("synonyms")]
    return _table([(a, b.lstrip("~")) for s in sets for a in s if a[0] != "~" for b in s])


@cache
def classes() -> Table:
    rows = (line.split(": ") for line in lines("entities"))
    return {name: tuple(members.split()) for name, members in rows}


@cache
def siblings() -> Table:
    return _table([(a, b) for members in classes().values() for a in members for b in members])


@cache
def typos() -> Table:
    return {right: tuple(wrong) for right, *wrong in map(str.split, lines("typos"))}


@cache
def frames(name: str) -> tuple[Frame, ...]:
    rows = (line.split(": ") for line in lines(name))
    return tuple(Frame(tuple(left.split()), tuple(right.split("|"))) for left, right in rows)


@cache
def known_words() -> frozenset[str]:
    return frozenset([*opposites(), *synonyms(), *siblings(), *typos()])
