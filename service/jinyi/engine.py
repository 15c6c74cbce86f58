"""The only module that knows the inference runtime, its providers and its threads."""

import contextlib
import ctypes
import io
import sys
import threading
import time
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal

import onnxruntime
from numpy.typing import NDArray

from jinyi.errors import EngineError

Provider = Literal["cpu", "cuda"]
Feed = Mapping[str, NDArray[Any]]

# The padded size of a batch. On CPU a chat request should not wait long behind one. A GPU needs
# large batches to be busy.
TOKEN_BUDGET: dict[Provider, int] = {"cpu": 1024, "cuda": 32_768}

_CUDA = "CUDAExecutionProvider"
_CPU = "CPUExecutionProvider"
_FATAL_ONLY = 4
# For this long after two runs overlap, the other cores are taken to be needed by other runs.
_CROWDED_SECONDS = 0.1


def stream_count(provider: Provider) -> int:
    """How many batches to have under way at once, each on a thread of its own.

    On CPU one single-threaded batch a core beats one batch spread over all cores. On a GPU one
    batch runs while the next two are encoded.
    """
    # joblib counts the container's CPU quota and the affinity mask; os.cpu_count does not.
    from joblib import cpu_count

    return 3 if provider == "cuda" else int(cpu_count())


@cache
def cuda_obstacle() -> str | None:
    """Why CUDA cannot work here, or None if it is worth trying."""
    if _CUDA not in onnxruntime.get_available_providers():
        return "this platform's build of ONNX Runtime has no CUDA provider"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "no NVIDIA driver was found"
    with contextlib.redirect_stdout(io.StringIO()):
        onnxruntime.preload_dlls()
    return None


def _open(graph: Path, provider: Provider, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Helper threads spin between the nodes of a run, and sleep when it ends.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.log_severity_level = _FATAL_ONLY
    # Plans are kept for each input shape, and nearly every batch has a new one.
    options.enable_mem_pattern = False
    try:
        return onnxruntime.InferenceSession(
            graph,
            options,
            providers=[(_CUDA, {"use_tf32": "0"}), _CPU] if provider == "cuda" else [_CPU],
            # On CPU the fused op takes eight times as long as Add and LayerNormalization.
            disabled_optimizers=["SkipLayerNormFusion"] if provider == "cpu" else [],
            enable_fallback=False,
        )
    except Exception as error:
        raise EngineError(f"{graph.name} cannot be loaded on {provider}: {error}") from error


class Engine:
    """One ONNX graph on one provider. `run` may be called from several threads at once."""

    def __init__(self, graph: Path, provider: Provider) -> None:
        if provider == "cuda" and (obstacle := cuda_obstacle()):
            raise EngineError(f"CUDA is not available: {obstacle}")
        self._graph = graph
        self._session = self._lone_session = _open(graph, provider, threads=1)
        if provider == "cuda" and _CUDA not in self._session.get_providers():
            raise EngineError(
                "CUDA is not available: its libraries did not load (install jinyi's `gpu` extra)"
            )
        self._inputs = [node.name for node in self._session.get_inputs()]
        # Runs at once on one CUDA session can reuse each other's memory (onnxruntime issue 32342).
        self._one_at_a_time = threading.Lock() if provider == "cuda" else contextlib.nullcontext()
        self._running: set[int] = set()
        self._crowded_until = 0.0

    def spread(self, threads: int) -> None:
        """Run a lone item on this many CPU threads, at the cost of a second copy of the weights."""
        self._lone_session = _open(self._graph, "cpu", threads)

    def run(self, feed: Feed, lone: bool = False) -> list[NDArray[Any]]:
        """The graph's outputs. Arrays in `feed` that this graph does not take are ignored."""
        self._running.add(thread := threading.get_ident())
        if len(self._running) > 1:
            self._crowded_until = time.monotonic() + _CROWDED_SECONDS
        spread = lone and time.monotonic() > self._crowded_until
        session = self._lone_session if spread else self._session
        try:
            with self._one_at_a_time:
                return list(session.run(None, {name: feed[name] for name in self._inputs}))
        except Exception as error:
            raise EngineError(f"inference failed: {error}") from error
        finally:
            self._running.remove(thread)
