"""Return the process's free memory to the operating system."""

import ctypes
import gc
import sys

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_free_memory() -> None:
    """Collect garbage, then trim the heap."""
    gc.collect()
    trim_heap()


def trim_heap() -> None:
    """Call glibc's malloc_trim, if available. Each thread's arena otherwise stays at its peak."""
    if _malloc_trim:
        _malloc_trim(0)
