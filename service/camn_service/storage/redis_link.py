"""Redis as a best-effort store: a failure can cause a cache miss, but never a wrong value."""

import hashlib
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import call
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

_PREFIX = "camn:"
_TIMEOUT_S = 0.4
_PROBE_INTERVAL_S = 0.2
_CHECKSUM_BYTES = 16

_log = logging.getLogger(__name__)


def client_for(url: str) -> redis.Redis:
    """Return a client with short time-outs and no retries.

    redis-py's default retries ten times, and waits 5 s each.
    """
    return redis.Redis.from_url(
        url,
        socket_timeout=_TIMEOUT_S,
        socket_connect_timeout=_TIMEOUT_S,
        retry=Retry(NoBackoff(), 0),
    )


class RedisLink:
    """A Redis client with a circuit breaker. No method raises, or takes longer than the time-out.

    After one failure every call returns at once, until a background probe gets an answer again.
    """

    def __init__(self, url: str) -> None:
        self._client = client_for(url)
        # Calls run in threads: socket time-outs cover neither DNS nor a reply that trickles in.
        self._executor = ThreadPoolExecutor(16, "redis")
        self._closed = threading.Event()
        self._down = threading.Lock()  # held while Redis is down, so that only one probe starts
        self._last_refusal = ""
        self.on_recovery: Callable[[], None] = lambda: None

    @property
    def up(self) -> bool:
        """Whether Redis is believed to be reachable. Reading this makes no call."""
        return not self._down.locked()

    def check(self) -> bool:
        """Return whether Redis answers a read now."""
        return self.get_many(["probe"]) is not None

    def get_many(self, keys: Sequence[str]) -> list[bytes | None] | None:
        """Return each key's value, or None in place of the list if Redis did not answer.

        A value is None if it is missing or fails its checksum.
        """
        values = self._call(lambda: self._client.mget([_PREFIX + key for key in keys]))
        if values is None:
            return None
        return [_verified_value(key, value) for key, value in zip(keys, values, strict=True)]

    def put_many(
        self, entries: Mapping[str, bytes], ttl_s: float, delete: Sequence[str] = ()
    ) -> bool:
        """Write in one round trip, deletions first. Return whether every command succeeded."""

        def write() -> Any:
            with self._client.pipeline(transaction=False) as pipeline:
                for key in delete:
                    pipeline.delete(_PREFIX + key)
                for key, value in entries.items():
                    ttl_ms = max(1, round(min(ttl_s, 2**32) * 1000))
                    pipeline.set(_PREFIX + key, _checksum(key, value) + value, px=ttl_ms)
                return pipeline.execute()

        return self._call(write) is not None

    def close(self) -> None:
        """Stop the probe, cancel pending calls and close the connections."""
        self._closed.set()
        self._executor.shutdown(wait=False, cancel_futures=True)
        self._client.close()

    def _call(self, command: Callable[[], Any]) -> Any:
        if not self.up or self._closed.is_set():
            return None
        try:  # the iterator of `map` also cancels a command that has not started in time
            return next(self._executor.map(call, [command], timeout=_TIMEOUT_S))
        except redis.ResponseError as error:  # Redis is up, but full or read-only
            if self._last_refusal != (kind := type(error).__name__):
                self._last_refusal = kind
                _log.warning("Redis refuses commands (%s), so less is cached and shared.", kind)
        except Exception as error:  # whatever answers at that address, a request must not fail
            if self._down.acquire(blocking=False):
                _log.warning("Redis does not answer (%r). Using this process's memory.", error)
                threading.Thread(target=self._probe, name="redis-probe", daemon=True).start()
        return None

    def _probe(self) -> None:
        while not self._closed.wait(_PROBE_INTERVAL_S):
            try:
                # Probe with a write, because writes can hang while reads work.
                self._client.set(f"{_PREFIX}probe", b"", px=1000)
            except redis.ResponseError:
                pass
            except Exception:
                continue
            _log.warning("Redis answers again.")
            self._down.release()
            self.on_recovery()
            return


def _checksum(key: str, value: bytes) -> bytes:
    """Return a checksum of the key and the value, so a value under the wrong key fails it too."""
    return hashlib.sha256(key.encode() + b"\0" + value).digest()[:_CHECKSUM_BYTES]


def _verified_value(key: str, stored: object) -> bytes | None:
    if not isinstance(stored, bytes):
        return None
    checksum = stored[:_CHECKSUM_BYTES]
    value = stored[_CHECKSUM_BYTES:]
    return value if checksum == _checksum(key, value) else None
