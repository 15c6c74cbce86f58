"""What differs between kinds of data: how it is read, measured, checked and reported."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Generic

from jinyi.bundle import Bundle, Manifest
from jinyi_training.architectures.base import Example
from jinyi_training.options import TrainOptions

_TASKS = {
    "similarity": "jinyi_training.similarity.task:SimilarityTask",
    "entities": "jinyi_training.entities.task:EntityTask",
}


class Task(ABC, Generic[Example]):
    """`network` is always one whose `task` names this class."""

    @abstractmethod
    def read(self, files: Sequence[Path], options: TrainOptions) -> list[Example]: ...

    @abstractmethod
    def splits(self, options: TrainOptions) -> tuple[list[Example], list[Example]]:
        """Checked training and dev examples; dev is held out if no file gives it."""

    def enrich(
        self, train: list[Example], options: TrainOptions, start: Bundle | None
    ) -> list[Example]:
        """The examples to train on, with any that are generated from them."""
        return train

    @abstractmethod
    def dev_figure(self, network: Any, dev: Sequence[Example]) -> float:
        """The figure that picks the best checkpoint; higher is better."""

    @abstractmethod
    def verify(self, network: Any, bundle: Bundle, examples: Sequence[Example]) -> Manifest:
        """Fail unless the graphs agree with PyTorch. Returns the manifest with its checks."""

    def add_exits(
        self, network: Any, bundle: Bundle, samples: Sequence[Example], dev: Sequence[Example]
    ) -> Manifest:
        """Let the verified CPU graph skip layers for easy inputs, if the model allows it."""
        return bundle.manifest

    def calibrate(self, network: Any, bundle: Bundle, dev: Sequence[Example]) -> Manifest:
        return bundle.manifest

    @abstractmethod
    def figures(self, bundle: Bundle, dev: Sequence[Example]) -> dict[str, float]:
        """Shares from 0 to 1, by name, measured on the bundle as it is served."""


def task_named(name: str) -> Task[Any]:
    task: Task[Any] = resolve_name(_TASKS[name])()
    return task
