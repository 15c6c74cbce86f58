"""MGIER from a training file to a served score."""

import numpy as np
import pytest
import torch

from jinyi import Matcher
from jinyi.text.char_word import CharWordEncoder
from jinyi_training.architectures.mgier import Mgier
from jinyi_training.options import TrainOptions
from jinyi_training.train import train
from support import serving, toy_pairs

WINDOW = 12
PAIRS = [(a, b) for a, b, _ in toy_pairs()]
UNEVEN = [*PAIRS[:20], ("退", "请问发票在哪里怎么处理"), ("鱻怎么处理", "龘怎么处理")]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory, pairs_file):
    folder = tmp_path_factory.mktemp("mgier")
    (folder / "words.txt").write_text("如何办理\n", encoding="utf-8")
    options = TrainOptions(
        [pairs_file],
        folder / "tiny",
        dev=[pairs_file],
        architecture="mgier",
        user_dict=folder / "words.txt",
        window=WINDOW,
        settings={"embedding_width": "16", "lstm_width": "16", "dense_width": "32"},
        schedule={"epochs": 25, "batch_size": 48, "learning_rate": 0.01, "eval_steps": 50},
    )
    return train(options).bundle


@pytest.fixture(scope="module")
def mgier(bundle):
    return Matcher.load(bundle.path, device="cpu")


def test_it_learns(mgier):
    labels = [label for *_, label in toy_pairs()]
    assert np.mean((mgier.score_pairs(PAIRS) >= 0.5) == labels) > 0.85


def test_a_score_is_the_same_alone_in_a_batch_and_in_either_order(mgier):
    alone = [mgier.score(b, a) for a, b in UNEVEN]
    assert mgier.score_pairs(UNEVEN) == pytest.approx(alone, abs=1e-4)


@pytest.mark.gpu
def test_cuda_scores_as_the_cpu_does(bundle, on_cuda):
    cpu, cuda = on_cuda(bundle.path, UNEVEN)
    np.testing.assert_allclose(cuda, cpu, atol=5e-3)


def test_it_is_served_with_the_promises(mgier):
    pairs = [
        ("發票如何辦理", "发票如何办理"),
        ("😀", "😭"),
        ("退" * WINDOW, "发票"),
        ("退" * WINDOW + "款", "退" * WINDOW),
    ]
    with serving([mgier.model]) as client:
        body = {"pairs": [{"text1": a, "text2": b} for a, b in pairs]}
        same, unreadable, full, cut = client.post("/similarity/batch", json=body).json()["results"]
    assert (same["score"], unreadable["score"]) == (1, 0)
    assert (full["truncated"], cut["truncated"]) == (False, True)
    assert cut["score"] < 1


def test_unknown_characters_are_told_apart_and_shared_ones_match(bundle):
    feed = CharWordEncoder(bundle.path, WINDOW).encode([("鱻犇退款", "龘犇退款")]).feed
    first, second = feed["characters"]
    assert (first == second).tolist() == [False, True, True, True]
    assert len({0, *first, *second}) == 6


def test_words_follow_the_user_dictionary_and_unknown_ones_are_counted(bundle):
    encoded = CharWordEncoder(bundle.path, WINDOW).encode([("发票 如何办理", "天气")])
    assert encoded.feed["characters_lengths"].tolist() == [6, 2]
    assert (encoded.words, encoded.unknown_words, encoded.unreadable) == (3, 1, {"天气"})


def test_from_continues_a_bundle(jinyi, bundle, pairs_file, tmp_path):
    flags = "--epochs", 0.01, "--learning-rate", 0, "--set", "loss=equilibrium"
    jinyi("train", pairs_file, "--from", bundle.path, "-o", tmp_path / "next", *flags)
    old, new = Mgier.load(bundle.path), Mgier.load(tmp_path / "next")
    assert new.settings.loss == "equilibrium"
    torch.testing.assert_close(new.predict(UNEVEN), old.predict(UNEVEN))


def test_what_mgier_cannot_use_is_refused(jinyi, bundle, pairs_file, tmp_path):
    for flags, message in [
        (("--from", "default"), "is a knowledge-bert bundle"),
        (("--backbone", tmp_path), "drop --backbone"),
        (("--lexicon", tmp_path), "drop --lexicon"),
        (("--from", bundle.path, "--set", "lstm_width=8"), "tiny has 16"),
        (("--set", "loss=hinge"), "--set loss"),
        (("--set", "min_count=1000"), "no characters occur 1000 times"),
    ]:
        with pytest.raises(SystemExit, match=message):
            jinyi("train", pairs_file, "--arch", "mgier", "-o", tmp_path / "out", *flags)
    assert not any(tmp_path.iterdir())
