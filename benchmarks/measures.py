"""Time a call, and report ratios."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

_Answer = TypeVar("_Answer")


def timed(call: Callable[[], _Answer]) -> tuple[float, _Answer]:
    """Return the milliseconds that a call takes, and its answer."""
    start = time.perf_counter()
    answer = call()
    return 1000 * (time.perf_counter() - start), answer


def median_and_range(ratios: Sequence[float]) -> str:
    """Return a text such as `1.44 (1.34 to 1.56)`."""
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
