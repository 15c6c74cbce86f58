"""From a trained network to a bundle whose graphs are known to agree with PyTorch."""

import random
import shutil
from collections.abc import Sequence
from pathlib import Path

from jinyi.bundle import MANIFEST, Bundle, staged
from jinyi_training.architectures import network_class
from jinyi_training.architectures.base import Example, Network
from jinyi_training.graphs.bert import STAND_IN
from jinyi_training.options import TrainOptions
from jinyi_training.tasks import task_named

_SCALE_SAMPLES = 512
# On fewer examples, one near-tie would decide whether the graphs pass.
_FEWEST_CHECKED = 1000


def export(
    network: Network[Example],
    target: Path,
    samples: Sequence[Example],
    dev: Sequence[Example],
    early_exit: bool,
    source: Bundle | None = None,
) -> Bundle:
    """Write a bundle, or fail and leave `target` as it was.

    int8 scales and early exits are fitted on `samples`. The graphs are checked on `dev`, and the
    scores are calibrated on it unless a `source` bundle supplies the calibration and the threshold.
    """
    task = task_named(network.task)
    with staged(target) as folder:
        # Earlier exits are kept as the starting point of the new ones.
        tensors = "weights*.safetensors" if early_exit else "*.safetensors"
        derived = shutil.ignore_patterns(MANIFEST, "*.onnx", tensors)
        shutil.copytree(network.folder, folder, False, derived, shutil.copyfile, dirs_exist_ok=True)
        network.save_weights(folder)
        # The reference is read back from the bundle, which also proves it can be trained further.
        stored = type(network).load(folder)
        chosen = random.Random(0).sample(samples, min(len(samples), _FEWEST_CHECKED))
        bundle = Bundle.seal(folder, stored.write_graphs(folder, chosen[:_SCALE_SAMPLES]))
        manifest = task.verify(
            stored, bundle, [*dev, *chosen[: max(0, _FEWEST_CHECKED - len(dev))]]
        )
        for stand_in in folder.glob(f"*.{STAND_IN}.onnx"):
            stand_in.unlink()
        if early_exit:
            manifest = task.add_exits(stored, Bundle.seal(folder, manifest), samples, dev)
        if source:
            kept = {name: getattr(source.manifest, name) for name in ("calibration", "threshold")}
            manifest = manifest.model_copy(update=kept)
        else:
            manifest = task.calibrate(stored, Bundle.seal(folder, manifest), dev)
        Bundle.seal(folder, manifest)
    return Bundle.open(target.absolute())


def export_again(source: Bundle, options: TrainOptions) -> Bundle:
    """Rebuild a bundle's graphs from its stored weights, with int8 fitted to `options.files`."""
    network = network_class(source.manifest.architecture).load(source.path)
    examples = task_named(network.task).read(options.files, options)
    return export(network, options.output, examples, examples, options.early_exit, source)
