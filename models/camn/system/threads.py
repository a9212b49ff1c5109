"""Work on a stream of items in threads, in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")


def submitted(
    work: Callable[[_Item], _Answer], items: Iterable[_Item], workers: int
) -> Generator[Future[_Answer]]:
    """Yield each item's future in order, submitting at most 2 * `workers` ahead."""
    pool = ThreadPoolExecutor(workers)
    in_flight = deque[Future[_Answer]]()
    try:
        for item in items:
            in_flight.append(pool.submit(work, item))
            if len(in_flight) > 2 * workers:
                yield in_flight.popleft()
        yield from in_flight
    finally:
        pool.shutdown(cancel_futures=True)
