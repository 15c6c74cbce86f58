"""Runs the application under uvicorn, in one process or several."""

import gc
import os
import socket
import sys
import tempfile
from typing import TYPE_CHECKING, Any

import orjson
import uvicorn
from pydantic import SecretStr

from jinyi.errors import InputError
from jinyi.http import logs
from jinyi.settings import Settings

if TYPE_CHECKING:
    from fastapi import FastAPI

_WORKER_SETTINGS = "_JINYI_WORKER_SETTINGS"
# Longer than the 60 s after which proxies drop an idle connection, so they never reuse a dead one.
_KEEP_ALIVE_SECONDS = 75


def run(settings: Settings) -> None:
    logs.configure()
    _check_address(settings)
    options: dict[str, Any] = {
        "host": settings.host,
        "port": settings.port,
        "log_config": None,
        "access_log": False,
        "server_header": False,
        "proxy_headers": False,
        "ws": "none",
        "timeout_lame_duck": settings.drain_seconds,
        "timeout_keep_alive": _KEEP_ALIVE_SECONDS,
    }
    if settings.workers == 1:
        uvicorn.run(_application(settings), workers=1, **options)
        return
    from jinyi.http.service import load_models

    # A bad bundle must stop the command, where a worker that failed would only be started again.
    load_models(settings)
    gc.collect()
    with tempfile.TemporaryDirectory(prefix="jinyi-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        shared = orjson.dumps(settings.model_dump(), default=SecretStr.get_secret_value)
        os.environ[_WORKER_SETTINGS] = shared.decode()
        uvicorn.run(f"{__name__}:worker", factory=True, workers=settings.workers, **options)


def worker() -> "FastAPI":
    logs.configure()
    return _application(Settings(**orjson.loads(os.environ[_WORKER_SETTINGS])))


def _application(settings: Settings) -> "FastAPI":
    from jinyi.http.app import create_app

    app = create_app(settings)
    # A stream that has finished its batch would otherwise wait 5 ms for the interpreter.
    sys.setswitchinterval(0.0005)
    # What is loaded lives for good, and need not be walked by every full collection.
    gc.freeze()
    return app


def _check_address(settings: Settings) -> None:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        socket.create_server((settings.host, settings.port), family=family).close()
    except OSError as error:
        raise InputError(
            f"cannot listen on {settings.host}:{settings.port}: {error.strerror}; "
            "choose another --host or --port"
        ) from error
