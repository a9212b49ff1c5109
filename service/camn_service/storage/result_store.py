"""Results by id, inside the process, bounded in bytes and in age."""

import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from camn import NotFoundError, Record, Refine


class StoredResult(NamedTuple):
    record: Record
    episodes: int | None
    """As the request gave it, so that the result can be given again unchanged."""
    expires: float
    refine: Refine = "none"


def unknown_result() -> NotFoundError:
    return NotFoundError(
        "The result id is unknown or has expired. "
        "Post the picture again to /segment for a new one.",
        "unknown_result",
    )


class ResultStore:
    def __init__(
        self, max_bytes: float, ttl_s: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._max_bytes, self._ttl_s, self._clock = max_bytes, ttl_s, clock
        self._results: OrderedDict[str, StoredResult] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def add(self, record: Record, episodes: int | None, refine: Refine = "none") -> str:
        """Return the new id. The oldest results make room; the newest is always kept."""
        result_id = secrets.token_hex(16)
        with self._lock:
            expires = self._clock() + self._ttl_s
            self._results[result_id] = StoredResult(record, episodes, expires, refine)
            self._bytes += record.nbytes
            self._evict()
        return result_id

    def get(self, result_id: str) -> StoredResult:
        with self._lock:
            return self._find(result_id)

    def delete(self, result_id: str) -> None:
        with self._lock:
            self._find(result_id)
            self._drop(result_id)

    def _find(self, result_id: str) -> StoredResult:
        self._evict()
        if result_id not in self._results:
            raise unknown_result()
        return self._results[result_id]

    def _evict(self) -> None:
        while self._results:
            oldest_id, oldest = next(iter(self._results.items()))
            full = self._bytes > self._max_bytes and len(self._results) > 1
            if not full and oldest.expires > self._clock():
                return
            self._drop(oldest_id)

    def _drop(self, result_id: str) -> None:
        self._bytes -= self._results.pop(result_id).record.nbytes
