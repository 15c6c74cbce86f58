"""What every request passes through: its id, the key, limits on its body, the log and metrics."""

import asyncio
import logging
import random
import re
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jinyi.errors import (
    ClientGoneError,
    InputError,
    JinyiError,
    OverloadedError,
    SlowClientError,
    TooLargeError,
)
from jinyi.http import logs
from jinyi.http.access import require_key
from jinyi.http.service import Service
from jinyi.http.wire import ERROR_CODE, error_reply

log = logging.getLogger(__name__)

_SAFE_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII)
_PROBES = frozenset({"/health", "/ready", "/metrics"})
# Bodies being read or served may together hold this many times the largest allowed...
_LARGEST_BODIES_AT_ONCE = 4
# ...and one this small is always let in, so that uploads cannot shut out chat.
_CHAT_BODY_BYTES = 16_384


class Gateway:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._settings = service.settings
        self._metrics = service.metrics
        self._scheduler = service.scheduler
        self._bytes_held = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = time.perf_counter()
        headers = Headers(scope=scope)
        given = headers.get("x-request-id", "")
        # An id is no secret, and asking the system for randomness gives up the interpreter lock.
        request_id = given if _SAFE_ID.fullmatch(given) else random.randbytes(8).hex()
        logs.request_id.set(request_id)
        status = 0
        body = bytearray()
        unread = True

        async def replay() -> Message:
            nonlocal unread
            if not unread:
                return await receive()
            unread = False
            return {"type": "http.request", "body": bytes(body)}

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode())]
            await send(message)

        try:
            require_key(self._settings, scope["path"], headers)
            await self._read_body(headers, receive, body)
            if scope["method"] == "POST" and len(body) <= _CHAT_BODY_BYTES:
                # In a flood, refusing before routing and parsing keeps the event loop free.
                self._scheduler.check_room(1)
            await self._app(scope, replay, send_with_id)
        except Exception as error:
            if not isinstance(error, JinyiError):
                log.error("the request failed", exc_info=error)
                error = JinyiError(f"internal error; the log has it as request {request_id}")
            if not status:
                await error_reply(scope, error)(scope, receive, send_with_id)
        finally:
            self._bytes_held -= len(body)
            self._record(scope, status, time.perf_counter() - started)

    async def _read_body(self, headers: Headers, receive: Receive, body: bytearray) -> None:
        limit = self._settings.max_body_bytes
        if headers.get("content-encoding", "identity").lower() != "identity":
            raise InputError("a compressed body is not accepted: send it without Content-Encoding")
        declared = int(headers.get("content-length", 0))
        more = True
        try:
            async with asyncio.timeout(self._settings.body_timeout):
                while more and max(declared, len(body)) <= limit:
                    message = await receive()
                    if message["type"] == "http.disconnect":
                        raise ClientGoneError("the client closed the connection")
                    body += message["body"]
                    self._bytes_held += len(message["body"])
                    crowded = self._bytes_held > _LARGEST_BODIES_AT_ONCE * limit
                    if crowded and _CHAT_BODY_BYTES < len(body) <= limit:
                        raise OverloadedError("too many large requests at once: try again shortly")
                    more = message.get("more_body", False)
        except TimeoutError:
            seconds = self._settings.body_timeout
            raise SlowClientError(f"the body did not arrive within {seconds:g} seconds") from None
        if max(declared, len(body)) > limit:
            raise TooLargeError(f"the body is larger than the limit of {limit:,} bytes")

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's pattern, because its path may hold a name that a user chose.
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.request_done(route, status, seconds)
        fields = {"route": route, "status": status, "ms": round(seconds * 1000, 2)}
        if code := scope.get(ERROR_CODE):
            self._metrics.errors.labels(code).inc()
            fields["code"] = code
        if self._settings.access_log and (code or route not in _PROBES):
            logs.access(fields)
