"""Results in Redis, so that any replica answers for an id."""

import hashlib
import math
from collections import deque
from contextlib import suppress

from camn import NotFoundError, Record, Refine, UnavailableError
from camn_service.storage.redis_link import RedisLink
from camn_service.storage.result_store import ResultStore, StoredResult, unknown_result

_MAX_PENDING_DELETIONS = 10_000


class SharedResultStore(ResultStore):
    """The replica that made a result also keeps it, so the id outlives a failure of Redis.

    A deletion therefore leaves a mark in Redis, which that replica looks for before it answers.
    Every method may wait for Redis: call them from a worker thread.
    """

    def __init__(self, link: RedisLink, max_bytes: float, ttl_s: float) -> None:
        super().__init__(max_bytes, ttl_s)
        self._link = link
        self._pending_deletions: deque[str] = deque(maxlen=_MAX_PENDING_DELETIONS)
        """Deleted here, but not yet in Redis."""
        link.on_recovery = self._send_deletions

    def add(self, record: Record, episodes: int | None, refine: Refine = "none") -> str:
        result_id = super().add(record, episodes, refine)
        if self._link.up:
            value = bytes([refine == "crf"]) + (episodes or 0).to_bytes(3) + record.to_bytes()
            self._link.put_many({_key("result1", result_id): value}, self._ttl_s)
        return result_id

    def get(self, result_id: str) -> StoredResult:
        found = self._find_anywhere(result_id)
        if isinstance(found, StoredResult):
            return found
        episodes = int.from_bytes(found[1:4]) or None
        refine: Refine = "crf" if found[0] else "none"
        return StoredResult(Record.from_bytes(found[4:]), episodes, math.inf, refine)

    def delete(self, result_id: str) -> None:
        try:
            self._find_anywhere(result_id)
        except NotFoundError:
            if self._link.up or result_id in self._pending_deletions:
                raise
            raise UnavailableError(
                "Redis does not answer, so a result that another replica made cannot be deleted "
                "now. Try again.",
                "cache_unavailable",
            ) from None
        self._forget(result_id)
        self._pending_deletions.append(result_id)
        self._send_deletions()

    def _find_anywhere(self, result_id: str) -> StoredResult | bytes:
        """Return this replica's own copy, or else the value in Redis, not yet decoded."""
        own, keys = None, [_key("deleted", result_id)]
        try:
            own = super().get(result_id)
        except NotFoundError:
            keys.append(_key("result1", result_id))
        mark, *shared = self._link.get_many(keys) or [None]
        if mark is not None or result_id in self._pending_deletions:
            self._forget(result_id)
        elif own is not None:
            return own
        elif shared and shared[0]:
            return shared[0]
        raise unknown_result()

    def _forget(self, result_id: str) -> None:
        with suppress(NotFoundError):
            super().delete(result_id)

    def _send_deletions(self) -> None:
        ids = self._pending_deletions.copy()
        marks = {_key("deleted", each): b"" for each in ids}
        results = [_key("result1", each) for each in ids]
        if ids and self._link.put_many(marks, self._ttl_s, delete=results):
            for each in ids:
                with suppress(ValueError):  # another thread sent it too
                    self._pending_deletions.remove(each)


def _key(kind: str, result_id: str) -> str:
    """Hashed, because an id is a secret and keys show in Redis's logs and tools."""
    return f"{kind}:{hashlib.sha256(result_id.encode(errors='replace')).hexdigest()[:32]}"
