"""Loaded models: each has `encode(items)` and `run(batch)`, and that is all a scheduler knows."""

from pathlib import Path
from pkgutil import resolve_name

from jinyi.bundle import Bundle
from jinyi.errors import BundleError, EngineError, InputError
from jinyi.models.base import AnyModel, Model

__all__ = ["AnyModel", "Model", "load_model"]

_TASKS = {
    "similarity": "jinyi.models.pair:PairModel",
    "entities": "jinyi.models.entities:EntityModel",
}


def load_model(path: str | Path | None = None, device: str = "auto") -> AnyModel:
    """Open a bundle and prove, on the provider that will serve it, that it scores as exported."""
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"device must be auto, cpu or cuda, not {device!r}", field="device")
    bundle = Bundle.open(path)
    kind: type[AnyModel] = resolve_name(_TASKS[bundle.manifest.task])
    if device != "auto":
        return kind(bundle, "cuda" if device == "cuda" else "cpu").verified()
    try:
        return kind(bundle, "cuda").verified()
    except (EngineError, BundleError) as error:
        model = kind(bundle, "cpu").verified()
        model.why_not_cuda = error.message
        return model
