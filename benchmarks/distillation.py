"""A distilled student against the same student trained on the labels alone, for as many steps."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from benchmarks import cli
from jinyi.bundle import Bundle
from jinyi.cli.options import print_figures
from jinyi_training.distill import distill, load_teacher, untrained_student
from jinyi_training.options import TrainOptions
from jinyi_training.train import train


def main(
    pairs: Annotated[Path, Argument(help="Labelled pairs to train on.")],
    dev: Annotated[Path, Option()],
    teacher: str = "default",
    layers: int = 2,
    width: int = 128,
    transfer: int = 5,
) -> None:
    """Print each model's dev figures. The student without a teacher keeps its best epoch."""
    source = Bundle.open(teacher)
    with tempfile.TemporaryDirectory() as folder:
        options = TrainOptions([pairs], Path(folder, "student"), [dev], transfer=transfer)
        taught = distill(source, options, layers, width)
        options = dataclasses.replace(options, schedule={"epochs": 1 + transfer})
        with untrained_student(source, load_teacher(source), options, layers, width) as plain:
            alone = train(plain)
    assert taught.before
    print_figures(
        {"teacher": taught.before, "distilled": taught.after, "labels alone": alone.after}
    )


if __name__ == "__main__":
    cli.run(main)
