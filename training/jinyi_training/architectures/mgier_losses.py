"""The losses of MGIER (section 3.6), as means over the batch. Logits and labels are [B]."""

import torch
from torch import Tensor
from torch.nn import functional


def _step(x: Tensor) -> Tensor:
    """Eq. 15."""
    return (x.sign() + 1) / 2


def modified(logits: Tensor, labels: Tensor, margin: float) -> Tensor:
    """Eq. 13: cross-entropy, less the pairs that are already past the margin on the right side.

    A soft label between `1 - margin` and `margin` has no side, so its pair always counts.
    """
    scores = logits.detach().sigmoid()
    weights = (  # Eq. 14
        1
        - _step(labels - margin) * _step(scores - margin)
        - _step(1 - margin - labels) * _step(1 - margin - scores)
    )
    return functional.binary_cross_entropy_with_logits(logits, labels, weights)


def equilibrium(logits: Tensor, labels: Tensor) -> Tensor:
    """Eq. 16. The factor is part of the loss, so the gradient flows through it too."""
    factor = functional.mse_loss(logits.sigmoid(), labels) / 2  # Eq. 17
    similar = labels * functional.logsigmoid(logits)
    different = (1 - labels) * functional.logsigmoid(-logits)
    return -torch.mean(factor * similar + (1 - factor) * different)
