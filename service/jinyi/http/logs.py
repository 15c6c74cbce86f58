"""Logs as lines of JSON on stderr. They carry the request's id, and never a user's text."""

import contextlib
import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

from jinyi.errors import EngineError

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def _line(level: str, message: str, fields: dict[str, object]) -> str:
    line = {"time": datetime.now(UTC), "level": level, "message": message, **fields}
    if current := request_id.get():
        line["request_id"] = current
    return orjson.dumps(line).decode()


def access(fields: dict[str, object]) -> None:
    """Log a request. The logging module would take a sixth of a lone request's time on the loop."""
    # A full disk or a closed pipe loses the line, as it would with that module, and not the reply.
    with contextlib.suppress(OSError):
        sys.stderr.write(_line("info", "request", fields) + "\n")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields: dict[str, object] = {}
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's message may quote the text that caused it. The engine sees no text.
            kind = repr(error) if isinstance(error, EngineError) else type(error).__name__
            fields = {"error": kind, "traceback": traceback.format_tb(error.__traceback__)}
        return _line(record.levelname.lower(), record.getMessage(), fields)


def configure() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for name in ("jinyi", "uvicorn"):
        logging.getLogger(name).setLevel(logging.INFO)
