"""Fitting the map from logits to scores, so that 0.9 is right about nine times in ten."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jinyi.bundle import Bundle, Calibration, staged
from jinyi.errors import InputError
from jinyi.evaluation.metrics import Scores
from jinyi.models.pair import calibrated
from jinyi.tables import Pair

_NEWTON_STEPS = 200
_SLOPES = (0.05, 20.0)


def fit_logits(logits: Scores, labels: Scores, bias: bool) -> Calibration:
    """Logistic regression on the logit. Without a bias, 0.5 stays where it is."""
    features = np.stack([logits, np.ones_like(logits)][: 1 + bias], axis=1)
    # A weak pull to "no change" keeps a small or perfectly separated dev set from giving extremes.
    prior = np.array([1.0, 0.0][: 1 + bias])
    weights = np.zeros_like(prior)
    for _ in range(_NEWTON_STEPS):
        scores = calibrated(features @ weights, Calibration())
        gradient = features.T @ (scores - labels) + weights - prior
        curvature = (features.T * scores * (1 - scores)) @ features + np.eye(len(prior))
        weights -= 0.5 * np.linalg.solve(curvature, gradient)
    slope = float(np.clip(weights[0], *_SLOPES))
    return Calibration(temperature=round(1 / slope, 4), bias=round(weights[1], 4) if bias else 0)


def _logits(scores: Scores, calibration: Calibration) -> tuple[NDArray[np.bool_], Scores]:
    """Which scores came from the model, and their logits. Exactly 0 and 1 come from rules."""
    free = (scores > 0) & (scores < 1)
    shifted = np.log(scores[free]) - np.log1p(-scores[free])
    return free, (shifted - calibration.bias) * calibration.temperature


def fit_calibration(
    scores: Scores, old: Calibration, pairs: Sequence[Pair], bias: bool
) -> Calibration:
    """The calibration that suits `pairs`, given their scores under the `old` one."""
    free, logits = _logits(scores, old)
    labels = np.array([pair.label for pair in pairs])[free]
    if len(set(labels >= 0.5)) < 2:
        raise InputError("calibration needs both similar (1) and different (0) pairs")
    return fit_logits(logits, labels, bias)


def recalibrated(scores: Scores, old: Calibration, new: Calibration) -> Scores:
    free, logits = _logits(scores, old)
    result = scores.copy()
    result[free] = calibrated(logits, new)
    return result


def rewrite(source: Bundle, target: Path, calibration: Calibration, threshold: float) -> Bundle:
    """A copy of the bundle with another calibration and threshold."""
    changes = {"calibration": calibration, "threshold": threshold}
    with staged(target) as folder:
        shutil.copytree(source.path, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
        Bundle.seal(folder, source.manifest.model_copy(update=changes))
    return Bundle.open(target.absolute())
