"""Politeness and slips of the keyboard, and pairs that share nothing else."""

import re
from random import Random

from . import lexicon
from .corpus import Corpus
from .words import Change, listed_words

_OPENINGS = (
    "你好,", "您好,", "你好 ", "亲,", "在吗,", "客服你好,", "请问", "请问一下,", "你好,请问",
    "麻烦问下,", "我想问一下,", "想咨询一下,", "打扰一下,", "不好意思,", "那个,", "嗯,", "问下",
    "hi,", "哈喽,", "早上好,", "对了,", "就是", "您好,我想咨询一下", "麻烦帮我看看,",
)  # fmt: skip
_CLOSINGS = (
    ",谢谢", ",谢谢了", ",麻烦了", ",多谢", ",辛苦了", " 谢谢", ",感谢", ",拜托了", ",谢谢亲",
    ",麻烦解答一下", ",在线等", "~",
)  # fmt: skip
_MARKS = "?!。,. ~"
_FUNCTION_CHARS = frozenset("怎么什为的了吗呢啊我你是有可以能不没如何在哪" + _MARKS)


def _wrapper(rng: Random) -> tuple[str, str]:
    roll = rng.random()
    return rng.choice(_OPENINGS) if roll < 0.75 else "", rng.choice(_CLOSINGS) if roll > 0.5 else ""


def _wrap(text: str, opening: str, closing: str) -> str:
    if text.startswith(("请", "你好", "您好")):
        opening = ""
    return opening + (text.rstrip(_MARKS) + closing if closing else text)


def polite(text: str, rng: Random) -> str:
    bare = text.rstrip(_MARKS)
    if rng.random() < 0.2 and bare and bare[-1] not in "吗呢啊呀吧嘛哦啦":
        return bare + rng.choice("啊呀呢" if re.search("怎|什么|哪|多少|如何", bare) else "啊呀哦")
    return _wrap(text, *_wrapper(rng))


def mistype(text: str, rng: Random) -> str | None:
    found = [word for word in listed_words(text) if word in lexicon.typos()]
    if found and rng.random() < 0.8:
        word = rng.choice(found)
        return text.replace(word, rng.choice(lexicon.typos()[word]))
    if len(text) < 2 or rng.random() < 0.4:
        return text.rstrip(_MARKS) + rng.choice(("", "??", "。", "!", "...", "?"))
    at = rng.randrange(1, len(text))
    # A mark inside a number would change its value.
    if re.search("[0-9a-z.一二两三四五六七八九十百千万]", text[at - 1 : at + 1]):
        return None
    return text[:at] + rng.choice("  ,.") + text[at:]


def courtesy(corpus: Corpus, rng: Random) -> Change:
    text = rng.choice(corpus.sentences)
    return Change(polite(text, rng) if rng.random() < 0.25 else text, polite(text, rng))


def _misspellable(text: str) -> list[str]:
    return [word for word in listed_words(text) if word in lexicon.typos()]


def typo(corpus: Corpus, rng: Random) -> Change | None:
    text = corpus.draw(_misspellable, rng)[1] or rng.choice(corpus.sentences)
    after = mistype(text, rng)
    return Change(text, after) if after else None


def unrelated(corpus: Corpus, rng: Random) -> Change | None:
    a, b = rng.choice(corpus.sentences), rng.choice(corpus.sentences)
    roll = rng.random()
    if roll < 0.35:
        a = rng.choice(lexicon.lines("small_talk"))
    elif roll < 0.5 and corpus.nouns:
        a, b = rng.choice(corpus.nouns), rng.choice(corpus.nouns)
        if b in lexicon.synonyms().get(a, ()):
            return None
    # In a narrow corpus two random sentences with a word in common may well be one question.
    if (set(a) & set(b)) - _FUNCTION_CHARS or corpus.partner.get(a) == b:
        return None
    if roll < 0.1:
        return Change(a, f"{a},{b}") if len(b) >= 8 else None
    if roll > 0.6:
        wrapper = _wrapper(rng)
        return Change(_wrap(a, *wrapper), _wrap(b, *wrapper))
    return Change(a, b)
