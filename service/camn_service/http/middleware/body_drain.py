"""Let an early error response reach a client that asked for the connection to be closed.

Closing a socket with unread bytes resets the connection, and a client that is still sending then
sees a broken pipe in place of the 401, 413 or 503. On a keep-alive connection, uvicorn discards the
unread bytes itself.
"""

import anyio
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_IDLE_TIMEOUT_S = 2


class BodyDrain:
    """Reads and discards the rest of a request's body before closing, for at most `timeout_s`."""

    def __init__(self, app: ASGIApp, timeout_s: float) -> None:
        self._app = app
        self._timeout_s = timeout_s

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not _closes_connection(scope):
            await self._app(scope, receive, send)
            return
        body_complete = False

        async def tracked_receive() -> Message:
            nonlocal body_complete
            message = await receive()
            body_complete = not message.get("more_body")
            return message

        async def send_then_discard(message: Message) -> None:
            if body_complete or message["type"] != "http.response.body" or message.get("more_body"):
                await send(message)
                return
            await send({**message, "more_body": True})  # the client now has the whole response
            with anyio.move_on_after(self._timeout_s):
                while not body_complete:
                    with anyio.move_on_after(_IDLE_TIMEOUT_S) as idle:
                        await tracked_receive()
                    if idle.cancelled_caught:
                        break
            await send({"type": "http.response.body"})

        await self._app(scope, tracked_receive, send_then_discard)


def _closes_connection(scope: Scope) -> bool:
    asked = "close" in Headers(scope=scope).get("connection", "").lower()
    return asked or scope.get("http_version") == "1.0"
