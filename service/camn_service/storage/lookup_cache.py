"""The cache of shape index look-ups, as one /inpaint request sees it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import Literal

from camn import MemoryCache
from camn_service.storage.redis_link import RedisLink

_TTL_S = 24 * 3600
_CALL_ALLOWANCE_S = 0.01
"""The time that a Redis call may take before the rest counts as delay."""
_MAX_DELAY_S = 0.15
"""The total delay after which a request stops using Redis."""


class LookupCache:
    """Uses Redis until it fails or is slow, then falls back to the in-process cache."""

    def __init__(self, link: RedisLink | None, memory: MemoryCache) -> None:
        self._link = link if link and link.reachable else None
        self._memory = memory
        self._delay_s = 0.0

    @property
    def backend(self) -> Literal["redis", "memory"]:
        """The cache that is in use now."""
        return "redis" if self._link else "memory"

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        """Return each key's value, or None for a cache miss."""
        if link := self._link:
            with self._timed(link):
                found = link.get_many([f"lookup:{key}" for key in keys])
            if found is not None:
                return found
            self._link = None
        return self._memory.get_many(keys)

    def put_many(self, entries: Mapping[str, bytes]) -> None:
        """Store the entries. In Redis they expire after a day."""
        if link := self._link:
            with self._timed(link):
                link.put_many({f"lookup:{key}": value for key, value in entries.items()}, _TTL_S)
        else:
            self._memory.put_many(entries)

    @contextmanager
    def _timed(self, link: RedisLink) -> Iterator[None]:
        start = monotonic()
        yield
        self._delay_s += max(0, monotonic() - start - _CALL_ALLOWANCE_S)
        if self._delay_s > _MAX_DELAY_S or not link.reachable:
            self._link = None
