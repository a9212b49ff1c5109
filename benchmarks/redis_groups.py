"""Several Redis processes that work together: a cluster, and a primary with its replica."""

import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self

from benchmarks.redis_server import RedisServer, free_port

_SLOTS = 16384
_REPLICATION = ("--repl-diskless-sync-delay", "0")


@contextmanager
def cluster(nodes: int = 3) -> Iterator[list[RedisServer]]:
    """Yield the nodes of a cluster that is ready."""
    with ExitStack() as stack:
        servers: list[RedisServer] = []
        for number in range(nodes):
            bus = str(free_port())
            own = RedisServer("--cluster-enabled", "yes", "--cluster-port", bus)
            servers.append(stack.enter_context(own))
            slots = number * _SLOTS // nodes, (number + 1) * _SLOTS // nodes - 1
            _command(own, "CLUSTER", "ADDSLOTSRANGE", *slots)
            _command(servers[0], "CLUSTER", "MEET", "127.0.0.1", own.port, bus)
        _wait(lambda: all(_is_ready(each) for each in servers))
        yield servers


class ManagedRedis(socketserver.ThreadingTCPServer):
    """A primary and its replica behind one address, as a cloud provider offers them."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.url = f"redis://127.0.0.1:{self.server_address[1]}/0"
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self.primary = self._stack.enter_context(RedisServer(*_REPLICATION))
        self.replica = self._stack.enter_context(RedisServer(*_REPLICATION))
        self._follow()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self._stack.close()
        self.server_close()

    def fail_over(self) -> None:
        """Swap the roles. Open connections stay with the demoted server, as they do with DNS."""
        _command(self.primary, "FAILOVER", "TO", "127.0.0.1", self.replica.port)
        _wait(lambda: _command(self.replica, "INFO")["role"] == "master")
        self.primary, self.replica = self.replica, self.primary

    def finish_request(self, request: Any, client_address: Any) -> None:
        with socket.create_connection(("127.0.0.1", self.primary.port)) as upstream:
            threading.Thread(target=_relay, args=(upstream, request), daemon=True).start()
            _relay(request, upstream)

    def _follow(self) -> None:
        _command(self.replica, "REPLICAOF", "127.0.0.1", self.primary.port)
        _wait(lambda: _command(self.primary, "INFO").get("slave0", {}).get("state") == "online")


def _is_ready(node: RedisServer) -> bool:
    return bool(_command(node, "CLUSTER INFO")["cluster_state"] == "ok")


def _relay(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(2**16):
            target.sendall(data)
        target.shutdown(socket.SHUT_RDWR)


def _command(server: RedisServer, *words: str | int) -> Any:
    return server.client.execute_command(*words)  # type: ignore[no-untyped-call]


def _wait(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("The Redis servers did not agree within a minute.")
        time.sleep(0.05)
