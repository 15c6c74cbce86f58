"""The best tags under a linear-chain CRF, for many texts at once and with no padding."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def viterbi(
    emissions: NDArray[np.floating], lengths: Sequence[int], transitions: NDArray[np.floating]
) -> NDArray[np.intp]:
    """The tag of each of N characters, from `emissions` [N, K] of texts laid end to end.

    `transitions` is laid out as `jinyi.text.bio.allowed_steps`, with -inf for a forbidden step.
    """
    # In float32 the running score of a long text would swamp the differences between tags.
    transitions = transitions.astype(np.float64)
    opening, closing, steps = transitions[0, 1:], transitions[1:, 0], transitions[1:, 1:].T
    sizes = np.array(lengths)
    # Longest first, so that the texts which reach a position are always the first few.
    order = np.argsort(-sizes)
    firsts = (sizes.cumsum() - sizes)[order]
    reaching = np.searchsorted(-sizes[order], -np.arange(1, sizes.max())).tolist()

    best = opening + emissions[firsts]  # [B, K]
    came_from = np.empty(emissions.shape, np.min_scalar_type(len(steps)))
    for position, count in enumerate(reaching, start=1):
        rows = firsts[:count] + position
        scores = best[:count, None, :] + steps  # [B, to, from]
        came_from[rows] = scores.argmax(axis=2)
        best[:count] = scores.max(axis=2) + emissions[rows]

    tags = np.empty(len(emissions), np.intp)
    tags[firsts + sizes[order] - 1] = (best + closing).argmax(axis=1)
    for position in range(len(reaching), 0, -1):
        rows = firsts[: reaching[position - 1]] + position
        tags[rows - 1] = came_from[rows, tags[rows]]
    return tags
