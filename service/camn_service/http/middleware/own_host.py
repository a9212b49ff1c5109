"""Keep other sites' pages away from a server that has no keys and is meant for one machine."""

from fastapi import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from camn_service.http import hosts
from camn_service.http.errors import error_response


class RequireOwnHost:
    """On loopback, answers 403 to a public name in Host.

    A site can point its own name at 127.0.0.1 (DNS rebinding), and its pages could then read every
    answer. `publish_host` is where a container's port is published, if the server is in one.
    """

    def __init__(self, app: ASGIApp, publish_host: str) -> None:
        self._app = app
        self._published_on_loopback = hosts.is_loopback(publish_host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            request = Request(scope)
            name = hosts.host_name(request)
            is_local = self._published_on_loopback or hosts.listens_on_loopback(request)
            if is_local and not hosts.is_private(name):
                message = (
                    f"The request calls this server {name!r}, a name that another site may "
                    "control. Call it as localhost or by its IP address, or set CAMN_API_KEYS."
                )
                app = error_response(403, message, "foreign_host")
        await app(scope, receive, send)
