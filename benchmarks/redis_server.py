"""A private redis-server on a free loopback port, which can be killed or paused."""

import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from typing import Self

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

_START_TIMEOUT_S = 30


class RedisServer:
    def __init__(self) -> None:
        if shutil.which("redis-server") is None:
            raise FileNotFoundError("needs redis-server (on Debian: apt-get install redis-server)")
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port = listener.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self._port}/0"
        self.client = redis.Redis.from_url(self.url, retry=Retry(NoBackoff(), 0))

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.client.close()
        self.kill()

    def start(self) -> None:
        """Start empty, on the same port each time."""
        self._process = subprocess.Popen(
            ["redis-server", "--bind", "127.0.0.1", "--port", str(self._port), "--save", ""],
            stdout=subprocess.DEVNULL,
        )
        deadline = time.monotonic() + _START_TIMEOUT_S
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(redis.ConnectionError):
                self.client.ping()
                return
            time.sleep(0.01)
        self.kill()
        raise RuntimeError(f"redis-server did not start on port {self._port}.")

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def freeze(self) -> None:
        """Pause the process, so that connections stay open and get no reply."""
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        """Resume the process after `freeze`."""
        self._process.send_signal(signal.SIGCONT)
