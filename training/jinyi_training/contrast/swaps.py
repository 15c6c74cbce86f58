"""Replacing one word by its opposite, a sibling or a synonym."""

import re
from random import Random

from . import lexicon
from .corpus import Corpus
from .words import YES_NO, Change, distinct, listed_words, nouns, replace

_ACTION_FRAMES = (
    "怎么{}", "如何{}", "我想{}", "我要{}", "{}失败怎么办", "为什么不能{}", "{}不了",
    "在哪里{}", "{}要多久", "什么时候可以{}", "{}需要什么条件", "{}有什么影响", "可以帮我{}吗",
    "{}的流程是什么", "{}要收费吗", "{}以后怎么办", "{}要注意什么",
)  # fmt: skip
_SWITCH = re.compile("开关|切换")
# A question about a word or a title is a different question with its synonym.
_ABOUT_WORDING = re.compile("义词|意思|拼音|造句|成语|怎么[写读说]|答案|歌词|作文|《")


def opposite_of(text: str, word: str, rng: Random) -> Change | None:
    others = lexicon.opposites().get(word)
    if not others or any(other in text for other in others) or _SWITCH.search(text):
        return None
    if word not in lexicon.actions() and word not in "买卖" and YES_NO.search(text):
        return None
    return replace(text, word, rng.choice(others))


def sibling_of(text: str, word: str, rng: Random) -> Change | None:
    if not word:
        return None
    other = rng.choice(lexicon.siblings()[word])
    return None if other in text else replace(text, word, other)


def opposite(corpus: Corpus, rng: Random) -> Change | None:
    if rng.random() < 0.2:
        # Frames reach the trades that the corpus never mentions.
        word = rng.choice(list(lexicon.actions()))
        return opposite_of(rng.choice(_ACTION_FRAMES).format(word), word, rng)
    word, text = corpus.opposite.draw(rng)
    return opposite_of(text, word, rng)


def shared_opposite(corpus: Corpus, rng: Random) -> Change | None:
    word, text = corpus.shared_opposite.draw(rng)
    return opposite_of(text, word, rng)


def _any_noun(corpus: Corpus, rng: Random) -> Change | None:
    """Unlisted nouns, so that the model learns the rule and not the list."""
    text = rng.choice(corpus.sentences)
    found = nouns(text)
    # Among many nouns, one is often incidental to the question.
    if not 1 <= len(found) <= 2 or not corpus.nouns or len(text) > 18:
        return None
    old, new = rng.choice(found), rng.choice(corpus.nouns)
    if text.count(old) > 1 or new in text or not distinct(old, new):
        return None
    return replace(text, old, new)


def entity(corpus: Corpus, rng: Random) -> Change | None:
    if rng.random() < 0.15:
        return _any_noun(corpus, rng)
    word, text = corpus.entity.draw(rng)
    change = sibling_of(text, word, rng)
    if change and rng.random() < 0.3:
        # A second swap pairs two members that may both be absent from the corpus.
        return sibling_of(change.after, change.new, rng)
    return change


def shared_entity(corpus: Corpus, rng: Random) -> Change | None:
    word, text = corpus.shared_entity.draw(rng)
    return sibling_of(text, word, rng)


def synonym_of(text: str, word: str, rng: Random) -> str | None:
    if not word or (word not in ("什么", "啥") and _ABOUT_WORDING.search(text)):
        return None
    other = rng.choice(lexicon.synonyms()[word])
    # 可不可以 and 喜不喜欢 break if only their second half is replaced.
    if other in text or re.search(f"{word[0]}[不没]{word}", text):
        return None
    if word in ("如何", "怎样") and re.search(rf"{word}(\W|$|[的了呢啊])", text):
        return None
    return text.replace(word, other, 1)


def any_synonym(text: str, rng: Random) -> str | None:
    found = [word for word in listed_words(text) if word in lexicon.synonyms()]
    return synonym_of(text, rng.choice(found), rng) if found else None


def synonym(corpus: Corpus, rng: Random) -> Change | None:
    word, text = corpus.synonym.draw(rng)
    after = synonym_of(text, word, rng)
    return Change(text, after) if after else None
