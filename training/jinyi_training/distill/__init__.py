"""Distillation: a compact model learns from a trained bundle."""

import dataclasses
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from jinyi.bundle import LEXICON, USER_DICT, Bundle
from jinyi.errors import InputError
from jinyi.tables import Pair
from jinyi_training.architectures import network_class
from jinyi_training.architectures.base import PairNetwork
from jinyi_training.architectures.knowledge_bert import KnowledgeBert
from jinyi_training.distill.lesson import Lesson
from jinyi_training.distill.student import write_student
from jinyi_training.options import TrainOptions
from jinyi_training.similarity.transfer import transfer_pairs
from jinyi_training.train import Outcome, train

# The student's layers start at random, so it takes a far higher rate than a pretrained encoder.
_SCHEDULE = {"learning_rate": 1e-3, "batch_size": 128, "epochs": 1}
# Two such texts fill the student's 512 positions.
_LARGEST_WINDOW = 253


def load_teacher(source: Bundle) -> PairNetwork:
    teacher = network_class(source.manifest.architecture).load(source.path)
    if not isinstance(teacher, PairNetwork):
        raise InputError(f"--teacher {source.name} finds entities; only pair models are distilled")
    return teacher


@contextmanager
def untrained_student(
    source: Bundle, teacher: PairNetwork, options: TrainOptions, layers: int, width: int
) -> Iterator[TrainOptions]:
    """Yield the options that train a new student, which is kept beside the output meanwhile."""
    output = options.output.resolve()
    # The path is part of what identifies a run, so it is the same each time and names the student.
    folder = output.with_name(f".{output.name}.{layers}x{width}-student-of-{source.id}")
    lexicon, user_dict = source.path / LEXICON, source.path / USER_DICT
    inherits = options.lexicon is None and lexicon.exists()
    try:
        write_student(teacher, folder, layers, width, options.seed)
        yield dataclasses.replace(
            options,
            backbone=str(folder),
            window=min(source.manifest.text.window, _LARGEST_WINDOW),
            lexicon=lexicon if inherits else options.lexicon,
            user_dict=user_dict if inherits and user_dict.exists() else None,
            settings={"new_rate": "1", "dropout": "0"} | options.settings,
            schedule=_SCHEDULE | options.schedule,
        )
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def distill(source: Bundle, options: TrainOptions, layers: int, width: int) -> Outcome:
    """Train a student of `source`. The outcome's `before` is the teacher."""
    teacher = load_teacher(source)

    def lesson(student: KnowledgeBert, pairs: list[Pair]) -> tuple[Lesson, list[Pair]]:
        unlabelled = transfer_pairs(pairs, options.transfer * len(pairs), options.seed)
        return Lesson(student, teacher, source.manifest.calibration), pairs + unlabelled

    with untrained_student(source, teacher, options, layers, width) as student_options:
        return train(student_options, lesson, baseline=source)
