"""Logs as lines of JSON on stderr. They carry the request's id, and never a user's text."""

import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

from jinyi.errors import EngineError

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if current := request_id.get():
            line["request_id"] = current
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's message may quote the text that caused it. The engine sees no text.
            line["error"] = repr(error) if isinstance(error, EngineError) else type(error).__name__
            line["traceback"] = traceback.format_tb(error.__traceback__)
        return orjson.dumps(line, default=str).decode()


def configure() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for name in ("jinyi", "uvicorn"):
        logging.getLogger(name).setLevel(logging.INFO)
