"""The process's memory."""

import ctypes
import gc
import sys

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_free_memory() -> None:
    gc.collect()
    trim_heap()


def trim_heap() -> None:
    """Hand freed memory back to the system. glibc keeps each thread's peak for that thread."""
    if _trim:
        _trim(0)
