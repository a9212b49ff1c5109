"""Keep BLAS to one thread during a fill.

The matrices are small, so its threads cost more than they save, and their number would change the
rounding and with it the answer.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import scipy.linalg  # noqa: F401  (loads scipy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_controller = ThreadpoolController()
_lock, _limit, _users = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting is the whole process's: the first thread in makes it, the last out undoes it."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_controller.limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
