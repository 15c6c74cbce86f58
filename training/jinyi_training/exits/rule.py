"""When a pair leaves: the risk below which a probe's guess is taken, and the choice of that limit.

Shapes: N pairs, E exits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jinyi.bundle import Calibration
from jinyi.models.pair import calibrated

Floats = NDArray[np.floating]

BAND = 1 / 8
"""Over this much risk above a limit, a guess is blended in, so that no score has a jump."""

# What a calibrated model may lose: of its Brier score, and of its accuracy.
_BUDGET = 0.002
# And of its AUC. Sure scores hardly count in the other two, and high thresholds need their order.
_AUC_BUDGET = 0.003
# Added to each sum of losses, since a small sample may just lack the pairs that go wrong.
_UNSEEN_ERROR = 0.5
FEWEST_PAIRS = round(_UNSEEN_ERROR / _BUDGET)
_PRICES = np.arange(-4, -12, -1 / 16)


def _expected_auc(scores: Floats, chances: Floats) -> float:
    """The AUC of `scores` if each pair is similar with its chance."""
    similar = chances[scores.argsort()]
    different_below = np.cumsum(1 - similar) - (1 - similar) / 2
    return float(similar @ different_below / (similar.sum() * (1 - similar).sum()))


class Guesses(NamedTuple):
    early: Floats  # [E, N] logits
    risks: Floats  # [E, N] the log-odds of the squared error that each probe expects of its score
    final: Floats  # [N]

    def _weights(self, limits: Floats) -> Floats:
        return np.clip((limits[:, None] - self.risks) / BAND + 1, 0, 1)

    def logits(self, limits: Floats) -> Floats:
        logits = self.final
        for guess, weight in zip(self.early[::-1], self._weights(limits)[::-1], strict=True):
            logits = logits + weight * (guess - logits)
        return logits

    def exits(self, limits: Floats) -> NDArray[np.intp]:
        """The exit that each pair takes, or E for none."""
        staying: NDArray[np.intp] = np.cumprod(self._weights(limits) < 1, axis=0).sum(axis=0)
        return staying

    def within_budget(self, limits: Floats) -> bool:
        found, full = (calibrated(z, Calibration()) for z in (self.logits(limits), self.final))
        brier = np.square(found - full).sum()
        accuracy = np.abs(2 * full - 1) @ ((found >= 0.5) != (full >= 0.5))
        ranking = _expected_auc(full, full) - _expected_auc(found, full)
        allowed = _BUDGET * len(full) - _UNSEEN_ERROR
        return bool(max(brier, accuracy) <= allowed and ranking <= _AUC_BUDGET)

    def without(self, number: int) -> "Guesses":
        return Guesses(
            np.delete(self.early, number, 0), np.delete(self.risks, number, 0), self.final
        )


class Rule(NamedTuple):
    depths: list[int]
    limits: Floats  # [E]
    dev: Guesses


def choose_rule(
    depths: list[int], layers: int, cost: float, kinds: Sequence[Guesses]
) -> Rule | None:
    """The exits that pay on the first kind of pairs, and limits that keep every kind in budget.

    An exit takes as long as `cost` layers.
    """
    if not depths:
        return None
    # Every exit may take the same risk for each layer that it saves. The last layer costs little.
    saved = layers - 1 - np.array(depths)
    candidates = (price + np.log(saved) for price in _PRICES)
    limits = next((each for each in candidates if all(k.within_budget(each) for k in kinds)), None)
    if limits is None:
        return None
    leaving = np.bincount(kinds[0].exits(limits), minlength=len(depths) + 1)
    arriving = leaving[::-1].cumsum()[::-1]
    gains = leaving[:-1] * np.diff([*depths, layers - 1]) - cost * arriving[:-1]
    if gains[worst := int(gains.argmin())] > 0:
        return Rule(depths, limits, kinds[0])
    fewer = depths[:worst] + depths[worst + 1 :]
    return choose_rule(fewer, layers, cost, [kind.without(worst) for kind in kinds])
