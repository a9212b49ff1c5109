"""A private redis-server on a free loopback port, which can be killed or paused."""

import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from typing import Self

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

_START_TIMEOUT_S = 30


def free_port() -> int:
    """Return a loopback port that nothing listens on."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class RedisServer:
    def __init__(self, *options: str, url: str = "redis://127.0.0.1:{port}/0") -> None:
        """`options` are for redis-server. In them and in `url`, `{port}` stands for the port."""
        if shutil.which("redis-server") is None:
            raise FileNotFoundError("needs redis-server (on Debian: apt-get install redis-server)")
        self.port = free_port()
        self.url = url.format(port=self.port)
        self._options = [each.format(port=self.port) for each in options]
        self.client = redis.Redis.from_url(self.url, retry=Retry(NoBackoff(), 0))

    def __enter__(self) -> Self:
        self._folder = tempfile.mkdtemp()
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.client.close()
        self.kill()
        shutil.rmtree(self._folder)

    def start(self) -> None:
        """Start empty, on the same port each time."""
        usual = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self._process = subprocess.Popen(
            ["redis-server", *usual, "--dir", self._folder, *self._options],
            stdout=subprocess.DEVNULL,
        )
        deadline = time.monotonic() + _START_TIMEOUT_S
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(redis.ConnectionError):
                self.client.ping()
                return
            time.sleep(0.01)
        self.kill()
        raise RuntimeError(f"redis-server did not start on port {self.port}.")

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def freeze(self) -> None:
        """Pause the process, so that connections stay open and get no reply."""
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        """Resume the process after `freeze`."""
        self._process.send_signal(signal.SIGCONT)
