import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from jinyi import Matcher
from jinyi.evaluation.calibration import fit_logits
from jinyi.evaluation.metrics import calibration_error, curve, measure, threshold_for
from support import random_pairs, write_pairs

_rows = st.lists(st.tuples(st.sampled_from([0, 0.2, 0.5, 0.7, 1]), st.booleans()), max_size=20)


@given(_rows)
def test_figures_agree_with_scikit_learn(rows):
    scores, labels = map(np.array, zip(*rows, (0.9, True), (0.4, False), strict=True))
    figures, verdicts = measure(scores, labels, 0.5), scores >= 0.5
    for name in ("accuracy", "precision", "recall", "f1"):
        assert figures[name] == pytest.approx(getattr(reference, f"{name}_score")(labels, verdicts))
    assert figures["auc"] == pytest.approx(reference.roc_auc_score(labels, scores))


def test_calibration_error_weights_each_bin_by_its_pairs():
    scores, labels = np.array([0.05, 0.9, 0.95, 1.0]), np.array([False, True, False, True])
    assert calibration_error(scores, labels) == pytest.approx(0.05 / 4 + (0.95 - 2 / 3) * 3 / 4)


def test_the_threshold_for_a_precision_keeps_the_most_recall():
    points = curve(np.array([0.9, 0.8, 0.75, 0.5, 0.25]), np.array([0, 1, 1, 1, 0], bool))
    assert threshold_for(0.7, points) == (0.5, 1.0)
    assert threshold_for(0.8, points) is None


@pytest.mark.parametrize(("temperature", "bias"), [(2.5, 0), (0.5, 0), (4, -1)])
def test_calibration_recovers_the_true_map(temperature, bias):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3 * temperature, 40_000)
    labels = rng.random(len(logits)) < 1 / (1 + np.exp(-logits / temperature - bias))
    fitted = fit_logits(logits, labels.astype(float), bias=bool(bias))
    assert fitted.temperature == pytest.approx(temperature, rel=0.05)
    assert fitted.bias == pytest.approx(bias, abs=0.05)


def test_evaluate_prints_figures_and_writes_a_report_in_which_text_stays_text(jinyi, tmp_path):
    rows = [
        ("<script>退款", "<SCRIPT>退款", 0),
        ("退款", "退款", 1),
        ("退款", "天气", 0),
        ("好", "好", 1),
    ]
    report = tmp_path / "report.html"
    output = jinyi("evaluate", write_pairs(tmp_path / "a.tsv", rows), "--report", report)
    assert output.splitlines()[2].split()[1:7] == [
        "4",
        "75.00",
        "66.67",
        "100.00",
        "80.00",
        "75.00",
    ]
    assert "Precision 90.0%: no threshold reaches it" in output
    page = report.read_text()
    assert "&lt;script&gt;退款" in page
    assert "<script" not in page


def test_calibrate_stores_a_threshold_that_gives_the_precision(jinyi, matcher, tmp_path):
    pairs = random_pairs(300)
    before = matcher.score_pairs(pairs)
    labels = np.random.default_rng(0).random(len(pairs)) < before**4
    rows = [(*pair, int(label)) for pair, label in zip(pairs, labels, strict=True)]
    file = write_pairs(tmp_path / "a.tsv", rows)
    jinyi("calibrate", file, "-o", tmp_path / "mine", "--precision", 0.9)
    mine = Matcher.load(tmp_path / "mine", device="cpu")
    after = mine.score_pairs(pairs)
    assert labels[after >= mine.threshold].mean() >= 0.9
    assert calibration_error(after, labels) < calibration_error(before, labels)
    assert mine.model.bundle.hash != matcher.model.bundle.hash
