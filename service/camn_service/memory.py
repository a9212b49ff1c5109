"""The process's memory."""

import ctypes
import gc
import sys


def release_free_memory() -> None:
    """Hand freed memory back to the system. glibc would keep 200 MB from a first start's work."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
