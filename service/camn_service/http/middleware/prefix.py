"""Serve under a path prefix, whether or not the proxy strips it."""

from starlette.types import ASGIApp, Receive, Scope, Send


class PathPrefix:
    """Makes every request's path start with the prefix, and its `root_path` say so."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app = app
        self._prefix = prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["root_path"] = self._prefix
            if not f"{scope['path']}/".startswith(f"{self._prefix}/"):
                scope["path"] = self._prefix + scope["path"]
        await self._app(scope, receive, send)
