"""The student's loss: its teacher's score, hidden states and attention, and the true label.

Shapes: B pairs, S tokens, H an encoder's width, A its attention heads.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from jinyi.bundle import Calibration
from jinyi.tables import Pair
from jinyi_training.architectures.base import PairNetwork, Trainable, either_way
from jinyi_training.architectures.knowledge_bert import KnowledgeBert

_TEMPERATURE = 2
_SCORE_WEIGHT = 4
_STATE_WEIGHT = 2
_ATTENTION_WEIGHT = 0.5


def _layers(network: PairNetwork) -> list[Any]:
    """The layers of an encoder built like BERT's; none for any other network."""
    encoder = getattr(getattr(network, "bert", None), "encoder", None)
    layers = list(getattr(encoder, "layer", []))
    return layers if all(hasattr(layer.attention, "self") for layer in layers) else []


def _run(
    network: nn.Module, layers: Sequence[Any], inputs: dict[str, Tensor]
) -> tuple[dict[str, Tensor], list[Tensor], list[Tensor]]:
    """The output, and each layer's states [B, S, H] and attention [B, A, S, S] for the pairs."""
    states: list[Tensor] = []
    attention: list[Tensor] = []
    hooks = [layer.register_forward_hook(lambda _, __, out: states.append(out)) for layer in layers]
    hooks += [
        layer.attention.self.register_forward_hook(lambda _, __, out: attention.append(out[1]))
        for layer in layers
    ]
    output = network(**inputs)
    for hook in hooks:
        hook.remove()
    return output, states[: len(layers)], attention[: len(layers)]


class Lesson(Trainable[Pair]):
    """A pair whose label is NaN is taught by the teacher alone."""

    def __init__(self, student: KnowledgeBert, teacher: PairNetwork, scale: Calibration) -> None:
        super().__init__()
        self.student, self._scale = student, scale
        # In a tuple, so that the teacher is neither trained nor saved in checkpoints.
        self._teacher = (teacher.requires_grad_(False).eval(),)
        own, theirs = _layers(student), _layers(teacher)
        self._own: list[Any] = []
        self._theirs: list[Any] = []
        self.maps = nn.ModuleList()
        # With the same tokens on both sides, evenly spaced layers of the teacher guide the student.
        if isinstance(teacher, KnowledgeBert) and teacher.spec.window == student.spec.window:
            count = min(len(own), len(theirs))
            self._own, self._theirs = (
                [layers[(n + 1) * len(layers) // count - 1] for n in range(count)]
                for layers in (own, theirs)
            )
            widths = student.bert.config.hidden_size, teacher.bert.config.hidden_size
            self.maps.extend(nn.Linear(*widths) for _ in range(count))
            for network in (student, teacher):
                network.bert.set_attn_implementation("eager")

    def length(self, example: Pair) -> int:
        return self.student.length(example)

    def collate(self, examples: Sequence[Pair]) -> dict[str, Any]:
        pairs = either_way(examples)
        return {
            "own": self.student.inputs(pairs) | self.student.retrieval_inputs(examples),
            "theirs": self._teacher[0].inputs(pairs),
            "labels": torch.tensor([float(example.label) for example in examples]),
        }

    def forward(
        self, own: dict[str, Tensor], theirs: dict[str, Tensor], labels: Tensor
    ) -> dict[str, Tensor]:
        teacher = self._teacher[0].to(labels.device)
        taught, their_states, their_attention = _run(teacher, self._theirs, theirs)
        target = taught["logits"].float() / self._scale.temperature + self._scale.bias
        labels = torch.where(labels.isnan(), target.sigmoid(), labels)
        output, states, attention = _run(self.student, self._own, own | {"labels": labels})
        loss = output["loss"] + _SCORE_WEIGHT * functional.binary_cross_entropy_with_logits(
            output["logits"] / _TEMPERATURE, (target / _TEMPERATURE).sigmoid()
        )
        real = own["mask"].bool()
        for n, project in enumerate(self.maps):
            error = functional.mse_loss(
                project(states[n][real]).float(), their_states[n][real].float()
            )
            # Heads are averaged in groups, so that both sides have as many.
            groups = math.gcd(attention[n].shape[1], their_attention[n].shape[1])
            mine, wanted = (
                heads.float().unflatten(1, (groups, -1)).mean(2).transpose(1, 2)[real]
                for heads in (attention[n], their_attention[n])
            )
            surprise = -(wanted * (mine + 1e-8).log()).sum(-1).mean()
            loss = loss + (_STATE_WEIGHT * error + _ATTENTION_WEIGHT * surprise) / len(self.maps)
        return {"loss": loss, "logits": output["logits"]}
