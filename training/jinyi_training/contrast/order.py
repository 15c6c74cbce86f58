"""Changes of word order: those that reverse a relation and those that do not."""

import re
from itertools import pairwise
from random import Random

from . import lexicon
from .corpus import Corpus
from .words import Change, distinct, listed_words

_DIRECTED = re.compile(
    "到|至|飞|飞往|去|开往|转|转到|转入|转成|换|换成|改成|改为|兑换|导入|寄到|比|还|给"
)
_SYMMETRIC = re.compile("和|与|跟|或|或者|还是|离|距离|、")
# Distance and compatibility are the same both ways, whatever word joins the two.
_EITHER_WAY = re.compile("多远|公里|距离|哪个|区别|互|多长时间|多久|小时")
_VERBS = (
    "开通|关闭|取消|修改|注销|绑定|解绑|删除|设置|申请|查询|查看|下载|安装|使用|提高|恢复|激活|办理"
)
_THING = r"((?:(?![怎么如何我你不没能可想要的了吗呢啊为才后就是在和请问用把给])\w){2,7})"
_TIME = "今天|明天|昨天|现在|这个月|上个月|下个月|今年|最近|刚才"
_MOVES = {
    rf"^(怎么|如何|怎样|在哪里|在哪)({_VERBS}){_THING}\??$": (r"\3\1\2",),
    rf"^{_THING}(怎么|如何|怎样|在哪里|在哪)({_VERBS})\??$": (r"\2\3\1",),
    rf"^(可以|能)({_VERBS}){_THING}吗\??$": (r"\3\1\2吗",),
    rf"^{_THING}(可以|能)({_VERBS})吗\??$": (r"\2\3\1吗",),
    rf"^(我想|我要)({_VERBS}){_THING}$": (r"\3\1\2", r"\1把\3\2"),
    r"^(为什么|为啥)(\w{2,8}?)(?<![还都也就却直是])((?:不能|无法|没有)\w+)\??$": (
        r"\2\1\3",
        r"\2\3,\1",
    ),
    r"^(\w{2,8})(?<![是问道])(为什么|为啥)(\w{3,})\??$": (r"\2\1\3",),
    rf"^我({_TIME})(?!的)(\w.+)$": (r"\1我\2",),
    rf"^({_TIME})我(?![的们])(\w.+)$": (r"我\1\2",),
    r"^(\w{4,}?),?(怎么办|怎么回事)\??$": (r"\2,\1",),
    rf"^什么是{_THING}\??$": (r"\1是什么",),
    r"^(怎么|如何)(从\w{2,6}?)((?:转|到|导|去)\w+)\??$": (r"\2\1\3",),
}
_COMPILED = {rule: re.compile(rule) for rule in _MOVES}


def _joined(text: str, link: re.Pattern[str]) -> list[tuple[str, str, str]]:
    """Two siblings with nothing but the link between them."""
    found = [word for word in listed_words(text) if word in lexicon.siblings()]
    spans = []
    for a, b in pairwise(found):
        between = text[text.index(a) + len(a) : text.index(b)]
        if b in lexicon.siblings()[a] and link.fullmatch(between):
            spans.append((a, between, b))
    return spans


def _exchange(text: str, link: re.Pattern[str]) -> str | None:
    for a, between, b in _joined(text, link):
        return text.replace(a + between + b, b + between + a)
    return None


def reverse(text: str) -> str | None:
    return None if _EITHER_WAY.search(text) else _exchange(text, _DIRECTED)


def _links(text: str) -> list[str]:
    return [between for _, between, _ in _joined(text, _DIRECTED)]


def _moves(text: str) -> list[str]:
    rules = [rule for rule, pattern in _COMPILED.items() if pattern.match(text)]
    return rules + [between for _, between, _ in _joined(text, _SYMMETRIC)]


def _move(text: str, rule: str, rng: Random) -> str | None:
    if rule in _MOVES:
        return _COMPILED[rule].sub(rng.choice(_MOVES[rule]), text)
    return _exchange(text, _SYMMETRIC)


def any_move(text: str, rng: Random) -> str | None:
    rules = _moves(text)
    return _move(text, rng.choice(rules), rng) if rules else None


def _framed(name: str, exchange: bool, corpus: Corpus, rng: Random) -> Change | None:
    frame = rng.choice(lexicon.frames(name))
    kind = rng.choice(frame.classes)
    members = corpus.nouns if kind == "noun" else lexicon.classes()[kind]
    if len(members) < 2:
        return None
    a, b = rng.sample(members, 2)
    if kind == "noun" and not distinct(a, b):
        return None
    first, second = rng.sample(frame.wordings, 2)
    if exchange and rng.random() < 0.5:
        second = first
    after = second.format(a=b, b=a) if exchange else second.format(a=a, b=b)
    return Change(first.format(a=a, b=b), after)


def direction(corpus: Corpus, rng: Random) -> Change | None:
    if rng.random() < 0.8:
        return _framed("frames", True, corpus, rng)
    text = corpus.draw(_links, rng)[1]
    after = reverse(text)
    return Change(text, after) if after else None


def reorder(corpus: Corpus, rng: Random) -> Change | None:
    roll = rng.random()
    if roll < 0.4:
        return _framed("frames", False, corpus, rng)
    if roll < 0.62:
        return _framed("symmetric_frames", True, corpus, rng)
    rule, text = corpus.draw(_moves, rng)
    after = _move(text, rule, rng)
    return Change(text, after) if after else None
