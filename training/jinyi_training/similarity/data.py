"""Labelled pairs in normal form, from pair files and FAQs, split for training."""

import random
from collections.abc import Sequence
from pathlib import Path

from jinyi.errors import TableError
from jinyi.evaluation.labelled import normalized_pairs
from jinyi.tables import Pair, is_faq, read_faq
from jinyi.text.normalize import normalize
from jinyi_training.options import TrainOptions
from jinyi_training.similarity.faq_pairs import pairs_from_faq

_DEV_SHARE = 0.1
_LARGEST_DEV = 5000
_FEWEST_PAIRS = 10

Entries = list[list[str]]


def read_examples(files: Sequence[Path], options: TrainOptions) -> list[Pair]:
    return [pair for path in files for pair in _split(path, options, hold_out=False)[0]]


def read_splits(options: TrainOptions) -> tuple[list[Pair], list[Pair]]:
    train: list[Pair] = []
    dev = read_examples(options.dev, options)
    for path in options.files:
        kept, held = _split(path, options, hold_out=not options.dev)
        train += kept
        dev += held
    names = ", ".join(map(str, options.files))
    _require_both_classes(train, names)
    if len(train) < _FEWEST_PAIRS:
        raise TableError(f"{names}: {len(train)} pairs are too few; give at least {_FEWEST_PAIRS}")
    if not options.dev and len({pair.label >= 0.5 for pair in dev}) < 2:
        raise TableError(f"{names}: too few pairs of each label to hold some out; give --dev")
    _require_both_classes(dev, ", ".join(map(str, options.dev)))
    return train, dev


def _require_both_classes(pairs: Sequence[Pair], names: str) -> None:
    classes = {int(pair.label >= 0.5) for pair in pairs}
    if len(classes) < 2:
        found = f"every label is {classes.pop()}" if classes else "no pairs can be made"
        raise TableError(f"{names}: {found}; training needs similar (1) and different (0) pairs")


def _split(path: Path, options: TrainOptions, hold_out: bool) -> tuple[list[Pair], list[Pair]]:
    rng = random.Random(options.seed)
    if is_faq(path, options.columns):
        entries = [
            list(dict.fromkeys(filter(None, map(normalize, entry.questions))))
            for entry in read_faq(path, options.columns)
        ]
        if all(len(texts) < 2 for texts in entries):
            raise TableError(
                f"{path}: every entry has one phrasing; add similar questions to learn from"
            )
        return _split_faq(entries, options.faq_pairs, rng, hold_out)
    pairs = normalized_pairs(path, options.columns, options.label_range)
    if not hold_out:
        return pairs, []
    # A pair that is repeated, in either order, falls on one side only.
    held: set[frozenset[str]] = set()
    for similar in (False, True):
        keys = list(dict.fromkeys(frozenset(p[:2]) for p in pairs if (p.label >= 0.5) == similar))
        count = min(max(1, round(len(keys) * _DEV_SHARE)), len(keys) // 2, _LARGEST_DEV // 2)
        held.update(rng.sample(keys, count))
    return (
        [pair for pair in pairs if frozenset(pair[:2]) not in held],
        [pair for pair in pairs if frozenset(pair[:2]) in held],
    )


def _split_faq(
    entries: Entries, each: int, rng: random.Random, hold_out: bool
) -> tuple[list[Pair], list[Pair]]:
    """Phrasings are held out, not pairs, so that dev measures messages never seen before."""
    pairs = pairs_from_faq(entries, each, rng)
    spare = [text for texts in entries for text in rng.sample(texts, len(texts))[1:]]
    count = min(
        len(spare), max(1, round(sum(map(len, entries)) * _DEV_SHARE)), _LARGEST_DEV // each
    )
    held = set(rng.sample(spare, count)) if hold_out else set()
    return (
        [pair for pair in pairs if held.isdisjoint(pair[:2])],
        [pair for pair in pairs if not held.isdisjoint(pair[:2])],
    )
