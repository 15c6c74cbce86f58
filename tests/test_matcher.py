from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jinyi
from jinyi import InputError, Matcher
from jinyi.models import base
from jinyi.models.base import plan, run_all
from jinyi.models.pair import PairModel
from jinyi.tables import read_pairs


def test_the_public_surface():
    assert [getattr(jinyi, name).__name__ for name in jinyi.__all__] == [
        "BundleError",
        "EngineError",
        "InputError",
        "JinyiError",
        "Matcher",
        "Similarity",
        "TruncationWarning",
    ]


def test_a_paraphrase_is_similar_and_another_question_is_not(matcher):
    same, different = matcher.score_pairs(
        [("怎么改密码", "密码如何修改"), ("怎么改密码", "几点发货")]
    )
    assert different < 0.1 < 0.8 < same


def test_the_default_model_reads_each_kind_of_close_pair(matcher):
    pairs = read_pairs(Path(__file__).parents[1] / "benchmarks" / "data" / "close-pairs-dev.tsv")
    right = (matcher.score_pairs([p[:2] for p in pairs]) >= 0.5) == [p.label for p in pairs]
    kinds = np.array([pair.kind for pair in pairs])
    assert right.mean() >= 0.92
    assert min(right[kinds == kind].mean() for kind in set(kinds)) >= 0.75


def test_similar_is_score_at_least_threshold(matcher):
    score = matcher.score("怎么改密码", "密码如何修改")
    assert matcher.compare("怎么改密码", "密码如何修改", threshold=score) == (score, True, False)
    assert not matcher.compare("怎么改密码", "密码如何修改", threshold=1).similar
    with pytest.raises(InputError, match="threshold"):
        matcher.compare("a", "b", threshold=float("nan"))


def test_pairs_may_be_any_iterable(matcher):
    expected = [matcher.score("退款", "退钱")]
    assert matcher.score_pairs(zip(["退款"], ["退钱"], strict=True)).tolist() == expected
    assert matcher.score_pairs(np.array([["退款", "退钱"]])).tolist() == expected
    assert matcher.score_pairs([]).shape == (0,)


@pytest.mark.parametrize(
    "bad", ["退款", ("a",), ("a", "b", 1), {"text1": "a", "text2": "b"}, ("a", 1)]
)
def test_a_bad_pair_is_named(matcher, bad):
    with pytest.raises(InputError, match=r"^pairs\[1\]"):
        matcher.score_pairs([("a", "b"), bad])


def test_a_model_that_fits_twice_spreads_a_lone_pair_over_idle_cores(matcher, monkeypatch):
    model = PairModel(matcher.model.bundle, "cpu")
    with monkeypatch.context() as patch:
        patch.setattr(base, "_SPREAD_BYTES", range(2**20))
        model.use_idle_cores(2)
    assert model.engine._lone_session is model.engine._session
    model.use_idle_cores(2)
    session = model.engine._lone_session = Mock(wraps=model.engine._lone_session)
    assert session.get_session_options().intra_op_num_threads == 2

    pair = "怎么改密码", "密码如何修改"
    assert Matcher(model).score(*pair) == pytest.approx(matcher.score(*pair), abs=1e-4)
    assert session.run.call_count == 1
    Matcher(model).score_pairs([pair, pair])
    model.engine._running.add(0)  # Another thread's run.
    Matcher(model).score(*pair)
    assert session.run.call_count == 1


def test_an_unknown_device_is_refused():
    with pytest.raises(InputError, match="auto, cpu or cuda"):
        Matcher.load(device="gpu")


def test_embeddings_have_unit_length_and_find_the_paraphrase(matcher):
    texts = ["怎么改密码", "密码如何修改", "今天天气怎么样啊朋友们"]
    vectors = np.array(run_all(matcher.model.embedder, texts))
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(run_all(matcher.model.embedder, texts[:1])[0], vectors[0], atol=1e-4)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.2


@given(st.lists(st.integers(1, 300), max_size=80), st.integers(1, 4))
def test_a_plan_holds_each_item_once_within_the_padded_budget(costs, streams):
    batches = plan(costs, 200, streams)
    assert sorted(number for batch in batches for number in batch) == list(range(len(costs)))
    assert all(len(b) == 1 or len(b) * max(costs[n] for n in b) <= 200 for b in batches)
