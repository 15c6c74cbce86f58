"""A training run, from files to a bundle that is ready to serve."""

import dataclasses
import hashlib
import logging
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from transformers import set_seed

from jinyi.bundle import MODEL_CARD, Bundle, check_replaceable
from jinyi.errors import InputError
from jinyi_training.architectures import network_class
from jinyi_training.architectures.base import Trainable
from jinyi_training.export import export
from jinyi_training.loop import fit
from jinyi_training.options import TrainOptions
from jinyi_training.tasks import task_named

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    bundle: Bundle
    dev_size: int
    before: dict[str, float] | None
    after: dict[str, float]


def train(
    options: TrainOptions,
    lesson: Callable[[Any, list[Any]], tuple[Trainable[Any], list[Any]]] = lambda *same: same,
    baseline: Bundle | None = None,
) -> Outcome:
    """Train and export. Run again with the same options and data, an interrupted run resumes.

    `lesson` turns the network and its examples into what the loop is given. `before` measures
    `baseline`, or else the starting bundle.
    """
    check_replaceable(options.output)
    start = _starting_bundle(options)
    kind = network_class(_architecture(options, start))
    task = task_named(kind.task)
    set_seed(options.seed)
    examples, dev = task.splits(options)

    output = options.output.resolve()
    # Exits are added afterwards, so a run resumes with or without them.
    lasting = dataclasses.replace(options, early_exit=True)
    fingerprint = hashlib.sha256(repr((lasting, start and start.hash, examples, dev)).encode())
    work = output.with_name(f"{output.name}.run-{fingerprint.hexdigest()[:8]}")
    folder = work / "files"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        network = kind.create(folder, options, start, examples)
    except InputError:
        if not (work / "checkpoints").exists():
            shutil.rmtree(work)
        raise
    baseline = baseline or start
    before = (
        task.figures(baseline, dev) if baseline and baseline.manifest.task == kind.task else None
    )
    trainable, examples = lesson(network, task.enrich(examples, options, start))
    schedule = dataclasses.replace(network.schedule, **options.schedule)  # type: ignore[arg-type]
    log.info(
        "Training on %d examples, %d for dev; checkpoints in %s", len(examples), len(dev), work
    )
    weights = list(network.parameters()) if options.blend else []
    starting = [weight.detach().clone() for weight in weights]
    checkpoints = work / "checkpoints"
    fit(
        trainable,
        examples,
        lambda: task.dev_figure(network, dev),
        schedule,
        checkpoints,
        options.seed,
    )
    for weight, first in zip(weights, starting, strict=True):
        weight.data.lerp_(first, options.blend)

    log.info("Exporting, and checking the graphs against PyTorch")
    (folder / MODEL_CARD).write_text(_model_card(options, start, len(examples)), encoding="utf-8")
    bundle = export(network, output, examples, dev, options.early_exit)
    shutil.rmtree(work)
    return Outcome(bundle, len(dev), before, task.figures(bundle, dev))


def _starting_bundle(options: TrainOptions) -> Bundle | None:
    if options.start and options.backbone:
        raise InputError("give --from or --backbone, not both")
    if options.start:
        return Bundle.open(options.start)
    return None if options.backbone or options.architecture == "mgier" else Bundle.open()


def _architecture(options: TrainOptions, start: Bundle | None) -> str:
    return options.architecture or (start.manifest.architecture if start else "knowledge-bert")


def _model_card(options: TrainOptions, start: Bundle | None, count: int) -> str:
    origin = start.id if start else Path(options.backbone or "random weights").name
    files = ", ".join(dict.fromkeys(path.name for path in options.files))
    return (
        f"# {options.output.name}\n\n"
        f"- Architecture: {_architecture(options, start)}\n"
        f"- Started from: {origin}, whose terms of use it inherits\n"
        f"- Trained on: {count:,} examples from {files}, with seed {options.seed}\n"
    )
