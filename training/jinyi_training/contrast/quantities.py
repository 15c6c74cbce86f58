"""Changing the value of a number, or only the way it is written."""

import re
from decimal import Decimal
from random import Random

from .corpus import Corpus
from .words import Change, replace

_DIGITS = "零一二三四五六七八九"
_PLACES = {"千": 1000, "百": 100, "十": 10}
_UNIT_GROUPS = (
    ("天", "个月", "年", "小时", "分钟", "周"),
    ("元", "万元", "美元"),
    ("公斤", "斤", "克", "吨"),
    ("米", "厘米", "公里", "毫米"),
    ("毫升", "升"),
)
_OTHER_UNITS = {u: [v for v in group if v != u] for group in _UNIT_GROUPS for u in group}
_COUNTERS = "块期次件张岁号月日点楼层折级笔台人位个度寸倍季集章"
_UNITS = "|".join(sorted([*_OTHER_UNITS, *_COUNTERS], key=len, reverse=True))
_CHINESE = "零一二两三四五六七八九十百千万"
_NUMBER = re.compile(
    rf"(?<![\d.{_CHINESE}几])(?<!星期)(?<!礼拜)(?<!周)"
    rf"(?:(\d{{1,6}}(?:\.\d{{1,2}})?)(?![\d.])|([{_CHINESE}]{{1,8}})(?={_UNITS}))({_UNITS})?"
)
_WEEKDAY = re.compile(
    "(?<![一两每几\\d])(?:周|星期|礼拜)([一二三四五六日天])(?![次个下共般直起气])"
)
# Phrase, and the lowest and highest value that makes sense in it.
_PHRASES = (
    ("{}元", 1, 9999), ("{}块钱", 1, 999), ("{}天", 2, 90), ("{}个月", 2, 36), ("{}次", 2, 20),
    ("订单金额{}元", 10, 9999), ("分{}期", 2, 36), ("买了{}件", 2, 50), ("已经{}天了", 2, 60),
    ("等了{}小时", 2, 72), ("第{}次", 1, 12), ("第{}期", 1, 24), ("{}月份", 1, 12),
    ("本月{}号", 1, 31), ("下午{}点", 1, 6), ("{}岁", 2, 90), ("{}个人", 2, 20),
    ("{}公斤", 2, 99), ("{}公里", 2, 500), ("住{}楼", 1, 33), ("{}年", 2, 30),
)  # fmt: skip
_QUESTIONS = (
    ("{}元能分期吗", 100, 9999), ("借{}元利息多少", 100, 9999), ("分{}期手续费多少", 2, 36),
    ("逾期{}天有影响吗", 1, 90), ("满{}元包邮吗", 9, 299), ("{}岁能办吗", 2, 80),
    ("{}公斤运费多少", 1, 60), ("{}号能发货吗", 1, 31), ("我要订{}张票", 1, 12),
    ("{}个人有位置吗", 1, 20), ("第{}期账单怎么查", 1, 24), ("超过{}天还能退吗", 2, 60),
    ("{}点还营业吗", 1, 12), ("保修{}年吗", 1, 10), ("{}月的发票怎么开", 1, 12),
    ("{}寸的有货吗", 5, 85), ("买{}件有优惠吗", 2, 99), ("{}米的多少钱", 1, 50),
)  # fmt: skip


def to_chinese(value: int) -> str:
    """The usual spelling of 0 to 99,999,999."""
    if value < 10:
        return _DIGITS[value]
    text = _spell(value)
    return text[1:] if text.startswith("一十") else text


def _spell(value: int) -> str:
    for name, place in (("万", 10_000), *_PLACES.items()):
        if value >= place:
            high, low = divmod(value, place)
            gap = "零" if 0 < low < place // 10 else ""
            return _spell(high) + name + gap + (_spell(low) if low else "")
    return _DIGITS[value]


def from_chinese(text: str) -> int | None:
    """The value, or None for vague or clipped forms such as 三四 and 一百五."""
    text = text.replace("两", "二")
    total = digit = 0
    for char in text:
        if char == "万":
            total, digit = (total + digit) * 10_000, 0
        elif char in _PLACES:
            total, digit = total + (digit or 1) * _PLACES[char], 0
        else:
            digit = _DIGITS.index(char)
    value = total + digit
    return value if to_chinese(value) == text else None


def _value(match: re.Match[str]) -> Decimal | None:
    if match[1]:
        return Decimal(match[1])
    # 一个, 一点 and the like are articles far more often than they are counts.
    ordinal = match.string[: match.start()].endswith("第")
    if match[2] == "一" and not ordinal and match[3] not in ("年", "个月", "小时", "岁", "元"):
        return None
    value = from_chinese(match[2])
    return None if value is None else Decimal(value)


def _write(value: Decimal, match: re.Match[str], chinese: bool) -> str:
    unit = match[3] or ""
    if not (chinese and unit) or value != int(value):
        return f"{value:f}{unit}"
    ordinal = match.string[: match.start()].endswith("第") or unit in "号月日楼层级折"
    return ("两" if value == 2 and not ordinal else to_chinese(int(value))) + unit


def _other_value(value: Decimal, unit: str | None, rng: Random) -> Decimal:
    limit = {"月": 12, "号": 31, "日": 31, "点": 12, "折": 9}.get(unit or "")
    if limit:
        return Decimal(rng.randint(1, limit))
    text = f"{value:f}"
    at = rng.choice([i for i, char in enumerate(text) if char != "."])
    digit = str(rng.randrange(10))
    choices = (
        value + 1,
        abs(value - 1),
        value * 2,
        value * 10,
        Decimal(text[:at] + digit + text[at + 1 :]),
        Decimal(text[:at] + digit + text[at:]),
        value / 10 if value >= 10 or "." in text else value + rng.randint(2, 9),
    )
    return rng.choice(choices)


def _numbers(text: str) -> list[tuple[re.Match[str], Decimal]]:
    found = ((match, _value(match)) for match in _NUMBER.finditer(text))
    return [(match, value) for match, value in found if value is not None]


def _edit(match: re.Match[str], new: str) -> Change:
    text = match.string
    if text.count(match[0]) == 1:
        return replace(text, match[0], new)
    return Change(text, text[: match.start()] + new + text[match.end() :])


def change_value(text: str, rng: Random) -> Change | None:
    if day := _WEEKDAY.search(text):
        others = [d for d in "一二三四五六日" if d != day[1].replace("天", "日")]
        return _edit(day, rng.choice(("周", "星期")) + rng.choice(others))
    found = _numbers(text)
    if not found:
        return None
    match, value = rng.choice(found)
    if match[3] in _OTHER_UNITS and value < 1000 and rng.random() < 0.2:
        return _edit(match, (match[1] or match[2]) + rng.choice(_OTHER_UNITS[match[3]]))
    other = _other_value(value, match[3], rng)
    if other in (value, 0) or other >= 10**8:
        return None
    return _edit(match, _write(other, match, bool(match[2]) != (rng.random() < 0.3)))


def change_script(text: str, rng: Random) -> str | None:
    if day := _WEEKDAY.search(text):
        names = [prefix + day[1] for prefix in ("周", "星期", "礼拜")]
        if day[1] in "日天":
            names = ["周日", "星期天", "星期日", "礼拜天"]
        return _edit(day, rng.choice([name for name in names if name != day[0]])).after
    # Years and serial numbers are read digit by digit, and a bare number may be a model name.
    found = [
        (match, value)
        for match, value in _numbers(text)
        if match[3] and value == int(value) and not (match[3] in "年期号" and value > 99)
    ]
    if not found:
        return None
    match, value = rng.choice(found)
    return _edit(match, _write(value, match, chinese=not match[2])).after


def _units(text: str) -> list[str]:
    if _WEEKDAY.search(text):
        return ["weekday"]
    return [match[3] or "bare" for match, _ in _numbers(text)]


def _with_number(corpus: Corpus, rng: Random) -> str:
    """A real sentence with a number, or a made one, since real numbers are few and alike."""
    roll = rng.random()
    if roll < 0.55:
        return corpus.draw(_units, rng)[1]
    frame, low, high = rng.choice(_QUESTIONS if roll < 0.7 else _PHRASES)
    value = rng.randint(low, high)
    if value > 100 and rng.random() < 0.7:
        value = round(value, 1 - len(str(value)))
    half = ".5" if re.search("}(公斤|公里|米|元|小时)", frame) and rng.random() < 0.15 else ""
    phrase = frame.format(f"{value}{half}")
    if rng.random() < 0.35:
        phrase = change_script(phrase, rng) or phrase
    if roll < 0.7:
        return phrase
    if rng.random() < 0.1:
        phrase = rng.choice(("周", "星期")) + rng.choice("一二三四五六日")
    text = rng.choice(corpus.sentences)
    if len(text) > 16 or _units(text):
        return ""
    return f"{phrase},{text}" if rng.random() < 0.7 else f"{text.rstrip('?。!')},{phrase}"


def number(corpus: Corpus, rng: Random) -> Change | None:
    return change_value(_with_number(corpus, rng), rng)


def shared_number(corpus: Corpus, rng: Random) -> Change | None:
    for text in rng.choices(corpus.paraphrased, k=8) if corpus.paraphrased else ():
        if change := change_value(text, rng):
            return change
    return None


def numerals(corpus: Corpus, rng: Random) -> Change | None:
    text = _with_number(corpus, rng)
    after = change_script(text, rng)
    return Change(text, after) if after else None
