"""`jinyi compare` and `jinyi score`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jinyi.cli import options as o
from jinyi.errors import InputError


def compare(
    text1: str,
    text2: str,
    model: o.ModelOption = "default",
    device: o.Device = "auto",
    threshold: o.Threshold = None,
) -> None:
    """Score one pair, and print the result as JSON."""
    result = o.load_matcher(model, device).compare(text1, text2, threshold)
    print(json.dumps(result._asdict()))


def score(
    file: Annotated[Path, Argument(exists=True, dir_okay=False)],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The file to write; without it, CSV on stdout.")
    ] = None,
    model: o.ModelOption = "default",
    device: o.Device = "auto",
    threshold: o.Threshold = None,
    text1_column: o.Text1Column = None,
    text2_column: o.Text2Column = None,
) -> None:
    """Copy a table of pairs, with a score and a verdict added to each row."""
    from jinyi.matcher import Similarity
    from jinyi.models.base import run_all
    from jinyi.tables import Columns, score_file
    from jinyi.text.normalize import checked

    matcher = o.load_matcher(model, device)
    limit = matcher.threshold if threshold is None else threshold

    def score_rows(rows: list[tuple[str, str]]) -> list[Similarity | str]:
        pairs, faults = [], {}
        for number, (text1, text2) in enumerate(rows):
            try:
                pairs.append((checked(text1, "text1"), checked(text2, "text2")))
            except InputError as error:
                faults[number] = error.message
        results = (Similarity(s, s >= limit, cut) for s, cut in run_all(matcher.model, pairs))
        return [faults.get(number) or next(results) for number in range(len(rows))]

    with o.progress_bar("Scoring") as advance:
        summary = score_file(file, output, score_rows, Columns(text1_column, text2_column), advance)
    o.note(
        f"{summary.rows:,} rows: {summary.similar:,} similar, {summary.truncated:,} truncated, "
        f"{summary.failed:,} not scored"
        + (f" (the first: {summary.first_failure})" if summary.failed else "")
    )
