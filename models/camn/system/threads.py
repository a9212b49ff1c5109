"""Work on a stream of items in threads, in bounded memory, and count the threads at work."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")

_at_work: dict[object, int] = {}
"""The thread of each open `at_work` block."""


@contextmanager
def at_work() -> Iterator[int]:
    """Count this thread as taking a core, and yield how many do. Blocks may be nested."""
    _at_work[token := object()] = threading.get_ident()
    try:
        yield len(set(_at_work.copy().values()))
    finally:
        del _at_work[token]


def submitted(
    work: Callable[[_Item], _Answer], items: Iterable[_Item], workers: int
) -> Generator[Future[_Answer]]:
    """Yield each item's future in order, submitting at most 2 * `workers` ahead."""
    pool = ThreadPoolExecutor(workers)
    in_flight = deque[Future[_Answer]]()
    try:
        for item in items:
            in_flight.append(pool.submit(at_work()(work), item))
            if len(in_flight) > 2 * workers:
                yield in_flight.popleft()
        yield from in_flight
    finally:
        pool.shutdown(cancel_futures=True)
