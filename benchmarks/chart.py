"""Throughput against latency."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from benchmarks.load import Load


def draw(curves: Mapping[str, Mapping[int, Load]], title: str, path: Path) -> None:
    """A line for each service, with a point for each number of clients."""
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, loads in curves.items():
        points = {n: (load.pairs_a_second, load.median_ms) for n, load in sorted(loads.items())}
        [line] = axes.plot(*zip(*points.values(), strict=True), marker="o", label=name)
        for clients, point in points.items():
            axes.annotate(
                str(clients), point, (6, -10), textcoords="offset points", color=line.get_color()
            )
    axes.set(xlabel="Pairs a second", ylabel="Median latency (ms)", yscale="log")
    axes.set_xlim(0, axes.get_xlim()[1] * 1.05)
    axes.set_title(f"{title}\nOne pair a request; each point shows its number of clients", size=10)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130)
