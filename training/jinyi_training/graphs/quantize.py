"""int8 for dense layers: a scale for each weight column, and one fixed scale for the input.

Shapes: N sampled tokens, K inputs, M outputs.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_ROWS_A_BATCH = 128
_CLIPS = (1.0, 0.8, 0.6)
_ALPHAS = (0.5, 0.75)
# Smoothing is one more pass over the input when serving, so it must remove this much of the error.
_SMOOTHING_MUST_LEAVE = 0.4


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


def _rounded_weights(weights: Floats) -> tuple[Floats, Floats]:
    # A CPU without VNNI adds the products of two neighbouring inputs in 16 bits, and saturates.
    # Keeping each such two weights within 128 together makes that sum exact: 128 * 255 < 2 ** 15.
    neighbours = weights[0:-1:2] + weights[1::2]
    scale = np.abs(np.concatenate([weights, neighbours])).max(axis=0, initial=1e-8) / 127  # [M]
    return np.rint(weights / scale), scale


def _best_input(x: Floats, extremes: Floats, weights: Floats, smoothing: Floats) -> _Input:
    """The clipping range with the least expected squared error in the layer's output."""
    x, extremes, weights = x * smoothing, extremes * smoothing, weights / smoothing[:, None]
    whole, scales = _rounded_weights(weights)
    weight_error = x.var(axis=0) @ np.square(whole * scales - weights).sum(axis=1)
    gains = np.square(weights).sum(axis=1)  # [K]
    candidates = []
    for clip in _CLIPS:
        low, high = min(float(extremes.min()), 0.0), max(float(extremes.max()), 1e-6)
        low, high = max(low, -clip * max(high, -low)), min(high, clip * max(high, -low))
        scale = (high - low) / 255
        zero = round(-low / scale)
        rounded = np.clip(np.rint(x / scale), -zero, 255 - zero) * scale
        error = np.square(rounded - x).mean(axis=0) @ gains + weight_error
        candidates.append(_Input(float(error), smoothing, scale, zero))
    return min(candidates, key=lambda candidate: candidate.error)


def quantize(
    stored: Mapping[str, NDArray[Any]],
    groups: Mapping[str, list[str]],
    samples: Samples,
    self_scaled: list[str],
) -> dict[str, NDArray[Any]]:
    """The tensors of the int8 graphs.

    `groups` names the layers that share each input; `self_scaled` layers need no input scale.
    """
    tensors: dict[str, NDArray[Any]] = {}

    def store(name: str, weights: Floats) -> Floats:
        """Returns each weight's rounding error."""
        whole, tensors[f"{name}.scale"] = _rounded_weights(weights)
        tensors[f"{name}.int8"] = np.ascontiguousarray(whole, np.int8)
        error: Floats = whole * tensors[f"{name}.scale"] - weights
        return error

    for name in self_scaled:
        store(name, stored[f"{name}.weight"].astype(np.float32).T)
    for group, names in groups.items():
        x, extremes = np.concatenate(samples.rows[group]), np.stack(samples.extremes[group])
        layers = {name: stored[f"{name}.weight"].astype(np.float32).T for name in names}  # [K, M]
        joined = np.concatenate(list(layers.values()), axis=1)
        # SmoothQuant (Xiao et al. 2023): move the range of outlying inputs into the weights.
        reach = np.maximum(np.abs(extremes).max(axis=0), 1e-3)
        weight_reach = np.maximum(np.abs(joined).max(axis=1), 1e-5)
        chosen, *others = (
            _best_input(x, extremes, joined, smoothing)
            for smoothing in (
                np.ones_like(reach),
                *(weight_reach ** (1 - a) / reach**a for a in _ALPHAS),
            )
        )
        smoothed = min(others, key=lambda candidate: candidate.error)
        if smoothed.error < _SMOOTHING_MUST_LEAVE * chosen.error:
            chosen = smoothed
            tensors[f"{group}.smoothing"] = chosen.smoothing
        tensors[f"{group}.input_scale"] = np.array(chosen.scale, np.float32)
        tensors[f"{group}.input_zero"] = np.array(chosen.zero, np.float32)
        mean = x.mean(axis=0) * chosen.smoothing
        for name, weights in layers.items():
            # The bias takes up the mean of the weights' rounding error.
            drift = mean @ store(name, weights / chosen.smoothing[:, None])
            tensors[f"{name}.int8_bias"] = stored[f"{name}.bias"].astype(np.float32) - drift
    return tensors
