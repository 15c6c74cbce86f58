"""What the training loop and the exporter ask of an architecture."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save
from torch import Tensor, nn

from jinyi.bundle import Bundle, Manifest
from jinyi.evaluation.labelled import texts_of
from jinyi.models.base import plan
from jinyi.models.pair import ordered
from jinyi.tables import Pair
from jinyi.text.encoding import PairEncoder, TextPair
from jinyi_training.options import Schedule, TrainOptions

WEIGHTS = "weights.safetensors"
EXITS = "exits.safetensors"
CONFIG = "config.json"

Example = TypeVar("Example")


class Trainable(nn.Module, ABC, Generic[Example]):
    """What the loop needs: `forward(**collate(examples))` returns `loss` and `logits`."""

    @abstractmethod
    def length(self, example: Example) -> int: ...

    @abstractmethod
    def collate(self, examples: Sequence[Example]) -> dict[str, Any]: ...

    def rate_factor(self, parameter: str) -> float:
        """How many times the learning rate this parameter gets."""
        return 1.0


class Network(Trainable[Example]):
    """A model, and the folder that holds its vocabularies, lexicon and `config.json`."""

    task: ClassVar[str]
    schedule: Schedule
    folder: Path

    @classmethod
    @abstractmethod
    def create(
        cls, folder: Path, options: TrainOptions, start: Bundle | None, examples: Sequence[Example]
    ) -> Self:
        """Fill the empty `folder`, and start from `start`'s weights if it is given."""

    @classmethod
    @abstractmethod
    def load(cls, folder: Path) -> Self:
        """The network stored in a bundle."""

    @abstractmethod
    def write_graphs(self, folder: Path, samples: Sequence[Example]) -> Manifest:
        """Add the ONNX graphs to `folder`, which already holds the weights, and describe them."""

    def save_weights(self, folder: Path) -> None:
        tensors = {
            name: (value.half() if value.is_floating_point() else value).cpu().contiguous().clone()
            for name, value in self.state_dict().items()
        }
        (folder / WEIGHTS).write_bytes(save(tensors))

    def load_weights(self, folder: Path) -> Self:
        self.load_state_dict(load_file(folder / WEIGHTS))
        return self.eval()


AnyNetwork = Network[Any]


def either_way(examples: Sequence[Pair]) -> list[TextPair]:
    """Each pair in a random order. The batch is the seed, so a resumed run draws the same."""
    pairs = texts_of(examples)
    rng = random.Random(repr(pairs))
    return [(b, a) if rng.random() < 0.5 else (a, b) for a, b in pairs]


class PairNetwork(Network[Pair]):
    """A network whose `logits` has one value for each pair of normalised texts."""

    task = "similarity"
    encoder: PairEncoder
    shifts_scores = False
    """Whether its loss moves the decision point, so that calibration must fit a bias too."""

    @abstractmethod
    def inputs(self, pairs: Sequence[TextPair]) -> dict[str, Tensor]:
        """The arguments of `forward`, less `labels`, without which it returns no loss."""

    def length(self, example: Pair) -> int:
        return len(example.text1) + len(example.text2)

    def collate(self, examples: Sequence[Pair]) -> dict[str, Tensor]:
        pairs = either_way(examples) if self.training else ordered(texts_of(examples))
        return self.inputs(pairs) | {"labels": torch.tensor([float(e.label) for e in examples])}

    def batches(self, pairs: Sequence[TextPair]) -> Iterator[tuple[list[int], dict[str, Tensor]]]:
        """The pairs' numbers and inputs, in the order that serving uses, grouped by length."""
        device = next(self.parameters()).device
        for numbers in plan([len(a) + len(b) + 3 for a, b in pairs], budget=4096, streams=1):
            inputs = self.inputs(ordered([pairs[number] for number in numbers]))
            yield numbers, {name: value.to(device) for name, value in inputs.items()}

    @torch.no_grad()
    def predict(self, pairs: Sequence[TextPair]) -> NDArray[np.float32]:
        """The logit of each pair."""
        self.eval()
        logits = np.empty(len(pairs), np.float32)
        for numbers, inputs in self.batches(pairs):
            logits[numbers] = self(**inputs)["logits"].float().cpu().numpy()
        return logits
