"""Cooperative cancellation. A thread cannot be killed, so long-running work polls an event."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

_Item = TypeVar("_Item")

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


def cancellable(items: Iterable[_Item]) -> Iterator[_Item]:
    """Yield the items, and call `stop_if_cancelled` before each."""
    for item in items:
        stop_if_cancelled()
        yield item
