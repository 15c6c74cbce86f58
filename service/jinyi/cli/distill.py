"""`jinyi distill`."""

from typing import Annotated

from typer import Option

from jinyi.cli import options as o
from jinyi.cli import train as t


def distill(
    files: o.Files,
    output: o.OutputFolder,
    teacher: Annotated[str, Option(metavar="BUNDLE", help="The trained bundle to learn from.")],
    dev: t.Dev = None,
    layers: Annotated[int, Option(min=1)] = 6,
    width: Annotated[int, Option(min=64, help="A multiple of 64.")] = 256,
    transfer: Annotated[
        int, Option(min=0, help="Unlabelled pairs to make for each labelled one.")
    ] = 10,
    lexicon: t.Lexicon = None,
    contrast: t.Contrast = 0,
    settings: t.Settings = None,
    epochs: t.Epochs = None,
    learning_rate: t.LearningRate = None,
    batch_size: t.BatchSize = None,
    early_exit: t.EarlyExit = True,
    seed: o.Seed = 0,
    text1_column: o.Text1Column = None,
    text2_column: o.Text2Column = None,
    label_column: o.LabelColumn = None,
    label_range: o.LabelRange = None,
) -> None:
    """Train a compact model to score as a trained bundle does."""
    from jinyi.bundle import Bundle
    from jinyi.tables import Columns
    from jinyi_training import distill as distillation
    from jinyi_training.options import TrainOptions

    options = TrainOptions(
        files,
        output,
        dev or [],
        lexicon=lexicon,
        settings=t.parsed_settings(settings),
        schedule=t.given(epochs=epochs, learning_rate=learning_rate, batch_size=batch_size),
        contrast=contrast,
        transfer=transfer,
        early_exit=early_exit,
        seed=seed,
        columns=Columns(text1_column, text2_column, label_column),
        label_range=label_range,
    )
    outcome = distillation.distill(Bundle.open(teacher), options, layers, width)
    t.print_outcome(outcome, "teacher", "student")
