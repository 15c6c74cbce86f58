"""The input sentences, indexed so that edits can be balanced over words."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from random import Random

from . import lexicon
from .words import listed_words, nouns

_MAX_SENTENCES = 150_000
_MAX_PARAPHRASES = 40_000
_MAX_LENGTH = 40
_MIN_OVERLAP = 0.5
_NOUN_SENTENCES = 10_000
# Past this many sentences a word is drawn no more often, so 花呗 cannot crowd out the rest.
_FREQUENCY_CAP = 50


class Index:
    """Sentences grouped by key, drawn with a nearly flat distribution over the keys."""

    def __init__(self, texts: Iterable[str], keys: Callable[[str], Iterable[str]]) -> None:
        self._texts: dict[str, list[str]] = defaultdict(list)
        for text in texts:
            for key in keys(text):
                self._texts[key].append(text)
        self._keys = list(self._texts)
        sizes = (min(len(group), _FREQUENCY_CAP) for group in self._texts.values())
        self._weights = list(accumulate(size**0.5 for size in sizes))

    def draw(self, rng: Random) -> tuple[str, str]:
        """A key and a sentence that has it, or two empty strings if there are none."""
        if not self._keys:
            return "", ""
        key = rng.choices(self._keys, cum_weights=self._weights)[0]
        return key, rng.choice(self._texts[key])


def _usable(text: str) -> bool:
    # Asterisks are masked numbers: a value put beside them may or may not be the hidden one.
    return 3 <= len(text) <= _MAX_LENGTH and "*" not in text and not text.isspace()


def _close(a: str, b: str) -> bool:
    # Public sets call many loosely related pairs equal; the close ones are rarely wrong.
    return a != b and len(set(a) & set(b)) >= _MIN_OVERLAP * len(set(a) | set(b))


class Corpus:
    def __init__(
        self, sentences: Sequence[str], paraphrases: Sequence[tuple[str, str]], rng: Random
    ) -> None:
        pairs = [(a, b) for a, b in paraphrases if _usable(a) and _usable(b) and _close(a, b)]
        pairs = rng.sample(pairs, min(len(pairs), _MAX_PARAPHRASES))
        self.partner = {b: a for a, b in pairs} | dict(pairs)
        texts = [text for text in dict.fromkeys(sentences) if _usable(text)]
        self.sentences = rng.sample(texts, min(len(texts), _MAX_SENTENCES)) or list(self.partner)
        self.paraphrased = [a for a, _ in pairs]
        self.nouns = sorted({n for text in self.sentences[:_NOUN_SENTENCES] for n in nouns(text)})
        self.opposite = self._by_word(lexicon.opposites())
        self.entity = self._by_word(lexicon.siblings())
        self.synonym = self._by_word(lexicon.synonyms())
        self.shared_opposite = self._by_shared_word(lexicon.opposites())
        self.shared_entity = self._by_shared_word(lexicon.siblings())
        self._matches: dict[Callable[[str], Iterable[str]], Index] = {}

    def _by_word(self, table: lexicon.Table) -> Index:
        return Index(self.sentences, lambda text: (w for w in listed_words(text) if w in table))

    def _by_shared_word(self, table: lexicon.Table) -> Index:
        def shared(text: str) -> list[str]:
            theirs = listed_words(self.partner[text])
            return [w for w in listed_words(text) if w in table and w in theirs]

        return Index(self.paraphrased, shared)

    def draw(self, keys: Callable[[str], Iterable[str]], rng: Random) -> tuple[str, str]:
        """Like `Index.draw`, for an index that is built when first asked for."""
        if keys not in self._matches:
            self._matches[keys] = Index(self.sentences, keys)
        return self._matches[keys].draw(rng)
