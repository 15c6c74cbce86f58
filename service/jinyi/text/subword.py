"""The input of the knowledge-enhanced BERT: subword tokens, and each text's mean word vector."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from jinyi.bundle import LEXICON, TOKENIZER
from jinyi.lexicon import Lexicon
from jinyi.text.encoding import Encoded, TextPair
from jinyi.text.packing import overlap, pack
from jinyi.text.segment import Segmenter
from jinyi.text.tokens import Tokens

# Words past this many characters for each token of the window are left out of the mean.
_CHARACTERS_A_TOKEN = 4


class SubwordEncoder:
    def __init__(self, folder: Path, window: int) -> None:
        self.segmenter = Segmenter.of(folder)
        self.lexicon = Lexicon(folder / LEXICON) if (folder / LEXICON).exists() else None
        self._tokens = Tokens(folder / TOKENIZER, window)
        self._reach = window * _CHARACTERS_A_TOKEN
        self._single, _ = self._tokens.template(1)
        self._pair, (first, second) = self._tokens.template(2)
        self._part_types = np.array([first, first, first, second, second])

    def encode(self, pairs: Sequence[TextPair]) -> Encoded:
        # Each distinct text is prepared once, so a query costs nothing more for each candidate.
        places = {text: n for n, text in enumerate(dict.fromkeys(chain.from_iterable(pairs)))}
        tokens = {text: self._tokens.ids(text) for text in places}
        unknown = self._tokens.unknown
        before, between, after = self._pair
        parts: list[list[int]] = []
        truncated = []
        for pair in pairs:
            (first, cut_first), (second, cut_second) = tokens[pair[0]], tokens[pair[1]]
            if unknown in first and unknown in second:
                first, second = self._tokens.told_apart(pair)
            parts += (before, first, between, second, after)
            truncated.append(cut_first or cut_second)

        sizes = np.fromiter(map(len, parts), np.int64)
        ids = np.fromiter(chain.from_iterable(parts), np.int64)
        pair_of, part_of = np.divmod(np.arange(len(parts)).repeat(sizes), 5)
        feed = pack(ids, sizes.reshape(-1, 5).sum(axis=1))
        feed["types"] = self._part_types[part_of]
        feed["overlap"] = overlap(ids, np.where(part_of & 1, 2 * pair_of + part_of // 2, -1))
        unreadable = {text for text, (ids_, _) in tokens.items() if not self._tokens.readable(ids_)}
        encoded = Encoded(feed, truncated, unreadable)

        if self.lexicon is not None:
            words = [self.segmenter.words(text[: self._reach]) for text in places]
            means, encoded.unknown_words = self.lexicon.means(words)
            encoded.words = sum(map(len, words))
            feed["words1"] = means[[places[first] for first, _ in pairs]]
            feed["words2"] = means[[places[second] for _, second in pairs]]
        return encoded

    def encode_single(self, texts: Sequence[str]) -> Encoded:
        """Each text alone, for its sentence embedding."""
        tokens = [self._tokens.ids(text) for text in texts]
        before, after = self._single
        sequences = [before + ids + after for ids, _ in tokens]
        ids = np.fromiter(chain.from_iterable(sequences), np.int64)
        feed = pack(ids, np.fromiter(map(len, sequences), np.int64))
        feed["types"] = np.full_like(ids, self._part_types[0])
        return Encoded(feed, [cut for _, cut in tokens], set())
