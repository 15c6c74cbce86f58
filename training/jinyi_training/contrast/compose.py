"""Stacking edits, so that neither the size nor the look of a difference gives the label away."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

from . import negation, order, quantities, surface, swaps
from .corpus import Corpus
from .words import Change

Maker = Callable[[Corpus, Random], Change | None]
Edit = Callable[[str, Random], str | None]


class Kind(NamedTuple):
    name: str
    label: float
    share: float
    make: Maker
    # For label 0: the same edit, on a sentence that has a paraphrase.
    on_paraphrase: Maker | None = None
    # For label 1: the same edit, on any given sentence.
    edit: Edit | None = None


KINDS = (
    Kind("negation", 0.0, 0.10, negation.negation, negation.shared_negation),
    Kind("opposite", 0.0, 0.10, swaps.opposite, swaps.shared_opposite),
    Kind("number", 0.0, 0.08, quantities.number, quantities.shared_number),
    Kind("entity", 0.0, 0.11, swaps.entity, swaps.shared_entity),
    Kind("direction", 0.0, 0.08, order.direction),
    Kind("unrelated", 0.0, 0.03, surface.unrelated),
    Kind("courtesy", 1.0, 0.07, surface.courtesy, edit=surface.polite),
    Kind("numerals", 1.0, 0.06, quantities.numerals, edit=quantities.change_script),
    Kind("typo", 1.0, 0.06, surface.typo, edit=surface.mistype),
    Kind("reorder", 1.0, 0.11, order.reorder, edit=order.any_move),
    Kind("neutral-negative", 1.0, 0.08, negation.neutral_negative, edit=negation.any_neutral),
    Kind("synonym", 1.0, 0.12, swaps.synonym, edit=swaps.any_synonym),
)
_HARMLESS = [kind.edit for kind in KINDS if kind.edit]
_MEANINGFUL = [kind for kind in KINDS if kind.on_paraphrase]


def _harmless(text: str, rng: Random) -> str:
    for edit in rng.sample(_HARMLESS, len(_HARMLESS)):
        after = edit(text, rng)
        if after and after != text:
            return after
    return text


def _across_paraphrase(kind: Kind, corpus: Corpus, rng: Random) -> tuple[str, str, str] | None:
    """An edited sentence, its paraphrase, and that paraphrase with the same edit."""
    change = kind.on_paraphrase(corpus, rng) if kind.on_paraphrase else None
    if not change or not change.old:
        return None
    partner = corpus.partner[change.before]
    if partner.count(change.old) != 1 or (change.new in partner and change.new not in change.old):
        return None
    return change.after, partner, partner.replace(change.old, change.new)


def _negative(kind: Kind, corpus: Corpus, rng: Random) -> tuple[str, str] | None:
    roll = rng.random()
    if roll < 0.16 and (found := _across_paraphrase(kind, corpus, rng)):
        return found[0], found[1]
    change = kind.make(corpus, rng)
    if not change or change.before == change.after:
        return None
    if roll >= 0.42:
        return change.before, change.after
    a, b = rng.sample((change.before, change.after), 2)
    return a, _harmless(b, rng)


def _positive(kind: Kind, corpus: Corpus, rng: Random) -> tuple[str, str] | None:
    roll = rng.random()
    # Edited sentences can read oddly; they must turn up under label 1 too, or oddness is a cue.
    if roll < 0.16 and kind.edit:
        other = rng.choice(_MEANINGFUL)
        if kind.name == "synonym" and (found := _across_paraphrase(other, corpus, rng)):
            return found[0], found[2]
        edited = other.make(corpus, rng)
        if edited and (after := kind.edit(edited.after, rng)):
            return edited.after, after
    change = kind.make(corpus, rng)
    if not change or change.before == change.after:
        return None
    if roll < 0.8:
        return change.before, change.after
    a, b = rng.sample((change.before, change.after), 2)
    return a, _harmless(b, rng)


def make_pair(kind: Kind, corpus: Corpus, rng: Random) -> tuple[str, str] | None:
    """One attempt at a pair of this kind; None if the drawn sentence did not suit."""
    return (_positive if kind.label else _negative)(kind, corpus, rng)
