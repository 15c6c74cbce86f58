"""What a training run is told."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from jinyi.errors import InputError
from jinyi.tables import Columns

Settings = TypeVar("Settings", bound=BaseModel)


@dataclass(frozen=True)
class Schedule:
    """The optimiser's settings. Each architecture has its own defaults."""

    epochs: float
    learning_rate: float
    batch_size: int
    patience: int = 5
    """Evaluations without a better dev figure before training stops."""
    final_rate: float = 0.1
    """The learning rate falls linearly to this share of its peak."""
    warmup: float = 0.05
    eval_steps: int | None = None
    """None evaluates once an epoch."""


@dataclass(frozen=True)
class TrainOptions:
    files: list[Path]
    output: Path
    dev: list[Path] = field(default_factory=list)
    architecture: str | None = None
    start: str | None = None
    """A bundle to train further."""
    backbone: str | None = None
    lexicon: Path | None = None
    user_dict: Path | None = None
    window: int | None = None
    settings: dict[str, str] = field(default_factory=dict)
    """The architecture's own settings."""
    schedule: dict[str, float] = field(default_factory=dict)
    """Changes to the architecture's Schedule."""
    contrast: int = 0
    replay: int = 0
    rehearse: bool = True
    blend: float = 0.0
    faq_pairs: int = 8
    transfer: int = 0
    """In distillation, the unlabelled pairs made for each labelled one."""
    early_exit: bool = True
    seed: int = 0
    columns: Columns = field(default_factory=Columns)
    label_range: tuple[float, float] | None = None


def parse_settings(kind: type[Settings], values: dict[str, object]) -> Settings:
    """Check `--set` values against an architecture's settings."""
    if unknown := values.keys() - kind.model_fields.keys():
        known = ", ".join(kind.model_fields)
        raise InputError(f"--set {min(unknown)}: no such setting; this architecture has {known}")
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"--set {'.'.join(map(str, first['loc']))}: {first['msg']}") from error
