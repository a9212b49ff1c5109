"""Cooperative cancellation. A thread cannot be killed, so long-running work polls an event."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_signal: ContextVar[Callable[[], bool] | None] = ContextVar("cancellation", default=None)


class CancelledError(Exception):
    """The caller cancelled the work."""


@contextmanager
def cancelled_by(signal: threading.Event | Callable[[], bool]) -> Iterator[None]:
    """Once `signal` is set, or returns True, camn's work in this block raises CancelledError."""
    token = _signal.set(signal if callable(signal) else signal.is_set)
    try:
        yield
    finally:
        _signal.reset(token)


def stop_if_cancelled() -> None:
    """Raise CancelledError if the signal of the enclosing `cancelled_by` is set."""
    if (signal := _signal.get()) and signal():
        raise CancelledError
