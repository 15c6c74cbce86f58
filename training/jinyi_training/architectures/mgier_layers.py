"""The encoding, correlation and fusion layers of MGIER (sections 3.2 to 3.4).

Shapes: U texts, B pairs, N and M positions, D the embeddings' width, H an LSTM's width, and F the
encoding's width, which is 3H. `graphs/mgier.py` is the same in ONNX.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

MASKED = -1e9
# On CPU, texts of like length go through the LSTMs this many at a time. Fewer would mean less
# padding, but each call costs a pass over the weights.
_CPU_GROUP = 128

# The sequences that each pooling joins. A name is the sentence (P or H), the layer (e for the
# encoding, in, out) and the granularity (c or w).
_POOLINGS = (
    (  # Eq. 6: In_P, In_H, In_global
        "P_e_c P_e_w P_in_c P_in_w",
        "H_e_c H_e_w H_in_c H_in_w",
        "P_in_c P_in_w H_in_c H_in_w",
    ),
    (  # Eq. 9: Out_w, Out_c, Out_global
        "P_e_w H_e_w P_out_w H_out_w",
        "P_e_c H_e_c P_out_c H_out_c",
        "P_out_c P_out_w H_out_c H_out_w",
    ),
)


def poolings(internal: bool, external: bool) -> list[list[list[str]]]:
    """Eq. 6 and 9, less the sequences that an ablation removes. A global one may be left empty."""
    kept = {"e": True, "in": internal, "out": external}
    return [
        [[name for name in line.split() if kept[name.split("_")[1]]] for line in equation]
        for equation in _POOLINGS
    ]


class States(NamedTuple):
    """Padded sequences. Padding repeats a real position, so a maximum needs no mask."""

    values: Tensor  # [U, N, F]
    mask: Tensor  # [U, N]

    def rows(self, numbers: Tensor) -> "States":
        return States(self.values.index_select(0, numbers), self.mask[numbers])


class Pooled(NamedTuple):
    """All that a pooling needs of a sequence, so that no sequences are ever joined."""

    total: Tensor  # [U, F]
    largest: Tensor  # [U, F]
    length: Tensor  # [U, 1]

    def rows(self, numbers: Tensor) -> "Pooled":
        return Pooled(*(part.index_select(0, numbers) for part in self))


class ResidualEncoder(nn.Module):
    """Eq. 1. The BiLSTM is two LSTMs, since a packed sequence misses the CPU's fused kernel."""

    def __init__(
        self, width: int, hidden: int, residual: bool, dropouts: tuple[float, float]
    ) -> None:
        super().__init__()
        self.residual, self.dropouts = residual, dropouts
        self.width = hidden * (3 if residual else 2)
        self.lstm = _lstm(width, hidden)
        self.ahead, self.back = (_lstm(hidden + width * residual, hidden) for _ in range(2))

    def forward(self, embedding: nn.Embedding, ids: Tensor, lengths: Tensor) -> States:
        """`ids` is [U, N]."""
        positions = torch.arange(ids.shape[1], device=ids.device)
        mask = positions < lengths[:, None]
        cells = torch.empty_like(ids)
        parts: list[Tensor] = []
        for rows in lengths.argsort(descending=True).split(len(ids) if ids.is_cuda else _CPU_GROUP):
            columns = torch.arange(len(rows), device=ids.device)[:, None]
            cells[rows] = sum(map(len, parts)) + positions * mask[rows] * len(rows) + columns
            embedded = embedding(ids[rows, : int(lengths[rows[0]])].T)
            parts.append(self._encode(embedded, lengths[rows]).flatten(0, 1))
        return States(functional.embedding(cells, torch.cat(parts)), mask)

    def _encode(self, embedded: Tensor, lengths: Tensor) -> Tensor:
        """[N, U, D] to [N, U, F]. Padding comes last in both directions, so it changes nothing."""
        steps = torch.arange(len(embedded), device=embedded.device)[:, None]
        columns = torch.arange(len(lengths), device=embedded.device)
        mirror = (torch.where(steps < lengths, lengths - 1 - steps, steps) * len(lengths)) + columns

        def reverse(x: Tensor) -> Tensor:
            return x.flatten(0, 1).index_select(0, mirror.flatten()).view_as(x)

        first = self.lstm(self._drop(embedded, self.dropouts[0]))[0]  # [N, U, H]
        joined = torch.cat([first, embedded.to(first.dtype)], 2) if self.residual else first
        ahead = self.ahead(self._drop(joined, self.dropouts[1]))[0]
        back = reverse(self.back(reverse(self._drop(joined, self.dropouts[1])))[0])
        return torch.cat([ahead, back, first] if self.residual else [ahead, back], 2)

    def _drop(self, x: Tensor, rate: float) -> Tensor:
        """As in Keras, which the paper used: one mask for all of a text's positions."""
        return x * functional.dropout(torch.ones_like(x[:1]), rate) if self.training else x


def _lstm(width: int, hidden: int) -> nn.LSTM:
    """An LSTM that starts as Keras's does, with its forget gate open."""
    lstm = nn.LSTM(width, hidden)
    inputs, recurrent, bias, second_bias = lstm.parameters()
    nn.init.xavier_uniform_(inputs)
    nn.init.orthogonal_(recurrent)
    nn.init.zeros_(bias)
    nn.init.zeros_(second_bias)
    nn.init.ones_(bias[hidden : 2 * hidden])
    return lstm


def align(a: States, b: States, scale: float) -> tuple[States, States]:
    """Soft alignment: each position of `a` as a weighted mean of `b`, and the reverse."""
    weights = (a.values @ b.values.mT).float() * scale  # Eq. 2 and 4: [U, N, M]

    def attend(logits: Tensor, other: States) -> Tensor:  # Eq. 3 and 5
        return logits.masked_fill(~other.mask[:, None], MASKED).softmax(2) @ other.values

    return States(attend(weights, b), a.mask), States(attend(weights.mT, a), b.mask)


def pool(states: States) -> Pooled:
    values, mask = states
    total = (values * mask[..., None].to(values.dtype)).sum(1)
    # Several times as fast as amax or max on CPU, counting the gradient.
    largest = functional.max_pool2d(values[:, None].permute(0, 3, 1, 2), (1, values.shape[1]))
    return Pooled(total.float(), largest.flatten(1).float(), mask.sum(1, keepdim=True))


def fuse(pooled: Mapping[str, Pooled], equations: Sequence[Sequence[Sequence[str]]]) -> Tensor:
    """Eq. 12: [B, 12F], and 2F fewer for each correlation that is left out."""

    def pooling(names: Sequence[str]) -> Tensor:  # A line of Eq. 6 or 9: [B, 2F]
        totals, maxima, lengths = map(torch.stack, zip(*(pooled[n] for n in names), strict=True))
        return torch.cat([totals.sum(0) / lengths.sum(0), maxima.amax(0)], 1)

    features = []
    for equation in equations:
        a, b, *overall = (pooling(names) for names in equation if names)
        features += [(a - b).abs(), a * b, *overall]  # Eq. 7 and 8; Eq. 10 and 11
    return torch.cat(features, 1)
