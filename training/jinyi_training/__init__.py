"""Architectures, training and export. Installed by the `train` extra."""

import jinyi  # noqa: F401  (turns ONNX Runtime's telemetry off before anything imports it)
