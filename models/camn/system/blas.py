"""Limit BLAS to one thread, for the CRFs and the taught head.

Their matrices are small, so more threads cost more than they save, and the thread count would
change the rounding and with it the result.
"""

import functools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread inside the `with` block.

    The limit is process-wide and reference-counted: the first thread to enter sets it, and the last
    to leave restores the old value.
    """
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()


@functools.cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)

    return ThreadpoolController()
