"""Figures of merit for scores against labels. An undefined figure is NaN."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.floating]
Labels = NDArray[np.bool_]

_BINS = 10


class Curve(NamedTuple):
    """Precision and recall at each distinct score, highest first."""

    thresholds: Scores
    precision: Scores
    recall: Scores


class Reliability(NamedTuple):
    """For each tenth of the score range that has pairs: mean score, share similar, pair count."""

    scores: Scores
    similar: Scores
    counts: NDArray[np.int64]


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else float("nan")


def auc(scores: Scores, labels: Labels) -> float:
    """The chance that a similar pair outscores a different one, a tie counting half."""
    different, similar = np.sort(scores[~labels]), scores[labels]
    beaten = different.searchsorted(similar, "left") + different.searchsorted(similar, "right")
    return _ratio(beaten.sum() / 2, len(different) * len(similar))


def curve(scores: Scores, labels: Labels) -> Curve:
    thresholds, groups = np.unique(-scores, return_inverse=True)
    found = np.bincount(groups, labels).cumsum()
    return Curve(-thresholds, found / np.bincount(groups).cumsum(), found / max(1, labels.sum()))


def threshold_for(precision: float, points: Curve) -> tuple[float, float] | None:
    """The lowest threshold that reaches `precision`, and its recall; None if none does."""
    reaching = np.flatnonzero(points.precision >= precision)
    if not len(reaching):
        return None
    # Rounded down, so that it still admits the pair that set it.
    threshold = np.floor(points.thresholds[reaching[-1]] * 1e6) / 1e6
    return float(threshold), float(points.recall[reaching[-1]])


def reliability(scores: Scores, labels: Labels) -> Reliability:
    bins = np.minimum(scores * _BINS, _BINS - 1).astype(int)
    _, groups, counts = np.unique(bins, return_inverse=True, return_counts=True)
    return Reliability(
        np.bincount(groups, scores) / counts, np.bincount(groups, labels) / counts, counts
    )


def calibration_error(scores: Scores, labels: Labels) -> float:
    """Expected calibration error: how far the share of similar pairs is from their score."""
    bins = reliability(scores, labels)
    return float(np.average(np.abs(bins.scores - bins.similar), weights=bins.counts))


def measure(scores: Scores, labels: Labels, threshold: float) -> dict[str, float]:
    verdicts = scores >= threshold
    found = (verdicts & labels).sum()
    return {
        "accuracy": float(np.mean(verdicts == labels)),
        "precision": _ratio(found, verdicts.sum()),
        "recall": _ratio(found, labels.sum()),
        "f1": _ratio(2 * found, verdicts.sum() + labels.sum()),
        "auc": auc(scores, labels),
        "ece": calibration_error(scores, labels),
    }


def format_figure(value: float) -> str:
    """A share as a percentage, a count as it is, and a dash for an undefined figure."""
    if np.isnan(value):
        return "-"
    return str(value) if isinstance(value, int) else f"{100 * value:.2f}"
