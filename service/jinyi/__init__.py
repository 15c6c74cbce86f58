"""jinyi tells whether two Chinese sentences ask the same thing."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from jinyi.errors import BundleError, EngineError, InputError, JinyiError, TruncationWarning

# ONNX Runtime sends telemetry unless this is set before its first import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from jinyi.matcher import Matcher, Similarity

__all__ = [
    "BundleError",
    "EngineError",
    "InputError",
    "JinyiError",
    "Matcher",
    "Similarity",
    "TruncationWarning",
]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `jinyi --help` does not wait for the inference runtime.
    if name in __all__:
        return getattr(import_module("jinyi.matcher"), name)
    raise AttributeError(f"module 'jinyi' has no attribute {name!r}")
