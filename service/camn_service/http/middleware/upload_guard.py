"""Bound the time that an upload takes, and the room that all uploads take together.

An upload holds no place in the queue until it is whole, so slow senders keep nobody waiting.
"""

import time

import anyio
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from camn_service.http.errors import UploadTimeoutError
from camn_service.scheduler.work_queue import BusyError
from camn_service.settings import Settings
from camn_service.telemetry.traces import record_stage

_LEAST_BYTES_A_SECOND = 4096
_LEAST_CHARGE = 2 * 2**20
"""Each upload also has buffers in memory, so their number needs a bound too."""


class UploadGuard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._timeout_s = app, settings.upload_timeout_s
        self._room = max(settings.upload_spool_mb, 2 * settings.max_upload_mb) * 2**20
        self._taken = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, received, charged, whole = time.monotonic(), 0, 0, scope["type"] != "http"

        async def guarded() -> Message:
            nonlocal received, charged, whole
            if whole:
                return await receive()
            behind = time.monotonic() - start - received / _LEAST_BYTES_A_SECOND
            message = await self._within(self._timeout_s - max(0, behind), receive)
            received += len(message.get("body", b""))
            whole = not message.get("more_body")
            if received:
                charge = max(received, _LEAST_CHARGE)
                charged, self._taken = charge, self._taken + charge - charged
                self._check_room(charged)
                if whole:
                    record_stage("upload", time.monotonic() - start)
            return message

        try:
            await self._app(scope, guarded, send)
        finally:
            self._taken -= charged

    async def _within(self, seconds: float, receive: Receive) -> Message:
        with anyio.move_on_after(seconds):
            return await receive()
        raise UploadTimeoutError(
            f"The upload stalled for {self._timeout_s:g} s, or came at under "
            f"{_LEAST_BYTES_A_SECOND // 1024} KiB a second. Send it again, or raise "
            "CAMN_UPLOAD_TIMEOUT_S."
        )

    def _check_room(self, own: int) -> None:
        if self._taken > max(self._room, own):
            raise BusyError(
                f"The server is full: uploads take {self._room / 2**20:g} MB already. Try again "
                "after Retry-After, add a replica, or raise CAMN_UPLOAD_SPOOL_MB.",
                "queue_full",
            )
