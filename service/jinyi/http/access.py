"""Who may call what."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from fastapi import Request
from starlette.datastructures import Headers

from jinyi.errors import ForbiddenError, UnauthorizedError
from jinyi.http.service import service_of
from jinyi.settings import Settings

OPEN_PATHS = frozenset({"/", "/docs", "/openapi.json", "/health", "/ready", "/metrics"})
_STATIC = "/static/"


def require_key(settings: Settings, path: str, headers: Headers) -> None:
    if settings.api_key is None or path in OPEN_PATHS or path.startswith(_STATIC):
        return
    scheme, _, given = headers.get("authorization", "").partition(" ")
    expected = settings.api_key.get_secret_value().encode()
    if (
        not hmac.compare_digest(given.strip().encode("latin-1"), expected)
        or scheme.lower() != "bearer"
    ):
        raise UnauthorizedError("send the API key as the header Authorization: Bearer KEY")


async def require_private(request: Request) -> None:
    """A dependency of the routes that hold users' data. With no key, they stay local."""
    settings = service_of(request).settings
    if settings.api_key is not None:
        return
    if not (settings.local_port or _is_loopback(settings.host)):
        raise ForbiddenError(
            "this route needs JINYI_API_KEY when the service listens beyond this machine; "
            "if only this machine can reach the port, set JINYI_LOCAL_PORT=true"
        )
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    other_site = origin is not None and origin.partition("://")[2] != host
    if other_site or request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        raise ForbiddenError("this route needs JINYI_API_KEY to answer another site's page")
    if not _is_local_name(host):
        raise ForbiddenError("this route needs JINYI_API_KEY to answer under a public host name")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _is_local_name(host: str) -> bool:
    """False for any name that another site could point at this machine (DNS rebinding)."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return False
    return "." not in name or name.endswith((".localhost", ".internal")) or bool(_address(name))
