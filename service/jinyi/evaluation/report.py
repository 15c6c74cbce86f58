"""One self-contained HTML page about a model's results on labelled pairs."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

import numpy as np

from jinyi.evaluation.labelled import labels_of
from jinyi.evaluation.metrics import Scores, curve, format_figure, reliability
from jinyi.tables import Pair

_MISTAKES = 25
_CURVE_POINTS = 400
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; color: #222 }
table { border-collapse: collapse } td, th { padding: .2rem .7rem; border-bottom: 1px solid #ddd;
text-align: left } svg { width: 45% } svg text { font-size: 11px; text-anchor: middle }
"""


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    def row(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{row('th', header)}{''.join(row('td', cells) for cells in rows)}</table>"


def _plot(x: Scores, y: Scores, x_label: str, y_label: str, diagonal: bool = False) -> str:
    points = " ".join(f"{300 * a:.1f},{300 - 300 * b:.1f}" for a, b in zip(x, y, strict=True))
    grid = "".join(
        f'<path d="M{at} 0V300M0 {at}H300" stroke="#e4e4e4"/>'
        f'<text x="{at}" y="315">{at / 300:g}</text>'
        f'<text x="-14" y="{304 - at}">{at / 300:g}</text>'
        for at in range(0, 301, 60)
    )
    ideal = '<path d="M0 300L300 0" stroke="#999" stroke-dasharray="4"/>' if diagonal else ""
    return (
        f'<svg viewBox="-50 -10 365 350" role="img" aria-label="{y_label} against {x_label}">'
        f'{grid}{ideal}<polyline points="{points}" fill="none" stroke="#1565c0" stroke-width="2"/>'
        f'<text x="150" y="334">{x_label}</text>'
        f'<text transform="translate(-36 150) rotate(-90)">{y_label}</text></svg>'
    )


def render_report(
    model: str,
    pairs: Sequence[Pair],
    scores: Scores,
    threshold: float,
    figures: Mapping[str, Mapping[str, float]],
) -> str:
    labels = labels_of(pairs)
    points, bins = curve(scores, labels), reliability(scores, labels)
    shown = np.unique(np.linspace(0, len(points.recall) - 1, _CURVE_POINTS).astype(int))
    worst = np.argsort(-np.abs(scores - labels), kind="stable")
    wrong = worst[((scores >= threshold) != labels)[worst]]

    def mistakes(numbers: Iterable[int]) -> str:
        rows = ((pairs[n].text1, pairs[n].text2, f"{scores[n]:.4f}") for n in numbers)
        return _table(("text1", "text2", "score"), rows)

    summary = _table(
        ("", *next(iter(figures.values()))),
        ((name, *map(format_figure, row.values())) for name, row in figures.items()),
    )
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><title>{escape(model)}</title><style>{_STYLE}</style>
<h1>{escape(model)}</h1><p>Percentages at threshold {threshold}.</p>{summary}
<h2>Precision against recall, and reliability</h2>
{_plot(points.recall[shown], points.precision[shown], "recall", "precision")}
{_plot(bins.scores, bins.similar, "score", "share labelled similar", diagonal=True)}
<h2>Labelled different, scored highest</h2>{mistakes(wrong[~labels[wrong]][:_MISTAKES])}
<h2>Labelled similar, scored lowest</h2>{mistakes(wrong[labels[wrong]][:_MISTAKES])}
</html>
"""
