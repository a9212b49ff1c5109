"""Who may write, that is, store or remove a model or an index."""

from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from fastapi import Request

from camn_service.http.errors import ForbiddenError
from camn_service.http.middleware.auth import Keys, offered_keys
from camn_service.http.state import State

_PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".home.arpa")
"""Public DNS has no names in these, so no other site can point one at this server."""


async def require_write_access(request: Request, state: State) -> None:
    """Raise ForbiddenError unless the request may write. As a dependency, it reads no body."""
    settings = state.settings
    if settings.all_keys:
        if not Keys(settings.admin_keys).include_any(offered_keys(request.scope)):
            raise ForbiddenError(
                "This API key may not store or remove models and indexes. Send a key from "
                f"CAMN_ADMIN_KEYS{'' if settings.admin_keys else ', which the server must set'}.",
                "admin_key_required",
            )
    elif settings.open_writes or _is_on_loopback(request):
        _refuse_other_sites(request, settings.open_writes)
    else:
        raise ForbiddenError(
            "This server has no keys and other machines can reach it, so it stores and removes "
            "nothing. Start it with CAMN_ADMIN_KEYS and send one of them, or with "
            "CAMN_OPEN_WRITES=true to let anyone write.",
            "writes_disabled",
        )


def _is_on_loopback(request: Request) -> bool:
    """Judge by the address that `camn serve` listens on, or else by the connection's."""
    host = getattr(request.app.state, "listens_on", None) or (request.scope["server"] or [""])[0]
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _refuse_other_sites(request: Request, open_writes: bool) -> None:
    """Refuse a page of another origin, and one whose name was pointed here by DNS rebinding.

    A browser sends Origin with every write, so a request without it is from no page.
    """
    origin = request.headers.get("origin")
    host = request.headers.get("host", "localhost").lower()
    if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
        raise ForbiddenError(
            f"The request comes from a page of {origin!r}, but this server is {host!r}. Without "
            "keys, only its own page may write. Use that page, or set CAMN_ADMIN_KEYS.",
            "cross_site_write",
        )
    name = _host_name(host)
    is_own = name == "localhost" or _address(name) is not None
    is_private = "." not in name or name.endswith(_PRIVATE_DOMAINS)
    if not (is_own or (open_writes and (is_private or origin is None))):
        raise ForbiddenError(
            f"The request calls this server {host!r}, a name that another site may control. "
            "Call it by its IP address or as localhost, or set CAMN_ADMIN_KEYS.",
            "cross_site_write",
        )


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or host
    except ValueError:
        return host


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
