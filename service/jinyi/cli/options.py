"""Options and output that several subcommands share."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

if TYPE_CHECKING:
    from jinyi.matcher import Matcher

_COLUMN = "by header name or by number from 1"

ModelOption = Annotated[
    str,
    Option(
        "--model",
        metavar="DIR",
        envvar="JINYI_MODEL",
        # The variable may list several for `serve`, whose default is the first.
        callback=lambda value: value if Path(value).exists() else value.split(",")[0],
        help="A bundle; `default` is the one that ships.",
    ),
]
Device = Annotated[Literal["auto", "cpu", "cuda"], Option(envvar="JINYI_DEVICE")]
Threshold = Annotated[
    float | None, Option(min=0, max=1, help="The score from which a pair is similar.")
]
Files = Annotated[list[Path], Argument(metavar="FILE...", exists=True, dir_okay=False)]
OutputFolder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")]
Text1Column = Annotated[str | None, Option(help=f"The first text, {_COLUMN}.")]
Text2Column = Annotated[str | None, Option(help=f"The second text, {_COLUMN}.")]
LabelColumn = Annotated[str | None, Option(help=f"The label, {_COLUMN}.")]
QuestionColumn = Annotated[str | None, Option(help=f"An FAQ's question, {_COLUMN}.")]
AnswerColumn = Annotated[str | None, Option(help=f"An FAQ's answer, {_COLUMN}.")]
LabelRange = Annotated[
    tuple[float, float] | None, Option(metavar="LOW HIGH", help="The labels' scale, if not 0 to 1.")
]
UserDict = Annotated[
    Path | None,
    Option(exists=True, dir_okay=False, help="Words to keep whole: `word [frequency]` a line."),
]
Seed = Annotated[int, Option(min=0, max=2**32 - 1)]


def note(message: str) -> None:
    print(message, file=sys.stderr)


def load_matcher(model: str, device: str) -> "Matcher":
    from jinyi.matcher import Matcher

    matcher = Matcher.load(model, device)
    note(f"{matcher.name} on {matcher.device}")
    return matcher


@contextmanager
def progress_bar(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar on a terminal's stderr."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    ) as progress:
        task = progress.add_task(description, total=total)
        yield lambda count: progress.advance(task, count)


def print_figures(rows: Mapping[str, Mapping[str, float]]) -> None:
    """Print shares as percentages, a row for each name, and counts as they are."""
    from rich.cells import cell_len

    from jinyi.evaluation.metrics import format_figure

    width = max(map(cell_len, rows))
    columns = list(dict.fromkeys(name for figures in rows.values() for name in figures))
    print(" " * width, *(f"{name:>9}" for name in columns))
    for label, figures in rows.items():
        cells = (format_figure(figures.get(name, float("nan"))) for name in columns)
        print(label + " " * (width - cell_len(label)), *(f"{cell:>9}" for cell in cells))
