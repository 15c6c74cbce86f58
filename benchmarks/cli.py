"""What the benchmark commands share: their options, their start and their tables."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Literal

from typer import Option, Typer

from benchmarks.common import BenchmarkError
from jinyi.errors import JinyiError

PairsFile = Annotated[
    Path, Option("--pairs", exists=True, dir_okay=False, help="Real labelled pairs.")
]
Device = Annotated[Literal["cpu", "cuda"], Option()]


def run(command: Callable[..., None]) -> None:
    app = Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(command)
    try:
        app()
    except JinyiError as error:
        raise BenchmarkError(error.message) from error


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """In Markdown, with the columns lined up. A short row ends in empty cells."""
    table = [[*row, *[""] * (len(header) - len(row))] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    print()
    for row in table:
        print("|", " | ".join(map(str.ljust, row, widths)), "|", flush=True)
