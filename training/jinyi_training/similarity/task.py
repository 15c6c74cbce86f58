"""The similarity task: labelled pairs in, calibrated scores out."""

from collections.abc import Sequence
from pathlib import Path

from jinyi.bundle import Bundle, Calibration, Manifest
from jinyi.evaluation.calibration import fit_calibration
from jinyi.evaluation.labelled import labels_of, scores_of, texts_of
from jinyi.evaluation.metrics import auc, measure
from jinyi.models.pair import PairModel
from jinyi.tables import Pair
from jinyi_training.architectures.base import PairNetwork
from jinyi_training.exits.fit import add_exits
from jinyi_training.options import TrainOptions
from jinyi_training.similarity.data import read_examples, read_splits
from jinyi_training.similarity.enrich import extra_pairs
from jinyi_training.similarity.verify import verify_pairs
from jinyi_training.tasks import Task


class SimilarityTask(Task[Pair]):
    def read(self, files: Sequence[Path], options: TrainOptions) -> list[Pair]:
        return read_examples(files, options)

    def splits(self, options: TrainOptions) -> tuple[list[Pair], list[Pair]]:
        return read_splits(options)

    def enrich(self, train: list[Pair], options: TrainOptions, start: Bundle | None) -> list[Pair]:
        return train + extra_pairs(train, options, start)

    def dev_figure(self, network: PairNetwork, dev: Sequence[Pair]) -> float:
        # AUC alone would keep a checkpoint that ranks well around the wrong decision point.
        logits, labels = network.predict(texts_of(dev)), labels_of(dev)
        ranking, accuracy = auc(logits, labels), float(((logits >= 0) == labels).mean())
        return ranking if network.shifts_scores else (ranking + accuracy) / 2

    def verify(self, network: PairNetwork, bundle: Bundle, examples: Sequence[Pair]) -> Manifest:
        checks = verify_pairs(network, bundle, texts_of(examples))
        return bundle.manifest.model_copy(update={"checks": checks})

    def add_exits(
        self, network: PairNetwork, bundle: Bundle, samples: Sequence[Pair], dev: Sequence[Pair]
    ) -> Manifest:
        return add_exits(network, bundle, samples, dev)

    def calibrate(self, network: PairNetwork, bundle: Bundle, dev: Sequence[Pair]) -> Manifest:
        scores = scores_of(PairModel(bundle, "cpu"), dev)
        calibration = fit_calibration(scores, Calibration(), dev, bias=network.shifts_scores)
        return bundle.manifest.model_copy(update={"calibration": calibration})

    def figures(self, bundle: Bundle, dev: Sequence[Pair]) -> dict[str, float]:
        scores = scores_of(PairModel(bundle, "cpu"), dev)
        return measure(scores, labels_of(dev), bundle.manifest.threshold)
