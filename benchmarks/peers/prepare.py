"""Installs the peers, and gives them a bundle's encoder. Both results are kept for the next run."""

import json
import os
import shutil
import subprocess
import venv
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
from joblib import cpu_count
from safetensors.numpy import load_file, save_file

from benchmarks.common import BenchmarkError, Pairs, note
from benchmarks.servers import Server, serving
from jinyi.bundle import TOKENIZER, Bundle, staged

_HERE = Path(__file__).parent
_WEIGHTS = "weights.safetensors"
_DONE = "done"
_CALIBRATION_PAIRS = 300


def peer_environment() -> dict[str, str]:
    """No telemetry, no network, and as many threads as jinyi has."""
    threads = str(cpu_count())
    return os.environ | {
        "DO_NOT_TRACK": "1",
        "ORT_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": threads,
        "MKL_NUM_THREADS": threads,
    }


def _output(command: list[Any], **options: Any) -> str:
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        raise BenchmarkError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-3000:]}")
    return str(done.stdout)


def encoder_config(bundle: Bundle) -> dict[str, Any]:
    config: dict[str, Any] = json.loads((bundle.path / "config.json").read_bytes())
    encoder: dict[str, Any] = config.get("encoder", {})
    if bundle.manifest.architecture != "knowledge-bert" or encoder["model_type"] != "bert":
        raise BenchmarkError(f"the peers need a pair model built on BERT; {bundle.id} is not one")
    return encoder


def write_classifier(bundle: Bundle, folder: Path) -> None:
    """The bundle's encoder as a Hugging Face cross-encoder, without the word-vector fusion.

    The last layer, which costs nothing, is random: the peers are timed, and their scores unused.
    """
    config = encoder_config(bundle)
    stored = load_file(bundle.path / _WEIGHTS)
    weights = {name: w.astype(np.float32) for name, w in stored.items() if name.startswith("bert.")}
    last = np.random.default_rng(0).normal(0, 0.02, (1, config["hidden_size"]))
    weights["classifier.weight"] = last.astype(np.float32)
    weights["classifier.bias"] = np.zeros(1, np.float32)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    config |= {
        "architectures": ["BertForSequenceClassification"],
        "id2label": {"0": "LABEL_0"},
        "label2id": {"LABEL_0": 0},
    }
    (folder / "config.json").write_text(json.dumps(config))
    shutil.copyfile(bundle.path / TOKENIZER, folder / TOKENIZER)
    longest = config["max_position_embeddings"]
    tokenizer = {"tokenizer_class": "BertTokenizer", "model_max_length": longest}
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer))


class Peers:
    def __init__(self, cache: Path, bundle: Bundle, pairs: Pairs, device: str) -> None:
        """Do whatever set-up is missing. Only sentence-transformers is a peer on CUDA."""
        self._cache, self._device = cache.resolve(), device
        self._models = self._cache / "models" / str(bundle.manifest.files[_WEIGHTS].sha256)[:12]
        classifier = self._models / "sentence-transformers"
        if not classifier.exists():
            with staged(classifier) as folder:
                write_classifier(bundle, folder)
        self._install("sentence-transformers")
        if device == "cpu":
            self._install("infinity")
            self._install("openvino")
            self._convert("infinity", "to_onnx", source=classifier)
            source = self._models / "infinity"
            self._convert("openvino", "to_openvino", source, pairs=pairs[:_CALIBRATION_PAIRS])

    def _program(self, peer: str, name: str = "python") -> Path:
        return self._cache / peer / "bin" / name

    def _install(self, peer: str) -> None:
        pins, done = _HERE / f"{peer}.txt", self._cache / peer / _DONE
        if done.exists() and done.read_bytes() == pins.read_bytes():
            return
        note(f"Installing {peer} in {done.parent}")
        venv.create(done.parent, symlinks=True, with_pip=True)
        pip = [self._program(peer), "-m", "pip"]
        _output([*pip, "install", "--no-compile", "-r", pins])
        # OpenVINO and NNCF report usage through this package, and run without it.
        _output([*pip, "uninstall", "--yes", "openvino-telemetry"])
        shutil.copyfile(pins, done)

    def _run(self, peer: str, module: str, **job: Any) -> str:
        return _output(
            [self._program(peer), "-m", f"{__package__}.{module}"],
            input=json.dumps(job, default=str),
            cwd=_HERE.parents[1],
            env=peer_environment(),
        )

    def _convert(self, peer: str, module: str, source: Path, **job: Any) -> None:
        if not (self._models / peer).exists():
            note(f"Converting the model for {peer}")
            with staged(self._models / peer) as folder:
                self._run(peer, module, source=source, target=folder, **job)

    def _time(self, peer: str, module: str, pairs: Pairs, seconds: int) -> tuple[float, str]:
        note(f"Timing {peer}")
        job = {"model": self._models / peer, "device": self._device, "cores": cpu_count()}
        lines = self._run(peer, module, pairs=pairs, seconds=seconds, **job).splitlines()
        rate, setting = json.loads(lines[-1])
        return rate, setting

    def sentence_transformers(self, pairs: Pairs, seconds: int) -> tuple[float, str]:
        """Pairs a second, and the setting that was fastest."""
        return self._time("sentence-transformers", "cross_encoder", pairs, seconds)

    def openvino(self, pairs: Pairs, seconds: int) -> tuple[float, str]:
        """Pairs a second, and the setting that was fastest."""
        return self._time("openvino", "openvino_loop", pairs, seconds)

    def infinity(self) -> AbstractContextManager[Server]:
        command = [str(self._program("infinity", "infinity_emb")), "v2", "--model-id", "."]
        command += ["--engine", "optimum", "--device", "cpu", "--onnx-disable-optimize"]
        command += ["--no-bettertransformer", "--no-vector-disk-cache", "--no-model-warmup"]
        command += ["--log-level", "warning"]
        # Infinity finds a local ONNX model only from inside its folder.
        return serving(command, "/health", self._models / "infinity", peer_environment())
