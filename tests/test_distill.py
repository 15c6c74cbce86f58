import math

import numpy as np
import pytest

from jinyi import Matcher
from jinyi.tables import Pair
from jinyi_training.similarity.transfer import transfer_pairs
from support import toy_pairs, write_pairs

SMALL = ["--layers", 1, "--width", 64]


def test_the_student_learns_from_the_teacher_what_the_labels_do_not_say(jinyi, matcher, tmp_path):
    rows = toy_pairs()[:96]
    # Labels that say nothing: the first half are 0.49, and the rest 0.51.
    blurred = [(a, b, 0.49 + 0.02 * (n >= 48)) for n, (a, b, _) in enumerate(rows)]
    files = [
        write_pairs(tmp_path / "a.tsv", blurred),
        "--dev",
        write_pairs(tmp_path / "b.tsv", rows),
    ]
    flags = ["--teacher", "default", *SMALL, "--transfer", 20, "--batch-size", 16]
    output = jinyi("distill", *files, "-o", tmp_path / "small", *flags, "--learning-rate", 2e-3)
    assert [line.split()[0] for line in output.splitlines()[-3:-1]] == ["teacher", "student"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tsv", "b.tsv", "small"]
    pairs = [row[:2] for row in rows]
    student = Matcher.load(tmp_path / "small", "cpu")
    assert np.corrcoef(student.score_pairs(pairs), matcher.score_pairs(pairs))[0, 1] > 0.7


def test_a_teacher_without_subwords_is_distilled_too(jinyi, pairs_file, tmp_path):
    teacher = ["--arch", "mgier", "--set", "lstm_width=8", "--set", "dense_width=8", "--epochs", 1]
    jinyi("train", pairs_file, "-o", tmp_path / "mgier", *teacher)
    flags = ["--teacher", tmp_path / "mgier", *SMALL, "--transfer", 1]
    jinyi("distill", pairs_file, "-o", tmp_path / "small", *flags)
    assert Matcher.load(tmp_path / "small").model.bundle.manifest.architecture == "knowledge-bert"


def test_a_width_that_fits_no_heads_is_refused(jinyi, pairs_file, tmp_path):
    with pytest.raises(SystemExit, match="multiple of 64"):
        jinyi("distill", pairs_file, "-o", tmp_path / "out", "--teacher", "default", "--width", 100)


def test_transfer_pairs_are_unlabelled_seeded_and_mostly_new():
    pairs = [Pair(*row) for row in toy_pairs()]
    made = transfer_pairs(pairs, 500, seed=1)
    assert [pair[:2] for pair in made] == [pair[:2] for pair in transfer_pairs(pairs, 500, seed=1)]
    assert all(math.isnan(pair.label) and pair.text1 for pair in made)
    assert len({pair[:2] for pair in made} - {pair[:2] for pair in pairs}) > 250
