"""What an exit computes: a guess at the model's final logit, from an earlier layer's states.

Shapes: T tokens of B pairs of up to S, H the encoder's width, K the features of a token.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from jinyi.text.packing import OVERLAP_STATES

_FEATURES = 64
_HIDDEN = 128
_ORDER_WEIGHT = 0.05


class Probe(nn.Module):
    """`exits/graph.py` is the same in ONNX."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.token = nn.Linear(width, _FEATURES, bias=False)
        self.role = nn.Embedding(2 * OVERLAP_STATES, _FEATURES)
        nn.init.zeros_(self.role.weight)
        self.hidden = nn.Linear(4 * _FEATURES + width, _HIDDEN)
        self.output = nn.Linear(_HIDDEN, 2)

    def forward(self, states: Tensor, feed: Mapping[str, Tensor]) -> Tensor:
        """[T, H] to [2, B]: the guess, and the risk that it is wrong."""
        # Padding repeats the pair's own first token, so a maximum needs no mask.
        grid, mask = feed["grid"].maximum(feed["starts"][:, None]), feed["mask"]
        roles = feed["types"] * OVERLAP_STATES + feed["overlap"]
        features = functional.embedding(grid, (self.token(states) + self.role(roles)).relu())
        second = feed["types"][grid] * mask
        sides = torch.stack([mask - second, second], 1).float()  # [B, 2, S]
        # Means, not sums: a text longer than any that it learnt from must not make a probe surer.
        a, b = (sides / sides.sum(2, keepdim=True).clamp(min=1) @ features).unbind(1)  # [B, K]
        pooled = [a + b, (a - b).abs(), a.minimum(b), features.max(1).values, states[grid[:, 0]]]
        both: Tensor = self.output(self.hidden(torch.cat(pooled, 1)).relu())
        return both.T


def loss(guess: Tensor, risk: Tensor, final: Tensor, new: bool) -> Tensor:
    """Summed over the pairs, whose whole model's logits are `final`.

    Only `new` pairs teach the risk: on those that it has seen, a probe errs too little.
    """
    final = final.expand_as(guess)
    error = (guess.detach().sigmoid() - final.sigmoid()).square()
    return (
        functional.binary_cross_entropy_with_logits(guess, final.sigmoid(), reduction="sum")
        # Scores near 0 and 1 hardly move the first term, and rankings need their order.
        + _ORDER_WEIGHT * functional.smooth_l1_loss(guess, final, reduction="sum")
        + new * functional.binary_cross_entropy_with_logits(risk, error, reduction="sum")
    )
