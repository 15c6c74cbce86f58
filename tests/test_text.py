import random
from itertools import pairwise

import jieba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from jinyi.bundle import TOKENIZER
from jinyi.errors import InputError
from jinyi.text.normalize import checked, normalize
from jinyi.text.packing import overlap, pack
from jinyi.text.segment import Segmenter
from jinyi.text.tokens import Tokens
from support import written_sentences


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        ("如何開通ＶＩＰ？", "如何开通vip?"),
        (" \u3000退\u200b款\ufeff\r\n", "退款"),
        ("25℃…", "25°c..."),
        ("Straße", "strasse"),
        ("e\u200d\u0301", "é"),
        ("好\x00的\x1b", "好的"),
        ("❤\ufe0f", "❤"),
        ("a  b\tc", "a  b\tc"),
        ("軟體", "软体"),
    ],
)
def test_normal_form(text, normal):
    assert normalize(text) == normal


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (" \n\u200b", "is empty"),
        (None, "must be a string, not NoneType"),
        (b"a", "must be a string, not bytes"),
        ("好\ud83d", "lone surrogate .* at position 1"),
        ("好" * 10_001, "10,001 characters, and the limit is 10,000"),
        ("a" + "\u0344\u200b\uff9e" * 16, "over 30 combining marks"),
    ],
    ids=["empty", "blank", "none", "bytes", "surrogate", "long", "marks"],
)
def test_an_unusable_text_is_refused_by_name(text, cause):
    with pytest.raises(InputError, match=f"^query .*{cause}"):
        checked(text, "query")


def test_words_are_jiebas(tmp_path):
    entries = ["花呗", "转人工 500 v", "优惠券"]
    reference = jieba.Tokenizer()
    reference.tmp_dir = str(tmp_path)
    reference.load_userdict(iter(entries))
    sentences = [normalize(text) for text in random.Random(0).sample(written_sentences(), 3000)]
    segmenter = Segmenter(entries)
    differing = [text for text in sentences if segmenter.cut(text) != reference.lcut(text)]
    # The port breaks a few ties between equally likely cuts the other way.
    assert len(differing) <= 6, differing


def test_a_user_dictionary_changes_only_its_own_segmenter():
    assert Segmenter(["花呗"]).words("花呗 还款") == ["花呗", "还款"]
    assert Segmenter().words("花呗 还款") == ["花", "呗", "还款"]


@pytest.fixture(scope="module")
def tokenizers(matcher):
    path = matcher.model.bundle.path / TOKENIZER
    return Tokens(path, 8), Tokenizer.from_file(str(path))


@given(st.text("怎么退款龘,.?!:;()\"'*-/~。、《》“”a1 ", min_size=1, max_size=12).filter(str.strip))
def test_the_quick_lookup_gives_the_tokenizers_ids(tokenizers, text):
    ours, reference = tokenizers
    ids = reference.encode(text, add_special_tokens=False).ids
    assert ours.ids(text) == (ids[:8], len(ids) > 8)


@pytest.mark.parametrize("typed", ["[SEP]", "[CLS]", "[PAD]", "[MASK]"])
def test_a_typed_special_token_is_ordinary_characters(tokenizers, typed):
    ours, reference = tokenizers
    ids, _ = ours.ids(typed)
    assert reference.token_to_id(typed) not in ids
    assert ids[0] == reference.token_to_id("[")


def test_unknown_characters_are_told_apart_and_equal_ones_are_not(tokenizers):
    first, second = tokenizers[0].told_apart(["龘和鱻", "鱻和靐"])
    assert first[2] == second[0]
    assert len({first[0], first[1], first[2], second[2]}) == 4


def test_packing_matches_the_example_of_packed_multi_head_attention():
    feed = pack(np.arange(7), np.array([1, 2, 4]))
    assert feed["token_offset"].tolist() == [[0, 4, 5, 8], [9, 10, 11, 1], [2, 3, 6, 7]]
    assert feed["bounds"].tolist() == [0, 1, 3, 7]
    assert feed["positions"].tolist() == [0, 0, 1, 0, 1, 2, 3]
    assert feed["grid"].ravel()[feed["cells"]].tolist() == list(range(7))


def expected_overlap(own, other):
    own, other = [None, *own, None], [None, *other, None]
    doubles = set(pairwise(other))
    return [
        1 + (token in other) + ((left, token) in doubles) + 2 * ((token, right) in doubles)
        for left, token, right in zip(own, own[1:], own[2:], strict=False)
    ]


_ids = st.lists(st.integers(0, 3), min_size=1, max_size=5)


@given(st.lists(st.tuples(_ids, _ids), min_size=1, max_size=4))
def test_overlap_looks_only_at_the_other_text_of_the_pair(pairs):
    ids, texts, expected = [], [], []
    for n, (a, b) in enumerate(pairs):
        ids += [101, *a, 102, *b, 102]
        texts += [-1, *[2 * n] * len(a), -1, *[2 * n + 1] * len(b), -1]
        expected += [0, *expected_overlap(a, b), 0, *expected_overlap(b, a), 0]
    assert overlap(np.array(ids), np.array(texts)).tolist() == expected
