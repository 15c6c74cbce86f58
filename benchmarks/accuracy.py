"""Accuracy as a client sees it, beside the same bundle in PyTorch at full precision."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import numpy as np
import orjson
from typer import Option

from benchmarks import cli, load
from benchmarks.common import Pairs
from benchmarks.servers import Server, serving_jinyi
from jinyi.bundle import Bundle
from jinyi.cli.options import Files, ModelOption
from jinyi.evaluation.labelled import labels_of, texts_of
from jinyi.evaluation.metrics import Scores, format_figure, measure
from jinyi.models.pair import calibrated
from jinyi.tables import read_pairs
from jinyi.text.normalize import normalize

_THRESHOLD = 0.5
_REQUEST_PAIRS = 1000


def served_scores(server: Server, pairs: Pairs) -> Scores:
    scores = []
    for start in range(0, len(pairs), _REQUEST_PAIRS):
        body = orjson.dumps(load.many_pairs(pairs[start : start + _REQUEST_PAIRS]))
        scores += [r["score"] for r in server.post("/similarity/batch", body).json()["results"]]
    return np.array(scores)


def reference_scorer(bundle: Bundle) -> Callable[[Pairs], Scores]:
    from jinyi_training.architectures import network_class
    from jinyi_training.architectures.base import PairNetwork

    network = network_class(bundle.manifest.architecture).load(bundle.path)
    assert isinstance(network, PairNetwork)

    def scores(pairs: Pairs) -> Scores:
        texts = [(normalize(a), normalize(b)) for a, b in pairs]
        found = calibrated(network.predict(texts), bundle.manifest.calibration)
        # The service gives equal texts 1 by rule, which is no effect of its precision.
        return np.where([a == b for a, b in texts], 1.0, found)

    return scores


def main(
    files: Files,
    model: ModelOption = "default",
    device: cli.Device = "cpu",
    reference: Annotated[bool, Option(help="Also score in PyTorch, in fp32.")] = True,
) -> None:
    """Accuracy at 0.5, AUC and calibration error through HTTP, in per cent."""
    bundle = Bundle.open(model)
    labelled = {file: read_pairs(file) for file in files}
    with serving_jinyi(bundle.path, device) as server:
        served = {file: served_scores(server, texts_of(pairs)) for file, pairs in labelled.items()}
    exact_scores = reference_scorer(bundle) if reference else None

    def row(file: Path, how: str, scores: Scores) -> list[str]:
        figures = measure(scores, labels_of(labelled[file]), _THRESHOLD)
        shares = [format_figure(figures[name]) for name in ("accuracy", "auc", "ece")]
        return [f"{file.resolve().parent.name}/{file.name}", f"{len(scores):,}", how, *shares]

    rows = []
    for file, scores in served.items():
        rows.append(row(file, f"HTTP, {device}", scores))
        if exact_scores:
            exact = exact_scores(texts_of(labelled[file]))
            same = float(np.mean((scores >= _THRESHOLD) == (exact >= _THRESHOLD)))
            rows.append([*row(file, "PyTorch, fp32", exact), format_figure(same)])
    print(bundle.id)
    header = ["File", "Pairs", "Scored by", "Accuracy", "AUC", "ECE"]
    cli.print_table([*header, "Same verdict"] if reference else header, rows)


if __name__ == "__main__":
    cli.run(main)
