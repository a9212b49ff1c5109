"""Limit each upload's duration, and the total size of the uploads held at one time.

An upload takes no place in the queue until it is complete, so slow senders delay nobody else.
"""

import time

import anyio
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from camn_service.http.errors import UploadTimeoutError
from camn_service.scheduler.work_queue import BusyError
from camn_service.settings import Settings
from camn_service.telemetry.traces import record_stage

_MIN_BYTES_PER_S = 4096
_MIN_RESERVATION = 2 * 2**20
"""The fewest bytes that an upload counts as. This caps the number of in-memory upload buffers."""


class UploadGuard:
    """Fails a stalled or slow upload with 408, and one that overfills the spool budget with 503."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._timeout_s = settings.upload_timeout_s
        self._budget = max(settings.upload_spool_mb, 2 * settings.max_upload_mb) * 2**20
        self._total_reserved = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.monotonic()
        received = 0
        reserved = 0
        body_complete = scope["type"] != "http"

        async def guarded_receive() -> Message:
            nonlocal received, reserved, body_complete
            if body_complete:
                return await receive()
            lag_s = time.monotonic() - start - received / _MIN_BYTES_PER_S
            message = await self._receive_within(self._timeout_s - max(0, lag_s), receive)
            received += len(message.get("body", b""))
            body_complete = not message.get("more_body")
            if received:
                reservation = max(received, _MIN_RESERVATION)
                self._total_reserved = self._total_reserved + reservation - reserved
                reserved = reservation
                self._check_budget(reserved)
                if body_complete:
                    record_stage("upload", time.monotonic() - start)
            return message

        try:
            await self._app(scope, guarded_receive, send)
        finally:
            self._total_reserved -= reserved

    async def _receive_within(self, seconds: float, receive: Receive) -> Message:
        with anyio.move_on_after(seconds):
            return await receive()
        raise UploadTimeoutError(
            f"The upload stalled for {self._timeout_s:g} s, or came at under "
            f"{_MIN_BYTES_PER_S // 1024} KiB a second. Send it again, or raise "
            "CAMN_UPLOAD_TIMEOUT_S."
        )

    def _check_budget(self, own: int) -> None:
        if self._total_reserved > max(self._budget, own):
            raise BusyError(
                f"The server is full: uploads take {self._budget / 2**20:g} MB already. Try again "
                "after Retry-After, add a replica, or raise CAMN_UPLOAD_SPOOL_MB.",
                "queue_full",
            )
