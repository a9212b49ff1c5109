"""Stop long work that nobody waits for any more. A thread cannot be killed, so the work asks."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_signal: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)


class CancelledError(Exception):
    """The work was stopped at its caller's wish."""


@contextmanager
def cancelled_by(signal: threading.Event) -> Iterator[None]:
    """Once `signal` is set, camn's work in this block raises CancelledError at its next step."""
    token = _signal.set(signal)
    try:
        yield
    finally:
        _signal.reset(token)


def stop_if_cancelled() -> None:
    if (signal := _signal.get()) and signal.is_set():
        raise CancelledError
