"""Sequences laid end to end with no padding, and the indices that attention needs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

OVERLAP_STATES = 6


def pack(ids: NDArray[np.int64], lengths: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
    """The inputs that every packed graph chooses from, for T tokens in B sequences of up to S."""
    bounds = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=bounds[1:])
    columns = np.arange(lengths.max())
    mask = columns < lengths[:, None]
    # The grid's cells that hold a token, in order, and then those that are padding.
    cells = np.argsort(~mask, axis=None, kind="stable").astype(np.int32)
    return {
        "ids": ids,  # [T]
        "positions": cells[: len(ids)] % len(columns),  # [T]
        "starts": bounds[:-1],  # [B] each sequence's first token
        "mask": mask.astype(np.int32),  # [B, S]
        "grid": ((bounds[:-1, None] + columns) * mask).astype(np.int32),  # [B, S] a cell's token
        "cells": cells[: len(ids)],  # [T] a token's cell
        "token_offset": cells.reshape(mask.shape),  # [B, S] for PackedMultiHeadAttention
        "bounds": bounds,  # [B + 1] for PackedMultiHeadAttention
    }


def overlap(ids: NDArray[np.int64], texts: NDArray[np.int64]) -> NDArray[np.int64]:
    """How much of each token's surroundings also occurs in the other text of its pair.

    `texts` numbers each token's text, 2n and 2n + 1 for pair n, and is -1 for special tokens.
    States: 0 a special token; 1 not in the other text; 2 in it; 3 with its left neighbour too;
    4 with its right neighbour; 5 with both. Swapped roles (北京飞上海, 上海飞北京) show as a 2.
    """
    real = texts >= 0
    # Special tokens all read as 0, so that two texts agree on where a text starts and ends.
    plain = np.where(real, ids + 1, 0)
    # Keys are pair, next token, token and side: 23, 20, 20 and 1 bits. With the pair first they
    # are nearly in order, which makes the search several times as fast.
    places = texts >> 1 << 41 | texts & 1
    singles = places | plain << 1
    doubles = np.maximum(places[:-1], places[1:]) | plain[1:] << 21 | plain[:-1] << 1
    state = 1 + _has_twin(singles).astype(np.int64)
    shared = _has_twin(doubles)
    state[1:] += shared
    state[:-1] += 2 * shared
    return state * real


def _has_twin(keys: NDArray[np.int64]) -> NDArray[np.bool_]:
    ordered, twins = np.sort(keys), keys ^ 1
    found: NDArray[np.bool_] = ordered.take(ordered.searchsorted(twins), mode="clip") == twins
    return found
