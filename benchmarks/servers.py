"""Starts a service on loopback, as its users would, and stops it again."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from benchmarks.common import BenchmarkError

JINYI = [sys.executable, "-m", "jinyi"]
_HOST = "127.0.0.1"
_PATIENCE_SECONDS = 600


@dataclass
class Server:
    client: httpx.Client
    process: psutil.Process
    seconds_to_ready: float

    def post(self, path: str, body: bytes) -> httpx.Response:
        reply = self.client.post(path, content=body, headers={"Content-Type": "application/json"})
        if not reply.is_success:
            raise BenchmarkError(f"{path} answered {reply.status_code}: {reply.text[:300]}")
        return reply

    def megabytes(self) -> float:
        """Resident memory, with that of any workers."""
        family = [self.process, *self.process.children(recursive=True)]
        return float(sum(process.memory_info().rss for process in family) / 1e6)


def _is_ready(client: httpx.Client, path: str) -> bool:
    with suppress(httpx.TransportError):
        return client.get(path).is_success
    return False


@contextmanager
def serving(
    command: Sequence[str],
    ready: str,
    folder: Path | None = None,
    environment: Mapping[str, str] = os.environ,
) -> Iterator[Server]:
    """Run `command` with a --host and a free --port, until the path `ready` answers."""
    with socket.create_server((_HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [*command, "--host", _HOST, "--port", str(port)]
    url = f"http://{_HOST}:{port}"
    with (
        tempfile.TemporaryFile("w+") as log,
        httpx.Client(base_url=url, timeout=_PATIENCE_SECONDS, trust_env=False) as client,
    ):
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, env=environment)
        try:
            while not _is_ready(client, ready):
                if process.poll() is not None or time.perf_counter() - start > _PATIENCE_SECONDS:
                    log.seek(0)
                    raise BenchmarkError(f"{' '.join(command)} did not start:\n{log.read()}")
                time.sleep(0.02)
            yield Server(client, psutil.Process(process.pid), time.perf_counter() - start)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            process.kill()
            process.wait()


def serving_jinyi(model: Path, device: str) -> AbstractContextManager[Server]:
    """`jinyi serve` with its defaults, which JINYI_* variables change as usual."""
    return serving([*JINYI, "serve", "--model", str(model), "--device", device], "/ready")
