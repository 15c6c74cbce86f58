"""Does word knowledge help? No lexicon, each head and each source, over several seeds."""

import dataclasses
import statistics
import tempfile
from pathlib import Path
from typing import Annotated

from joblib import Memory
from typer import Argument, Option

from benchmarks import cli
from jinyi_training.options import TrainOptions
from jinyi_training.train import train


def dev_figures(options: TrainOptions) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        return train(dataclasses.replace(options, output=Path(folder, "model"))).after


def main(
    corpus: Annotated[Path, Argument(help="A folder with train.tsv.gz and dev.tsv.gz.")],
    backbone: Annotated[str, Option()],
    lexicon: Annotated[
        list[Path],
        Option(help="From `jinyi vectors`; repeat it for several. The first gets both heads."),
    ],
    epochs: float = 2,
    learning_rate: float = 2e-5,
    seeds: int = 3,
    cache: Annotated[
        Path | None, Option(help="Keep each run's figures here, so that the study can resume.")
    ] = None,
) -> None:
    """Print dev accuracy and AUC as served, as the mean and standard deviation over the seeds."""
    run = Memory(cache, verbose=0).cache(dev_figures)
    variants = [(source, "linear") for source in (None, lexicon[0])]
    variants += [(source, "interact") for source in (None, *lexicon)]
    rows = []
    for source, head in variants:
        options = TrainOptions(
            [corpus / "train.tsv.gz"],
            Path(),
            [corpus / "dev.tsv.gz"],
            backbone=backbone,
            lexicon=source,
            settings={"head": head, "overlap": "false", "retrieval": "0"},
            schedule={"epochs": epochs, "learning_rate": learning_rate},
            early_exit=False,
        )
        figures = [run(dataclasses.replace(options, seed=seed)) for seed in range(seeds)]
        columns = ([100 * each[name] for each in figures] for name in ("accuracy", "auc"))
        cells = [f"{statistics.mean(c):.2f} ± {statistics.pstdev(c):.2f}" for c in columns]
        rows.append([source.name if source else "none", head, *cells])
    cli.print_table(["Lexicon", "Head", "Accuracy", "AUC"], rows)


if __name__ == "__main__":
    cli.run(main)
