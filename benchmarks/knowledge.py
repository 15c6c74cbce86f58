"""Does word knowledge help? No lexicon against each lexicon under each head, over several seeds."""

import statistics
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from benchmarks import cli
from jinyi_training.options import TrainOptions
from jinyi_training.train import train


def main(
    corpus: Annotated[Path, Argument(help="A folder with train.tsv.gz and dev.tsv.gz.")],
    backbone: Annotated[str, Option()],
    lexicon: Annotated[list[Path], Option(help="From `jinyi vectors`; repeat it for several.")],
    epochs: float = 2,
    learning_rate: float = 2e-5,
    seeds: int = 3,
) -> None:
    """Print dev accuracy and AUC as served, as the mean and standard deviation over the seeds."""
    rows = []
    for source in [None, *lexicon]:
        for head in ("linear", "interact"):
            figures = []
            for seed in range(seeds):
                with tempfile.TemporaryDirectory() as folder:
                    options = TrainOptions(
                        [corpus / "train.tsv.gz"],
                        Path(folder, "model"),
                        [corpus / "dev.tsv.gz"],
                        backbone=backbone,
                        lexicon=source,
                        settings={"head": head, "overlap": "false", "retrieval": "0"},
                        schedule={"epochs": epochs, "learning_rate": learning_rate},
                        seed=seed,
                    )
                    figures.append(train(options).after)
            columns = ([100 * run[name] for run in figures] for name in ("accuracy", "auc"))
            cells = [f"{statistics.mean(c):.2f} ± {statistics.pstdev(c):.2f}" for c in columns]
            rows.append([source.name if source else "none", head, *cells])
    cli.print_table(["Lexicon", "Head", "Accuracy", "AUC"], rows)


if __name__ == "__main__":
    cli.run(main)
