"""Cooperative cancellation. A thread cannot be killed, so long-running work polls an event."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_signal: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)


class CancelledError(Exception):
    """The caller cancelled the work."""


@contextmanager
def cancelled_by(signal: threading.Event) -> Iterator[None]:
    """Once `signal` is set, camn's work in this block raises CancelledError at its next check."""
    token = _signal.set(signal)
    try:
        yield
    finally:
        _signal.reset(token)


def stop_if_cancelled() -> None:
    """Raise CancelledError if the event of the enclosing `cancelled_by` is set."""
    if (signal := _signal.get()) and signal.is_set():
        raise CancelledError
