"""Pairs that are made for a run, beside the ones that the user gave."""

import random
from collections.abc import Sequence
from importlib.resources import files
from itertools import combinations

from jinyi.bundle import Bundle
from jinyi.errors import InputError
from jinyi.evaluation.labelled import scores_of, texts_of
from jinyi.matcher import Matcher
from jinyi.tables import Pair
from jinyi.text.normalize import normalize
from jinyi_training.contrast import contrast_pairs
from jinyi_training.options import TrainOptions
from jinyi_training.similarity import faq_pairs
from jinyi_training.similarity.transfer import transfer_pairs

_MOST_REHEARSED = 5000


def extra_pairs(train: list[Pair], options: TrainOptions, start: Bundle | None) -> list[Pair]:
    from_faqs = [pair for pair in train if pair.kind == faq_pairs.KIND]
    others = [pair for pair in train if pair.kind != faq_pairs.KIND]
    # FAQs get half of the edits, or a large file of pairs would drown their few sentences.
    sources = [pairs for pairs in (from_faqs, others) if pairs and options.contrast]
    made: list[Pair] = []
    for seed, pairs in enumerate(sources, start=options.seed):
        made += contrasts(pairs, options.contrast // len(sources), seed)
    if start is None:
        if options.replay:
            raise InputError("--replay needs a bundle to start from")
        return made

    # What the starting model says of these is what it should go on saying.
    kept = transfer_pairs(others or from_faqs, options.replay, options.seed)
    if options.rehearse:
        kept += general_pairs(min(2 * len(train), _MOST_REHEARSED), options.seed)
    scores = scores_of(Matcher.load(start.path).model, kept).tolist()
    return made + [pair._replace(label=score) for pair, score in zip(kept, scores, strict=True)]


def contrasts(pairs: Sequence[Pair], count: int, seed: int) -> list[Pair]:
    sentences = list(dict.fromkeys(text for pair in texts_of(pairs) for text in pair))
    same = texts_of([pair for pair in pairs if pair.label > 0.5])
    return [Pair(*edit) for edit in contrast_pairs(sentences, same, count, seed)]


def general_pairs(count: int, seed: int, topics: slice = slice(None)) -> list[Pair]:
    """Unlabelled pairs of model-written everyday questions: lookalikes, and a quarter edited."""
    lines = files(__package__).joinpath("rehearsal.txt").read_text("utf-8").splitlines()
    groups = [[normalize(text) for text in line.split("|")] for line in lines[topics]]
    alike = [Pair(a, b, 0) for group in groups for a, b in combinations(group, 2)]
    edited = contrasts(alike, count // 4, seed)
    return edited + random.Random(seed).sample(alike, min(len(alike), count - len(edited)))
