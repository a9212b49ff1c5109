"""API keys, checked before any of the body is read."""

import hashlib
import hmac
from collections.abc import Container, Sequence

from starlette.types import ASGIApp, Receive, Scope, Send

from camn_service.http.errors import error_response

SECURITY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}
"""The OpenAPI security schemes."""

_USAGE = "Send one of CAMN_API_KEYS as `Authorization: Bearer KEY` or `X-API-Key: KEY`."


class RequireKey:
    """Answers 401 to a request without a valid API key, unless its path is in `open_paths`."""

    def __init__(self, app: ASGIApp, keys: Sequence[str], open_paths: Container[str]) -> None:
        self._app = app
        self._open_paths = open_paths
        self._digests = [hashlib.sha256(key.encode()).digest() for key in keys]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and _route_path(scope) not in self._open_paths:
            offered = _offered_keys(scope)
            if not any(self._is_key(each) for each in offered):
                fault = "The API key is wrong." if offered else "The request has no API key."
                code = "invalid_api_key" if offered else "missing_api_key"
                app = error_response(401, f"{fault} {_USAGE}", code, {"WWW-Authenticate": "Bearer"})
        await app(scope, receive, send)

    def _is_key(self, offered: bytes) -> bool:
        """Check a key in constant time: digests are of equal length, and all are compared."""
        digest = hashlib.sha256(offered).digest()
        return sum(hmac.compare_digest(digest, each) for each in self._digests) > 0


def _route_path(scope: Scope) -> str:
    return str(scope["path"]).removeprefix(scope.get("root_path", ""))


def _offered_keys(scope: Scope) -> list[bytes]:
    """Return the keys in both headers: some clients put a token of their own in Authorization."""
    offered = []
    for name, value in scope["headers"]:
        if name == b"x-api-key":
            offered.append(value.strip())
        elif name == b"authorization" and value[:7].lower() == b"bearer ":
            offered.append(value[7:].strip())
    return offered
