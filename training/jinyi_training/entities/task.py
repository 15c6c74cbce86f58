"""How tagged texts are read, measured and checked."""

from collections.abc import Sequence
from pathlib import Path

from jinyi.bundle import Bundle, Manifest
from jinyi.errors import InputError
from jinyi.evaluation.entities import measure_entities
from jinyi.evaluation.tagged import Tagged
from jinyi.models.entities import EntityModel
from jinyi.tables import Columns
from jinyi_training.architectures.ner import Ner
from jinyi_training.entities.data import pieces, read_examples, read_splits
from jinyi_training.entities.verify import verify_entities
from jinyi_training.options import TrainOptions
from jinyi_training.tasks import Task


class EntityTask(Task[Tagged]):
    def read(self, files: Sequence[Path], options: TrainOptions) -> list[Tagged]:
        return self.enrich(read_examples(files), options, None)

    def splits(self, options: TrainOptions) -> tuple[list[Tagged], list[Tagged]]:
        if (
            options.contrast
            or options.replay
            or options.label_range
            or options.columns != Columns()
        ):
            raise InputError(
                "--contrast, --replay, --label-range and column options are only for pairs"
            )
        return read_splits(options)

    def enrich(
        self, train: list[Tagged], options: TrainOptions, start: Bundle | None
    ) -> list[Tagged]:
        return [piece for example in train for piece in pieces(example)]

    def dev_figure(self, network: Ner, dev: Sequence[Tagged]) -> float:
        return _figures(network, dev)["f1"]

    def verify(self, network: Ner, bundle: Bundle, examples: Sequence[Tagged]) -> Manifest:
        checks = verify_entities(network, bundle, [example.text for example in examples])
        return bundle.manifest.model_copy(update={"checks": checks})

    def figures(self, bundle: Bundle, dev: Sequence[Tagged]) -> dict[str, float]:
        return _figures(EntityModel(bundle, "cpu"), dev)


def _figures(model: Ner | EntityModel, dev: Sequence[Tagged]) -> dict[str, float]:
    found = model.find([example.text for example in dev])
    return measure_entities(found, [example.entities for example in dev])
