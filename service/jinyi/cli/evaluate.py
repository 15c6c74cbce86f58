"""`jinyi evaluate` and `jinyi calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from jinyi.cli import options as o
from jinyi.errors import InputError

if TYPE_CHECKING:
    from jinyi.models.entities import EntityModel

_USUAL_PRECISIONS = [0.9, 0.95, 0.99]


def evaluate(
    files: o.Files,
    model: o.ModelOption = "default",
    device: o.Device = "auto",
    threshold: o.Threshold = None,
    precision: Annotated[
        list[float] | None, Option(min=0, max=1, help="Show the threshold for this precision.")
    ] = None,
    report: Annotated[
        Path | None, Option(dir_okay=False, help="Write an HTML report with plots and mistakes.")
    ] = None,
    text1_column: o.Text1Column = None,
    text2_column: o.Text2Column = None,
    label_column: o.LabelColumn = None,
    label_range: o.LabelRange = None,
) -> None:
    """Measure a model on labelled pairs, or on tagged texts. Figures are percentages."""
    import numpy as np

    from jinyi.evaluation.labelled import labels_of, normalized_pairs, scores_of
    from jinyi.evaluation.metrics import curve, measure, threshold_for
    from jinyi.evaluation.report import render_report
    from jinyi.models import load_model
    from jinyi.models.entities import EntityModel
    from jinyi.models.pair import PairModel
    from jinyi.tables import Columns

    loaded = load_model(model, device)
    o.note(f"{loaded.bundle.id} on {loaded.provider}")
    columns = Columns(text1_column, text2_column, label_column)
    if isinstance(loaded, EntityModel):
        if threshold is not None or precision or report or label_range or columns != Columns():
            raise InputError(f"{loaded.name} finds entities: only --model and --device apply")
        _evaluate_entities(loaded, files)
        return
    assert isinstance(loaded, PairModel)
    threshold = loaded.bundle.manifest.threshold if threshold is None else threshold
    by_file = {str(path): normalized_pairs(path, columns, label_range) for path in files}
    pairs = [pair for file_pairs in by_file.values() for pair in file_pairs]
    with o.progress_bar("Scoring", len(pairs)) as advance:
        scores, labels = scores_of(loaded, pairs, advance), labels_of(pairs)

    sources = np.repeat(list(by_file), [len(file_pairs) for file_pairs in by_file.values()])
    subsets = {name: sources == name for name in by_file}
    if len(by_file) > 1:
        subsets["all"] = np.ones(len(pairs), bool)
    for kind in dict.fromkeys(pair.kind for pair in pairs if pair.kind):
        subsets[f"  {kind}"] = np.array([pair.kind == kind for pair in pairs])
    rows = {
        name: {"pairs": int(chosen.sum())} | measure(scores[chosen], labels[chosen], threshold)
        for name, chosen in subsets.items()
    }
    print(f"At threshold {threshold}:")
    o.print_figures(rows)
    points = curve(scores, labels)
    for wanted in precision or _USUAL_PRECISIONS:
        found = threshold_for(wanted, points)
        result = found and f"threshold {found[0]}, recall {found[1]:.2%}"
        print(f"Precision {wanted:.1%}: {result or 'no threshold reaches it'}")
    if report:
        page = render_report(loaded.bundle.id, pairs, scores, threshold, rows)
        report.write_text(page, encoding="utf-8")


def _evaluate_entities(model: "EntityModel", files: list[Path]) -> None:
    from jinyi.evaluation.entities import measure_by_type, measure_entities
    from jinyi.evaluation.tagged import read_tagged

    for path, examples in {path: read_tagged(path) for path in files}.items():
        with o.progress_bar("Tagging") as advance:
            found = model.find([example.text for example in examples], advance)
        expected = [example.entities for example in examples]
        rows = {str(path): measure_entities(found, expected)}
        rows |= {f"  {kind}": row for kind, row in measure_by_type(found, expected).items()}
        o.print_figures(rows)


def calibrate(
    files: o.Files,
    output: o.OutputFolder,
    model: o.ModelOption = "default",
    device: o.Device = "auto",
    bias: Annotated[
        bool, Option(help="Fit a bias as well, which moves the decision point.")
    ] = True,
    precision: Annotated[
        float | None, Option(min=0, max=1, help="Store the threshold that gives this precision.")
    ] = None,
    text1_column: o.Text1Column = None,
    text2_column: o.Text2Column = None,
    label_column: o.LabelColumn = None,
    label_range: o.LabelRange = None,
) -> None:
    """Copy a bundle, with its scores fitted to your labelled pairs. Needs no training."""
    from jinyi.evaluation.calibration import fit_calibration, recalibrated, rewrite
    from jinyi.evaluation.labelled import labels_of, normalized_pairs, scores_of
    from jinyi.evaluation.metrics import curve, measure, threshold_for
    from jinyi.tables import Columns

    columns = Columns(text1_column, text2_column, label_column)
    pairs = [pair for path in files for pair in normalized_pairs(path, columns, label_range)]
    matcher = o.load_matcher(model, device)
    bundle, labels = matcher.model.bundle, labels_of(pairs)
    before, old = scores_of(matcher.model, pairs), bundle.manifest.calibration
    new = fit_calibration(before, old, pairs, bias)
    after, threshold = recalibrated(before, old, new), matcher.threshold
    if precision is not None:
        found = threshold_for(precision, curve(after, labels))
        if found is None:
            raise InputError(f"no threshold reaches a precision of {precision} on these pairs")
        threshold = found[0]
    written = rewrite(bundle, output, new, threshold)
    o.print_figures(
        {
            "before": measure(before, labels, matcher.threshold),
            "after": measure(after, labels, threshold),
        }
    )
    print(
        f"Wrote {written.id}: temperature {new.temperature}, bias {new.bias}, threshold {threshold}"
    )
