"""Early exits: the rule that is chosen, and the graph that follows it."""

import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from jinyi.bundle import Bundle
from jinyi.errors import BundleError
from jinyi.models.pair import PairModel
from jinyi.tables import Pair
from jinyi.text.normalize import normalize
from jinyi_training.architectures.base import EXITS
from jinyi_training.architectures.knowledge_bert import KnowledgeBert
from jinyi_training.exits import fit, graph
from jinyi_training.exits.rule import BAND, Guesses, Rule, choose_rule
from jinyi_training.graphs.bert import PackedBert
from support import random_pairs, write_pairs

PAIRS = [(normalize(a), normalize(b)) for a, b in random_pairs(1000)]


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def guesses(wrong_share, seed=0, count=2000):
    """Two exits that are right at a low risk, with a share of sure mistakes at a higher one."""
    rng = np.random.default_rng(seed)
    final = rng.choice([-4.0, 4.0], count)
    risks = rng.uniform(-10, 0, (2, count))
    wrong = (risks > -6) & (rng.random((2, count)) < wrong_share)
    return Guesses(np.where(wrong, -final, final), risks, final)


def test_a_guess_is_blended_in_before_its_limit_and_the_first_sure_exit_wins():
    risks = np.array([[0, BAND / 2, BAND, BAND], [0, BAND, 0, BAND]])
    example = Guesses(np.array([[1.0] * 4, [2.0] * 4]), risks, np.full(4, 3.0))
    assert example.logits(np.zeros(2)).tolist() == [1, 2, 2, 3]
    assert example.exits(np.zeros(2)).tolist() == [0, 2, 1, 2]


def test_the_hardest_kind_of_pairs_sets_the_limits():
    easy, hard = guesses(0), guesses(0.2, seed=1)
    lenient, strict = (choose_rule([2, 3], 6, 0.1, kinds) for kinds in ([easy], [easy, hard]))
    assert (strict.limits < lenient.limits - 1).all()
    for rule, safe in (lenient, False), (strict, True):
        change = np.mean((sigmoid(hard.logits(rule.limits)) - sigmoid(hard.final)) ** 2)
        assert (change <= 0.002) == safe


def test_small_changes_that_turn_verdicts_count_as_lost_accuracy():
    final = np.full(2000, 0.1)
    sure = np.full((1, 2000), -9.0)
    assert Guesses(final[None] + 0.12, sure, final).within_budget(np.zeros(1))
    assert not Guesses(final[None] - 0.12, sure, final).within_budget(np.zeros(1))


def test_sure_scores_in_the_wrong_order_are_over_the_budget():
    final = np.linspace(3, 5, 2000)
    sure = np.full((1, 2000), -9.0)
    assert Guesses(final[None] + 1, sure, final).within_budget(np.zeros(1))
    assert not Guesses(final[None, ::-1], sure, final).within_budget(np.zeros(1))


def test_an_exit_that_few_pairs_take_is_dropped():
    example = guesses(0)
    example.risks[0, 20:] = 0
    assert choose_rule([2, 3], 6, 0.1, [example]).depths == [3]


def test_no_exit_is_kept_if_sure_guesses_are_wrong_or_pairs_are_few():
    example = guesses(0)
    assert choose_rule([2, 3], 6, 0.1, [example._replace(early=-example.early)]) is None
    assert choose_rule([2, 3], 6, 0.1, [guesses(0, count=100)]) is None


@pytest.fixture(scope="module")
def whole(matcher, tmp_path_factory):
    """The default model with every layer run."""
    folder = shutil.copytree(matcher.model.bundle.path, tmp_path_factory.mktemp("exits") / "whole")
    network = KnowledgeBert.load(folder)
    network.pair_graph(plain := PackedBert(folder, network.bert.config, "int8", cuda=False))
    plain.save(folder / "pair.cpu.onnx")
    return PairModel(Bundle.seal(folder, matcher.model.bundle.manifest), "cpu")


def logits(model, pairs):
    batches = (pairs[start : start + 50] for start in range(0, len(pairs), 50))
    return np.concatenate([model.logits(model.encode(batch)) for batch in batches])


def test_many_pairs_leave_the_default_model_early_and_their_scores_hardly_move(matcher, whole):
    found, expected = logits(matcher.model, PAIRS[:600]), logits(whole, PAIRS[:600])
    assert 0.2 < np.mean(np.abs(found - expected) > 1e-4) < 0.95
    assert np.mean((sigmoid(found) - sigmoid(expected)) ** 2) < 0.003


@pytest.mark.parametrize("limit", [-100, 100])
def test_the_graph_runs_when_no_pair_leaves_and_when_all_do(whole, limit, tmp_path):
    folder = shutil.copytree(whole.bundle.path, tmp_path / "model")
    network = KnowledgeBert.load(folder)
    rule = Rule([2, 3], np.full(2, float(limit)), guesses(0))
    network.pair_graph(exiting := graph.ExitingBert(folder, network.bert.config, rule))
    exiting.save(folder / "pair.cpu.onnx")
    found = logits(PairModel(Bundle.seal(folder, whole.bundle.manifest), "cpu"), PAIRS[:50])
    expected = logits(whole, PAIRS[:50])
    assert (np.abs(found - expected) < 1e-4).tolist() == [limit < 0] * 50
    assert np.corrcoef(found, expected)[0, 1] > 0.6


def test_export_can_leave_the_exits_out(jinyi, tmp_path):
    data = write_pairs(tmp_path / "pairs.tsv", [(a, b, 1) for a, b in PAIRS[:600]])
    jinyi("export", data, "-o", tmp_path / "model", "--no-early-exit")
    bundle = Bundle.open(tmp_path / "model")
    assert EXITS not in bundle.manifest.files
    assert b"NonZero" not in (bundle.path / bundle.manifest.graphs.cpu).read_bytes()


@pytest.fixture
def refit(whole, tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "_MADE", 400)
    monkeypatch.setattr(fit, "_MOST_REPEATS", 1)
    folder = shutil.copytree(whole.bundle.path, tmp_path / "model")
    examples = [Pair(a, b, 0) for a, b in PAIRS]

    def run(count=None):
        network, bundle = KnowledgeBert.load(folder), Bundle.open(folder)
        return Bundle.seal(folder, fit.add_exits(network, bundle, examples[:count], []))

    return run


def test_new_exits_start_from_the_bundles_own(refit, whole):
    bundle = refit()
    old, new = (load_file(each.path / EXITS) for each in (whole.bundle, bundle))
    name = next(name for name in new if name.endswith("token.weight"))
    assert not torch.equal(old[name], new[name])
    assert (
        torch.cosine_similarity(old[name].float().flatten(), new[name].float().flatten(), 0) > 0.9
    )
    model = PairModel(bundle, "cpu").verified()
    assert np.mean(np.abs(logits(model, PAIRS[:100]) - logits(whole, PAIRS[:100])) > 1e-4) > 0.1


def test_a_file_given_as_its_own_dev_is_split_in_two():
    pairs = [Pair(str(n), "问", 0) for n in range(600)]
    taught, held_out = fit._hold_out(pairs * 2, pairs)
    assert (len(taught), len(held_out)) == (300, 300)
    assert sorted(taught + held_out) == sorted(pairs)


def test_too_few_pairs_to_choose_on_leave_no_exits(refit, whole):
    bundle = refit(count=400)
    assert EXITS not in bundle.manifest.files
    assert bundle.manifest.files["pair.cpu.onnx"] == whole.bundle.manifest.files["pair.cpu.onnx"]


def test_a_graph_that_does_not_follow_the_rule_fails_the_export(refit, monkeypatch):
    monkeypatch.setattr(graph, "OVERLAP_STATES", 0)
    with pytest.raises(BundleError, match="early exits' logits"):
        refit()
