"""A linear-chain conditional random field (Lafferty et al. 2001) over BIO tags.

Shapes: B texts, L characters, K tags. Decoding is `jinyi.models.viterbi`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from jinyi.text.bio import allowed_steps

# Not -inf, whose gradient through logsumexp is NaN.
_FORBIDDEN = -1e4


class Crf(nn.Module):
    allowed: Tensor

    def __init__(self, tags: Sequence[str]) -> None:
        super().__init__()
        self.register_buffer("allowed", torch.from_numpy(allowed_steps(tags)), persistent=False)
        self.transitions = nn.Parameter(torch.zeros(self.allowed.shape))  # [K + 1, K + 1]

    def forward(self, emissions: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
        """-log P(tags | text), [B], from `emissions` [B, L, K] and `tags` [B, L], both padded."""
        transitions = self.transitions.masked_fill(~self.allowed, _FORBIDDEN)
        opening, closing, steps = transitions[0, 1:], transitions[1:, 0], transitions[1:, 1:]
        texts, last = torch.arange(len(tags), device=tags.device), lengths - 1
        real = torch.arange(tags.shape[1], device=tags.device) < lengths[:, None]  # [B, L]

        entering = torch.cat([opening[tags[:, :1]], steps[tags[:, :-1], tags[:, 1:]]], dim=1)
        emitted = emissions.gather(2, tags[..., None])[..., 0]
        path = ((entering + emitted) * real).sum(1) + closing[tags[texts, last]]

        # The forward algorithm. It runs on through the padding, and is read at each text's end.
        first, *rest = emissions.unbind(1)
        totals = [opening + first]  # each [B, K]
        for emission in rest:
            totals.append((totals[-1][:, :, None] + steps).logsumexp(1) + emission)
        return (torch.stack(totals, dim=1)[texts, last] + closing).logsumexp(1) - path
