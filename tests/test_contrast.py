"""The contrast-pair generator: each edit on known sentences, then the mix as a whole."""

import os
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from random import Random

import pytest

from jinyi_training.contrast import contrast_pairs, lexicon, negation, order, quantities, swaps
from jinyi_training.contrast.corpus import Index
from jinyi_training.contrast.words import Change, listed_words

FRAMES = (
    "怎么开通{}", "{}为什么不能使用", "{}可以退款吗", "{}已经发货了", "{}分3期多少钱",
    "如何修改{}密码", "我的{}还没到账", "{}有没有优惠", "周三能办理{}吗", "{}支付失败",
)  # fmt: skip
THINGS = ("花呗", "信用卡", "宽带", "冰箱", "机票", "耳机", "基金", "护照", "发票", "手机")
SENTENCES = [frame.format(thing) for frame in FRAMES for thing in THINGS]
PARAPHRASES = [(f"怎么开通{thing}", f"{thing}怎样开通") for thing in THINGS]
DIFFERENT = {"negation", "opposite", "number", "entity", "direction", "unrelated"}
SAME = {"courtesy", "numerals", "typo", "reorder", "neutral-negative", "synonym"}


def outcomes(edit: Callable[[Random], Change | str | None]) -> set[str]:
    results = (edit(Random(seed)) for seed in range(200))
    return {r.after if isinstance(r, Change) else r for r in results if r}


@pytest.mark.parametrize(
    ("value", "text"),
    [(2, "二"), (12, "十二"), (110, "一百一十"), (1005, "一千零五"), (20_300, "二万零三百")],
)
def test_chinese_numerals(value: int, text: str) -> None:
    assert quantities.to_chinese(value) == text
    assert quantities.from_chinese(text) == value


@pytest.mark.parametrize("text", ["三四", "一百五", "千万", "二零二四"])
def test_vague_numerals_have_no_value(text: str) -> None:
    assert quantities.from_chinese(text) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("分十二期", {"分12期"}),
        ("等了2天", {"等了两天"}),
        ("第2期账单", {"第二期账单"}),
        ("周日发货", {"星期天发货", "星期日发货", "礼拜天发货"}),
        ("问一个问题", set()),
        ("2024年的账单", set()),
    ],
)
def test_same_number_in_another_script(text: str, expected: set[str]) -> None:
    assert outcomes(lambda rng: quantities.change_script(text, rng)) == expected


def test_changed_number_never_keeps_its_value() -> None:
    changed = outcomes(lambda rng: quantities.change_value("逾期3天", rng))
    assert {"逾期4天", "逾期30天", "逾期两天", "逾期3个月"} <= changed
    assert not {"逾期3天", "逾期三天", "逾期03天"} & changed


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("退款还没到账", {"退款已经到账了", "退款已到账"}),
        ("为什么不能分期", {"为什么能分期"}),
        ("可以分期吗", set()),
        ("能不能分期", set()),
        ("怎么不能分期", set()),
        ("没额度不能分期", set()),
    ],
)
def test_negation_only_where_the_meaning_flips(text: str, expected: set[str]) -> None:
    rules = negation.flip_rules(text)
    assert outcomes(lambda r: negation.flip(text, r.choice(rules or [""]), r)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("有没有发票", {"有发票吗"}),
        ("这个能不能退", {"这个能退吗"}),
        ("支付不成功", {"支付失败"}),
        ("怎么看有没有发货", set()),
    ],
)
def test_neutral_negatives(text: str, expected: set[str]) -> None:
    assert outcomes(lambda rng: negation.any_neutral(text, rng)) == expected


def test_opposites() -> None:
    assert outcomes(lambda rng: swaps.opposite_of("怎么冻结账户", "冻结", rng)) == {"怎么解冻账户"}
    assert swaps.opposite_of("冻结后怎么解冻", "冻结", Random(0)) is None
    assert swaps.opposite_of("这个免费吗", "免费", Random(0)) is None


def test_words_are_found_on_word_boundaries() -> None:
    assert "高" not in listed_words("高铁票怎么退")
    assert "支付密码" in listed_words("忘了支付密码")


def test_order_matters_only_in_directed_relations() -> None:
    assert order.reverse("北京到上海的机票") == "上海到北京的机票"
    assert order.reverse("北京到上海多远") is None
    assert order.reverse("北京和上海的房价") is None
    assert order.any_move("北京和上海的房价", Random(0)) == "上海和北京的房价"
    assert order.any_move("北京到上海的机票", Random(0)) is None


def test_no_word_pair_is_listed_under_both_labels() -> None:
    def links(table: lexicon.Table) -> set[frozenset[str]]:
        return {frozenset((word, other)) for word in table for other in table[word]}

    same = links(lexicon.synonyms()) | links(lexicon.typos())
    assert same & (links(lexicon.opposites()) | links(lexicon.siblings())) == set()


@pytest.mark.parametrize("name", ["frames", "symmetric_frames"])
def test_frames_are_well_formed(name: str) -> None:
    for frame in lexicon.frames(name):
        assert set(frame.classes) <= {"noun", *lexicon.classes()}
        assert len(frame.wordings) >= 2
        assert all(w.count("{a}") == w.count("{b}") == 1 for w in frame.wordings)


def test_a_frequent_word_does_not_dominate() -> None:
    index = Index(["a"] * 10_000 + ["b"] * 50, lambda text: [text])
    rng = Random(0)
    assert 450 < sum(index.draw(rng)[0] == "b" for _ in range(1000)) < 550


def test_mix_is_balanced_and_distinct() -> None:
    pairs = contrast_pairs(SENTENCES, PARAPHRASES, 1000)
    assert Counter(pair.label for pair in pairs) == {0.0: 500, 1.0: 500}
    assert {pair.kind for pair in pairs if pair.label == 0} == DIFFERENT
    assert {pair.kind for pair in pairs if pair.label == 1} == SAME
    assert len({frozenset(pair[:2]) for pair in pairs}) == 1000
    assert all(pair.text1 != pair.text2 for pair in pairs)


def test_seed_decides_the_pairs_across_processes() -> None:
    script = (
        "from jinyi_training.contrast import contrast_pairs;"
        f"print(ascii(contrast_pairs({SENTENCES!a}, {PARAPHRASES!a}, 300, 7)))"
    )
    env = os.environ | {"PYTHONHASHSEED": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert output.strip() == ascii(contrast_pairs(SENTENCES, PARAPHRASES, 300, 7))
    assert output.strip() != ascii(contrast_pairs(SENTENCES, PARAPHRASES, 300, 8))


@pytest.mark.parametrize(
    ("sentences", "count", "expected"),
    [
        ([], 100, 0),
        (["", "   ", "?"], 100, 0),
        (SENTENCES, 0, 0),
        (["怎么退款"], 10**6, 20),
        (["???", "a{0}\\1"], 10**6, 40),
    ],
)
def test_small_input(sentences: list[str], count: int, expected: int) -> None:
    assert len(contrast_pairs(sentences, [], count)) == expected
