"""Look-ups in a shape index, through a cache that may forget anything at any time."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from camn.shapes.index import ShapeIndex

_ENTRY_OVERHEAD = 256


class Cache(Protocol):
    """Neither method may raise. A value comes back exactly as it was put, or not at all."""

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]: ...

    def put_many(self, entries: Mapping[str, bytes]) -> None: ...


class MemoryCache:
    """A cache inside the process that drops what was used longest ago. Threads can share it."""

    def __init__(self, max_bytes: float = 64 * 2**20) -> None:
        self._max_bytes, self._bytes = max_bytes, 0
        self._entries: OrderedDict[str, bytes] = OrderedDict()
        self._lock = threading.Lock()

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        with self._lock:
            for key in keys:
                if key in self._entries:
                    self._entries.move_to_end(key)
            return [self._entries.get(key) for key in keys]

    def put_many(self, entries: Mapping[str, bytes]) -> None:
        with self._lock:
            for key, value in entries.items():
                if key not in self._entries:
                    self._entries[key] = value
                    self._bytes += len(value) + _ENTRY_OVERHEAD
            while self._bytes > self._max_bytes:
                self._bytes -= len(self._entries.popitem(last=False)[1]) + _ENTRY_OVERHEAD


class Lookups:
    """One request's look-ups. A value is used as its bytes, so a hit equals a miss to the bit."""

    def __init__(self, index: ShapeIndex, cache: Cache | None = None) -> None:
        self.index, self._cache = index, cache or MemoryCache()
        self.hits = self.misses = 0

    def fetch(self, kind: str, jobs: Mapping[str, Callable[[], bytes]]) -> dict[str, bytes]:
        """Return each job's value, with one read of the cache and at most one write.

        `kind` carries a version, which must change whenever a job's answer would.
        """
        prefix = f"{self.index.header.content_hash[:32]}:{kind}:"
        cached = self._cache.get_many([prefix + name for name in jobs])
        found = {name: value for name, value in zip(jobs, cached, strict=True) if value is not None}
        computed = {name: job() for name, job in jobs.items() if name not in found}
        if computed:
            self._cache.put_many({prefix + name: value for name, value in computed.items()})
        self.hits += len(found)
        self.misses += len(computed)
        return found | computed
