"""int8 for dense layers: a scale for each weight column, and one fixed scale for the input.

Shapes: N sampled tokens, K inputs, M outputs.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_ROWS_A_BATCH = 256
_ROWS_TO_CHOOSE_ON = 1500
_CLIPS = (1.0, 0.8, 0.6)
_ALPHAS = (0.6, 0.85)
# Smoothing is one more pass over the input when serving, so it must remove this much of the error.
_SMOOTHING_MUST_LEAVE = 0.5
_DAMPING = 0.1
_BLOCK = 64


class Samples:
    """What each dense layer's input looks like on real text: its extremes, and some rows."""

    def __init__(self) -> None:
        self.rows: dict[str, list[Floats]] = defaultdict(list)
        self.extremes: dict[str, list[Floats]] = defaultdict(list)
        self._random = np.random.default_rng(0)

    def add(self, inputs: Mapping[str, Floats]) -> None:
        for group, x in inputs.items():
            self.rows[group].append(x[self._random.permutation(len(x))[:_ROWS_A_BATCH]])
            self.extremes[group] += [x.min(axis=0), x.max(axis=0)]


class _Input(NamedTuple):
    error: float
    smoothing: Floats  # [K] the input is multiplied by this, and the weights divided
    scale: float
    zero: float


def _column_scales(weights: Floats) -> Floats:
    # A CPU without VNNI adds the products of two neighbouring inputs in 16 bits, and saturates.
    # Keeping each such two weights within 128 together makes that sum exact: 128 * 255 < 2 ** 15.
    neighbours = weights[0:-1:2] + weights[1::2]
    scales: Floats = np.abs(np.concatenate([weights, neighbours])).max(axis=0, initial=1e-8) / 127
    return scales


def _rounded(weights: Floats, x: Floats) -> NDArray[np.int8]:
    """Round row by row, each making up for the errors before it as far as their inputs correlate.

    This is GPTQ (Frantar et al. 2022), in its LDL form. `weights` is already in steps of its scale.
    """
    hessian = (x.T @ x).astype(np.float64)[::-1, ::-1]
    diagonal = np.diag(hessian)
    damping = _DAMPING * np.median(diagonal) + 1e-4 * diagonal + 1e-6
    factor = np.linalg.cholesky(hessian + np.diag(damping))[::-1, ::-1]
    feedback = np.ascontiguousarray((factor / np.diag(factor)).T, np.float32)  # [K, K]
    whole, errors = np.zeros_like(weights), np.zeros_like(weights)
    for start in range(0, len(weights), _BLOCK):
        block = slice(start, start + _BLOCK)
        targets = weights[block] + feedback[block, :start] @ errors[:start]
        for k, target in enumerate(targets, start):
            row = np.rint(target + feedback[k, start:k] @ errors[start:k]).clip(-127, 127)
            whole[k] = row.clip(-128 - whole[k - 1], 128 - whole[k - 1]) if k % 2 else row
            errors[k] = weights[k] - whole[k]
    return np.ascontiguousarray(whole, np.int8)


def _best_range(x: Floats, extremes: Floats, weights: Floats, smoothing: Floats) -> _Input:
    """The clipping range with the least expected squared error in the layer's output."""
    x, extremes, weights = x * smoothing, extremes * smoothing, weights / smoothing[:, None]
    weight_error = x.var(axis=0).sum() * np.square(_column_scales(weights)).sum() / 12
    gains = np.square(weights).sum(axis=1)  # [K]
    candidates = []
    for clip in _CLIPS:
        low, high = min(float(extremes.min()), 0.0), max(float(extremes.max()), 1e-6)
        low, high = max(low, -clip * max(high, -low)), min(high, clip * max(high, -low))
        scale = (high - low) / 255
        zero = round(-low / scale)
        rounded = np.clip(np.rint(x / scale), -zero, 255 - zero) * scale
        # Rounding with feedback leaves about a third of the weights' plain error.
        error = np.square(rounded - x).mean(axis=0) @ gains + weight_error / 3
        candidates.append(_Input(float(error), smoothing, scale, zero))
    return min(candidates, key=lambda candidate: candidate.error)


def _best_input(x: Floats, extremes: Floats, weights: Floats) -> _Input:
    """SmoothQuant (Xiao et al. 2023) where it pays: outliers' range moves to the weights."""
    x = x[:: max(1, len(x) // _ROWS_TO_CHOOSE_ON)]
    reach = np.maximum(np.abs(extremes).max(axis=0), 1e-3)
    weight_reach = np.maximum(np.abs(weights).max(axis=1), 1e-5)
    plain = _best_range(x, extremes, weights, np.ones_like(reach))
    smoothed = min(
        (_best_range(x, extremes, weights, weight_reach ** (1 - a) / reach**a) for a in _ALPHAS),
        key=lambda candidate: candidate.error,
    )
    return smoothed if smoothed.error < _SMOOTHING_MUST_LEAVE * plain.error else plain


def quantize(
    stored: Mapping[str, NDArray[Any]],
    groups: Mapping[str, list[str]],
    samples: Samples,
    self_scaled: Collection[str],
) -> dict[str, NDArray[Any]]:
    """The tensors of the int8 graphs.

    `groups` names the layers that share each input; the `self_scaled` need no input scale.
    """
    tensors: dict[str, NDArray[Any]] = {}
    for group, names in groups.items():
        x = np.concatenate(samples.rows[group])  # [N, K]
        weights = np.concatenate([stored[f"{name}.weight"] for name in names]).T  # [K, M]
        weights = np.ascontiguousarray(weights, np.float32)
        if group not in self_scaled:
            chosen = _best_input(x, np.stack(samples.extremes[group]), weights)
            tensors[f"{group}.input_scale"] = np.array(chosen.scale, np.float32)
            tensors[f"{group}.input_zero"] = np.array(chosen.zero, np.float32)
            if (chosen.smoothing != 1).any():
                tensors[f"{group}.smoothing"] = chosen.smoothing
                x, weights = x * chosen.smoothing, weights / chosen.smoothing[:, None]
        scales = _column_scales(weights)
        whole = _rounded(weights / scales, x)
        for name, columns in zip(names, np.split(np.arange(len(scales)), len(names)), strict=True):
            tensors[f"{name}.int8"] = np.ascontiguousarray(whole[:, columns])
            tensors[f"{name}.scale"] = scales[columns]
    return tensors
