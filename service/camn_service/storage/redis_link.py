"""Redis as a store that may fail at any time, and that can then only forget, never mislead."""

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
_SEAL_BYTES = 16

_log = logging.getLogger(__name__)


def client_for(url: str) -> redis.Redis:
    """A client that gives up at once. The default retries ten times, and waits 5 s each."""
    return redis.Redis.from_url(
        url,
        socket_timeout=_TIMEOUT_S,
        socket_connect_timeout=_TIMEOUT_S,
        retry=Retry(NoBackoff(), 0),
    )


class RedisLink:
    """No method raises, or takes longer than the time-out.

    After one failure every call returns at once, until a background probe gets an answer again.
    """

    def __init__(self, url: str) -> None:
        self._client = client_for(url)
        # Socket time-outs cover neither the name's resolution nor an answer that trickles in.
        self._calls = ThreadPoolExecutor(16, "redis")
        self._closed, self._down = threading.Event(), threading.Lock()
        self._refusal = ""
        self.on_recovery: Callable[[], None] = lambda: None

    @property
    def up(self) -> bool:
        return not self._down.locked()

    def check(self) -> bool:
        """Ask Redis whether it answers now."""
        return self.get_many(["probe"]) is not None

    def get_many(self, keys: Sequence[str]) -> list[bytes | None] | None:
        """Return None if Redis did not answer. A damaged value counts as a missing one."""
        values = self._call(lambda: self._client.mget([_PREFIX + key for key in keys]))
        if values is None:
            return None
        return [_unsealed(key, value) for key, value in zip(keys, values, strict=True)]

    def put_many(
        self, entries: Mapping[str, bytes], ttl_s: float, delete: Sequence[str] = ()
    ) -> bool:
        """Write in one round trip, deletions first. Return whether Redis took it all."""

        def write() -> Any:
            with self._client.pipeline(transaction=False) as pipeline:
                for key in delete:
                    pipeline.delete(_PREFIX + key)
                for key, value in entries.items():
                    ttl_ms = max(1, round(min(ttl_s, 2**32) * 1000))
                    pipeline.set(_PREFIX + key, _seal(key, value) + value, px=ttl_ms)
                return pipeline.execute()

        return self._call(write) is not None

    def close(self) -> None:
        self._closed.set()
        self._calls.shutdown(wait=False, cancel_futures=True)
        self._client.close()

    def _call(self, command: Callable[[], Any]) -> Any:
        if not self.up or self._closed.is_set():
            return None
        try:  # the iterator of `map` also cancels a command that has not started in time
            return next(self._calls.map(call, [command], timeout=_TIMEOUT_S))
        except redis.ResponseError as error:  # it is alive, but full or read-only
            if self._refusal != (kind := type(error).__name__):
                self._refusal = kind
                _log.warning("Redis refuses commands (%s), so less is cached and shared.", kind)
        except Exception as error:  # whatever answers at that address, a request must not fail
            if self._down.acquire(blocking=False):
                _log.warning("Redis does not answer (%r). This process's memory serves.", error)
                threading.Thread(target=self._probe, name="redis-probe", daemon=True).start()
        return None

    def _probe(self) -> None:
        while not self._closed.wait(_PROBE_INTERVAL_S):
            try:
                self._client.set(f"{_PREFIX}probe", b"", px=1000)  # a write: they alone may hang
            except redis.ResponseError:
                pass
            except Exception:
                continue
            _log.warning("Redis answers again.")
            self._down.release()
            self.on_recovery()
            return


def _seal(key: str, value: bytes) -> bytes:
    """It covers the key too, so a whole value under another key is also seen as damaged."""
    return hashlib.sha256(key.encode() + b"\0" + value).digest()[:_SEAL_BYTES]


def _unsealed(key: str, stored: object) -> bytes | None:
    if not isinstance(stored, bytes):
        return None
    seal, value = stored[:_SEAL_BYTES], stored[_SEAL_BYTES:]
    return value if seal == _seal(key, value) else None
