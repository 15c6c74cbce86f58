"""A backbone's tokenizer, made safe for users' text and quick for Chinese."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, cycle
from pathlib import Path

import regex
from tokenizers import Regex, Tokenizer, pre_tokenizers
from tokenizers.models import Unigram, WordPiece

_HANZI = regex.compile(r"[\u4e00-\u9fa5]")
_PUNCTUATION = ",.?!:;()\"'*-/~。、《》“”"
# Common and unrelated. Rare characters would not do: a model finds them all much the same.
_STAND_INS = "猫鱼桥茶雪牛灯船花鼓米剑云鞋竹盐龙床沙琴虎纸梨井蛇伞铁梦羊笔湖锅"
# No sensible token spans more characters, so text past `window` times this is never read.
_LONGEST_TOKEN = 32


class Tokens:
    def __init__(self, path: Path, window: int) -> None:
        self._tokenizer = tokenizer = Tokenizer.from_file(str(path))
        self._window = window
        tokenizer.no_padding()
        tokenizer.no_truncation()
        # A typed "[SEP]" is five ordinary characters.
        tokenizer.encode_special_tokens = True
        vocabulary = tokenizer.get_vocab()
        self.unknown = vocabulary.get("[UNK]", vocabulary.get("<unk>", -1))
        added = tokenizer.get_added_tokens_decoder()
        self._special = {index for index, token in added.items() if token.special}
        if isinstance(tokenizer.model, Unigram) and self._special:
            # SentencePiece lists "</s>" among its pieces and would find it, so a typed one is cut.
            typed = (added[index].content for index in self._special)
            starts = "|".join(f"{regex.escape(t[0])}(?={regex.escape(t[1:])})" for t in typed)
            cut = pre_tokenizers.Split(Regex(starts), "merged_with_previous")
            steps = [step for step in (tokenizer.pre_tokenizer, cut) if step is not None]
            tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
        self._readable = {
            index for token, index in vocabulary.items() if any(map(str.isalnum, token))
        } - self._special
        hanzi = {token: index for token, index in vocabulary.items() if _HANZI.fullmatch(token)}
        self._stand_ins = [hanzi[c] for c in _STAND_INS if c in hanzi]
        # BERT makes a token of each of these whatever stands beside it, so a text of nothing else
        # can be looked up directly, ten times as fast.
        self._direct: dict[str, int] = {}
        splits_hanzi = getattr(tokenizer.normalizer, "handle_chinese_chars", False)
        if splits_hanzi and isinstance(tokenizer.model, WordPiece):
            self._direct = hanzi | {c: vocabulary[c] for c in _PUNCTUATION if c in vocabulary}

    def template(self, texts: int) -> tuple[list[list[int]], list[int]]:
        """The special tokens before, between and after one or two texts, and each text's type."""
        probe = self._tokenizer.encode("1", "1" if texts == 2 else None)
        specials: list[list[int]] = [[]]
        types: list[int] = []
        previous = 1
        for index, kind, special in zip(
            probe.ids, probe.type_ids, probe.special_tokens_mask, strict=True
        ):
            if special:
                specials[-1].append(index)
            elif previous:
                specials.append([])
                types.append(kind)
            previous = special
        return specials, types

    def spans(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """The ids of the whole text, and the characters that each covers."""
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        ids = encoding.ids
        if not self._special.isdisjoint(ids):
            # Any other model that lists a special token among its words finds it in the text.
            ids = [self.unknown if index in self._special else index for index in ids]
        return ids, encoding.offsets

    def ids(self, text: str) -> tuple[list[int], bool]:
        """The ids that fit the window, at least one, and whether the text had more."""
        read = text[: self._window * _LONGEST_TOKEN]
        try:
            ids = [self._direct[character] for character in read]
        except KeyError:
            ids = self.spans(read)[0] or [self.unknown]
        return ids[: self._window], len(ids) > self._window or len(read) < len(text)

    def readable(self, ids: Sequence[int]) -> bool:
        return not self._readable.isdisjoint(ids)

    def told_apart(self, texts: Sequence[str]) -> list[list[int]]:
        """The texts' ids, with a Chinese character of its own for each distinct unknown word.

        Otherwise 鱻怎么读 and 龘怎么读 would reach the model as the same sentence. Unknown symbols
        stay as they are: another emoji does not make another question.
        """
        spans = [self.spans(text[: self._window * _LONGEST_TOKEN]) for text in texts]
        used = set(chain.from_iterable(ids for ids, _ in spans))
        spare = cycle([index for index in self._stand_ins if index not in used] or [self.unknown])
        stand_ins: dict[str, int] = defaultdict(spare.__next__)

        def read(index: int, piece: str) -> int:
            is_word = index == self.unknown and any(map(str.isalnum, piece))
            return stand_ins[piece] if is_word else index

        return [
            [read(i, text[a:b]) for i, (a, b) in zip(ids[: self._window], offsets, strict=False)]
            or [self.unknown]
            for text, (ids, offsets) in zip(texts, spans, strict=True)
        ]
