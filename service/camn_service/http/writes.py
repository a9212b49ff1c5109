"""Who may write, that is, store or remove a model or an index."""

from fastapi import Request

from camn_service.http import hosts
from camn_service.http.errors import ForbiddenError
from camn_service.http.middleware.auth import Keys, offered_keys
from camn_service.http.state import State

_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip")
"""The starts of the names of the headers that a proxy adds."""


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
    elif settings.open_writes:
        _refuse_other_sites(request, open_writes=True)
    elif hosts.listens_on_loopback(request):
        _refuse_proxies(request)
        _refuse_other_sites(request, open_writes=False)
    else:
        raise ForbiddenError(
            "This server has no keys and other machines can reach it, so it stores and removes "
            "nothing. Start it with CAMN_ADMIN_KEYS and send one of them, or with "
            "CAMN_OPEN_WRITES=true to let anyone write.",
            "writes_disabled",
        )


def _refuse_proxies(request: Request) -> None:
    """A proxy's clients may be anywhere. Older nginx adds no header, but speaks HTTP/1.0."""
    signs = [name for name in request.headers if name.startswith(_PROXY_HEADERS)]
    if request.scope["http_version"] == "1.0":
        signs.append("HTTP/1.0")
    if signs:
        raise ForbiddenError(
            f"The request came through a proxy ({signs[0]}), and without keys only this machine "
            "may store or remove. Start the server with CAMN_ADMIN_KEYS, and send one of them.",
            "writes_disabled",
        )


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
    name = hosts.host_name(request)
    if not (hosts.is_literal(name) or (open_writes and (hosts.is_private(name) or origin is None))):
        raise ForbiddenError(
            f"The request calls this server {host!r}, a name that another site may control. "
            "Call it by its IP address or as localhost, or set CAMN_ADMIN_KEYS.",
            "cross_site_write",
        )
