"""`jinyi train` and `jinyi export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from jinyi.cli import options as o
from jinyi.errors import InputError

if TYPE_CHECKING:
    from jinyi_training.train import Outcome

Dev = Annotated[
    list[Path] | None,
    Option(exists=True, dir_okay=False, help="Data to choose and calibrate on; else a tenth."),
]
Epochs = Annotated[float | None, Option(min=0.001, help="Passes over the data, at most.")]
LearningRate = Annotated[float | None, Option(min=0, help="The peak learning rate.")]
Lexicon = Annotated[
    Path | None, Option(exists=True, file_okay=False, help="Word vectors from `jinyi vectors`.")
]
Contrast = Annotated[
    int, Option(min=0, help="Add this many pairs made by small edits to your sentences.")
]
EarlyExit = Annotated[
    bool, Option(help="On CPU, let a pair skip BERT's later layers once its score is settled.")
]
BatchSize = Annotated[int | None, Option(min=1)]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="A setting of the architecture.")
]


def parsed_settings(settings: list[str] | None) -> dict[str, str]:
    if malformed := [setting for setting in settings or [] if "=" not in setting]:
        raise InputError(f"--set {malformed[0]}: expected NAME=VALUE")
    return dict(setting.split("=", 1) for setting in settings or [])


def given(**values: float | None) -> dict[str, float]:
    return {name: value for name, value in values.items() if value is not None}


def print_outcome(outcome: "Outcome", before: str, after: str) -> None:
    print(f"On {outcome.dev_size:,} dev examples, in percent:")
    o.print_figures(({before: outcome.before} if outcome.before else {}) | {after: outcome.after})
    print(f"Wrote {outcome.bundle.id}. Serve it with: jinyi serve --model {outcome.bundle.path}")


def train(
    files: o.Files,
    output: o.OutputFolder,
    dev: Dev = None,
    arch: Annotated[str | None, Option(help="knowledge-bert (the default), mgier or ner.")] = None,
    start: Annotated[
        str | None, Option("--from", metavar="BUNDLE", help="A bundle to train further.")
    ] = None,
    backbone: Annotated[
        str | None, Option(help="A pretrained encoder: hub name or folder.")
    ] = None,
    lexicon: Lexicon = None,
    user_dict: o.UserDict = None,
    window: Annotated[int | None, Option(min=1, help="The tokens read of each text.")] = None,
    settings: Settings = None,
    epochs: Epochs = None,
    learning_rate: LearningRate = None,
    batch_size: BatchSize = None,
    patience: Annotated[
        int | None, Option(min=1, help="Stop after this many evaluations without a gain.")
    ] = None,
    eval_steps: Annotated[
        int | None, Option(min=1, help="Steps between evaluations; else an epoch.")
    ] = None,
    contrast: Contrast = 0,
    replay: Annotated[
        int,
        Option(
            min=0, help="Add this many new pairs of your sentences, scored by the --from model."
        ),
    ] = 0,
    rehearse: Annotated[
        bool, Option(help="Mix in general questions, so that the --from model stays general.")
    ] = True,
    blend: Annotated[
        float, Option(min=0, max=1, help="Mix this share of the starting weights into the result.")
    ] = 0.0,
    faq_pairs: Annotated[int, Option(min=2, help="Pairs to make for each FAQ phrasing.")] = 8,
    early_exit: EarlyExit = True,
    seed: o.Seed = 0,
    text1_column: o.Text1Column = None,
    text2_column: o.Text2Column = None,
    label_column: o.LabelColumn = None,
    question_column: o.QuestionColumn = None,
    answer_column: o.AnswerColumn = None,
    label_range: o.LabelRange = None,
) -> None:
    """Train on labelled pairs, FAQs or tagged texts, and write a bundle ready to serve.

    With neither --from nor --backbone, encoders start from the default model. To resume an
    interrupted run, repeat its command.
    """
    from jinyi.tables import Columns
    from jinyi_training import train as training
    from jinyi_training.options import TrainOptions

    options = TrainOptions(
        files=files,
        output=output,
        dev=dev or [],
        architecture=arch,
        start=start,
        backbone=backbone,
        lexicon=lexicon,
        user_dict=user_dict,
        window=window,
        settings=parsed_settings(settings),
        schedule=given(
            epochs=epochs,
            learning_rate=learning_rate,
            batch_size=batch_size,
            patience=patience,
            eval_steps=eval_steps,
        ),
        contrast=contrast,
        replay=replay,
        rehearse=rehearse,
        blend=blend,
        faq_pairs=faq_pairs,
        early_exit=early_exit,
        seed=seed,
        columns=Columns(text1_column, text2_column, label_column, question_column, answer_column),
        label_range=label_range,
    )
    print_outcome(training.train(options), "before", "after")


def export(
    files: o.Files,
    output: o.OutputFolder,
    model: o.ModelOption = "default",
    early_exit: EarlyExit = True,
    text1_column: o.Text1Column = None,
    text2_column: o.Text2Column = None,
    label_column: o.LabelColumn = None,
    label_range: o.LabelRange = None,
) -> None:
    """Build a bundle's ONNX graphs again from its weights, fitting and checking them on FILE."""
    from jinyi.bundle import Bundle
    from jinyi.tables import Columns
    from jinyi_training.export import export_again
    from jinyi_training.options import TrainOptions

    columns = Columns(text1_column, text2_column, label_column)
    options = TrainOptions(
        files, output, early_exit=early_exit, columns=columns, label_range=label_range
    )
    print(f"Wrote {export_again(Bundle.open(model), options).id}")
