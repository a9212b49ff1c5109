"""API keys, checked before any of the body is read."""

import base64
import hashlib
import hmac
from collections.abc import Container, Sequence
from contextlib import suppress
from itertools import product

from starlette.types import ASGIApp, Receive, Scope, Send

from camn_service.http.errors import error_response

SECURITY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}
"""The OpenAPI security schemes."""

KEY_NUMBER = "camn.key_number"
"""The entry of a request's scope that says which of the keys it has."""

_USAGE = (
    "Send one of CAMN_API_KEYS or CAMN_ADMIN_KEYS as `Authorization: Bearer KEY` or "
    "`X-API-Key: KEY`."
)


class Keys:
    """A set of API keys."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._digests = [hashlib.sha256(key.encode()).digest() for key in keys]

    def include_any(self, offered: Sequence[bytes]) -> bool:
        """Return whether any of the offered keys is one of these."""
        return self.number_of(offered) > 0

    def number_of(self, offered: Sequence[bytes]) -> int:
        """Return an offered key's position, from 1, or 0 for none.

        It takes constant time: digests are of equal length, and all are compared.
        """
        digests = [hashlib.sha256(each).digest() for each in offered]
        pairs = product(enumerate(self._digests, 1), digests)
        return max((number * hmac.compare_digest(a, b) for (number, a), b in pairs), default=0)


class RequireKey:
    """Answers 401 to a request without a valid API key, unless its path is in `open_paths`."""

    def __init__(self, app: ASGIApp, keys: Sequence[str], open_paths: Container[str]) -> None:
        self._app = app
        self._open_paths = open_paths
        self._keys = Keys(keys)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and _route_path(scope) not in self._open_paths:
            offered = offered_keys(scope)
            scope[KEY_NUMBER] = self._keys.number_of(offered)
            if not scope[KEY_NUMBER]:
                fault = "The API key is wrong." if offered else "The request has no API key."
                code = "invalid_api_key" if offered else "missing_api_key"
                app = error_response(401, f"{fault} {_USAGE}", code, {"WWW-Authenticate": "Bearer"})
        await app(scope, receive, send)


def _route_path(scope: Scope) -> str:
    return str(scope["path"]).removeprefix(scope.get("root_path", "")) or "/"


def offered_keys(scope: Scope) -> list[bytes]:
    """Return the keys in both headers: some clients put a token of their own in Authorization."""
    offered = []
    for name, value in scope["headers"]:
        if name == b"x-api-key":
            offered.append(value.strip())
        elif name == b"authorization" and value[:7].lower() == b"bearer ":
            offered.append(value[7:].strip())
        elif name == b"authorization" and _route_path(scope).startswith("/label-studio/"):
            with suppress(ValueError):  # Label Studio can send nothing but HTTP Basic
                offered.append(base64.b64decode(value[len("Basic ") :]).partition(b":")[2])
    return offered
