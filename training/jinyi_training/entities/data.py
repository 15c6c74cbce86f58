"""Tagged texts, split for training."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path

from jinyi.errors import TableError
from jinyi.evaluation.tagged import Tagged, read_tagged
from jinyi.text.alignment import align
from jinyi.text.bio import OUTSIDE, Entity
from jinyi.text.normalize import normalize
from jinyi_training.options import TrainOptions

_DEV_SHARE = 0.1
_LARGEST_DEV = 2000
_LONGEST_PIECE = 400


def read_examples(files: Sequence[Path]) -> list[Tagged]:
    return [example for path in files for example in read_tagged(path)]


def read_splits(options: TrainOptions) -> tuple[list[Tagged], list[Tagged]]:
    train, dev = read_examples(options.files), read_examples(options.dev)
    _require_entities(train, options.files)
    if options.dev:
        _require_entities(dev, options.dev)
        return train, dev
    # A text that is repeated falls on one side only, and both sides get texts with entities.
    keys = [normalize(example.text) for example in train]
    marked = {key for key, example in zip(keys, train, strict=True) if example.entities}
    if len(marked) < 2:
        raise TableError(f"{_names(options.files)}: too few entities to hold some out; give --dev")
    share = min(_DEV_SHARE, _LARGEST_DEV / len(set(keys)))
    rng = random.Random(options.seed)
    plain = sorted(set(keys) - marked)
    held = {
        *rng.sample(sorted(marked), max(1, round(len(marked) * share))),
        *rng.sample(plain, round(len(plain) * share)),
    }
    return (
        [example for key, example in zip(keys, train, strict=True) if key not in held],
        [example for key, example in zip(keys, train, strict=True) if key in held],
    )


def _names(files: Sequence[Path]) -> str:
    return ", ".join(map(str, files))


def _require_entities(examples: Sequence[Tagged], files: Sequence[Path]) -> None:
    if not any(example.entities for example in examples):
        raise TableError(f"{_names(files)}: every tag is O; training needs some entities")


def pieces(example: Tagged) -> Iterator[Tagged]:
    """A long text, cut between entities, so that a batch of documents fits in memory."""
    text, entities = example
    start = 0
    while start < len(text):
        end = start + _LONGEST_PIECE
        end = next((e.end for e in entities if e.start < end < e.end), end)
        inside = [e for e in entities if start <= e.start < end]
        if normalize(text[start:end]):
            moved = [Entity(e.type, e.start - start, e.end - start) for e in inside]
            yield Tagged(text[start:end], moved)
        start = end


def normal_tags(example: Tagged) -> list[str]:
    """The tag of each character of the text's normal form."""
    owners = {place: e for e in example.entities for place in range(e.start, e.end)}
    tags, previous = [], None
    for entity in map(owners.get, align(example.text).starts):
        tags.append(f"{'I' if entity == previous else 'B'}-{entity.type}" if entity else OUTSIDE)
        previous = entity
    return tags
