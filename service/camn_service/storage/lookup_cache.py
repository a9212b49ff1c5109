"""The cache behind one /inpaint request's look-ups."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import Literal

from camn import MemoryCache
from camn_service.storage.redis_link import RedisLink

_TTL_S = 24 * 3600
_PROMPT_S, _PATIENCE_S = 0.01, 0.15
"""What calls take beyond the first figure is added up. Past the second, a request leaves Redis."""


class LookupCache:
    """Redis until it fails or is slow, and from then on the process's memory."""

    def __init__(self, link: RedisLink | None, memory: MemoryCache) -> None:
        self._link, self._memory, self._delay_s = link if link and link.up else None, memory, 0.0

    @property
    def backend(self) -> Literal["redis", "memory"]:
        return "redis" if self._link else "memory"

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        if link := self._link:
            with self._timed(link):
                found = link.get_many([f"lookup:{key}" for key in keys])
            if found is not None:
                return found
            self._link = None
        return self._memory.get_many(keys)

    def put_many(self, entries: Mapping[str, bytes]) -> None:
        if link := self._link:
            with self._timed(link):
                link.put_many({f"lookup:{key}": value for key, value in entries.items()}, _TTL_S)
        else:
            self._memory.put_many(entries)

    @contextmanager
    def _timed(self, link: RedisLink) -> Iterator[None]:
        start = monotonic()
        yield
        self._delay_s += max(0, monotonic() - start - _PROMPT_S)
        if self._delay_s > _PATIENCE_S or not link.up:
            self._link = None
