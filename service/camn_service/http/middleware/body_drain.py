"""Let an early refusal reach a client that asked for the connection to be closed.

Closing on unread bytes resets the connection, and a client that is still sending then sees a broken
pipe in place of the 401, 413 or 503. On a connection that stays open, uvicorn discards them itself.
"""

import anyio
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SILENCE_S = 2


class BodyDrain:
    def __init__(self, app: ASGIApp, timeout_s: float) -> None:
        self._app, self._timeout_s = app, timeout_s

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not _closes(scope):
            await self._app(scope, receive, send)
            return
        whole = False

        async def watched() -> Message:
            nonlocal whole
            message = await receive()
            whole = not message.get("more_body")
            return message

        async def send_then_discard(message: Message) -> None:
            if whole or message["type"] != "http.response.body" or message.get("more_body"):
                await send(message)
                return
            await send({**message, "more_body": True})  # the client has the whole answer now
            with anyio.move_on_after(self._timeout_s):
                while not whole:
                    with anyio.move_on_after(_SILENCE_S) as silence:
                        await watched()
                    if silence.cancelled_caught:
                        break
            await send({"type": "http.response.body"})

        await self._app(scope, watched, send_then_discard)


def _closes(scope: Scope) -> bool:
    asked = "close" in Headers(scope=scope).get("connection", "").lower()
    return asked or scope.get("http_version") == "1.0"
