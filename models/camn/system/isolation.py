"""Call a function in a worker process, so that a crash or a runaway costs that call alone.

The function reads its file through the pipe, so only the parts that it needs are copied. This
contains faults. It is no sandbox: a worker has its parent's rights.
"""

import atexit
import contextvars
import io
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, BinaryIO, TypeVar, cast

from camn.errors import CamnError, UnavailableError
from camn.system.cancellation import CancelledError, stop_if_cancelled
from camn.system.cores import usable_cores

_Answer = TypeVar("_Answer")

_MAX_IDLE = max(2, usable_cores() // 4)
_CHUNK_BYTES = 2**20
_POLL_S = 0.1
_START = f"""
import importlib.util, sys
sys.path = sys.argv[1:]
# Skip camn/__init__.py, which imports the whole library.
sys.modules["camn"] = importlib.util.module_from_spec(importlib.util.find_spec("camn"))
importlib.import_module("{__name__}")._serve()
"""

_idle: list["_Worker"] = []


class WorkerError(Exception):
    """The function failed, or its worker crashed or was killed for taking too long."""


def call_isolated(
    function: Callable[..., _Answer], file: BinaryIO, *arguments: Any, seconds: float, memory: int
) -> _Answer:
    """Return `function(file, *arguments)`. Raise its CamnError or MemoryError, or WorkerError.

    On Linux, an allocation fails once the call has taken `memory` bytes.
    """
    worker = _take_worker()
    try:
        failed, answer = worker.call(function, file, arguments, seconds, memory)
    except BaseException:
        worker.stop()
        raise
    if len(_idle) < _MAX_IDLE and not isinstance(answer, MemoryError):
        _idle.append(worker)
    else:
        worker.stop()
    if failed:
        raise answer
    return cast(_Answer, answer)


@atexit.register
def stop_idle_workers() -> None:
    """Stop the workers that wait for a call."""
    while _idle:
        _idle.pop().stop()


def _take_worker() -> "_Worker":
    with suppress(IndexError):
        while True:
            if (worker := _idle.pop()).is_alive():
                return worker
            worker.stop()
    try:
        return _Worker()
    except OSError as error:
        raise UnavailableError(
            f"A decoder's process cannot start: {error}. Try again, or raise the limits on "
            "processes and open files.",
            "out_of_resources",
        ) from error


class _Worker:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"},
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)
        try:
            pickle.load(self._replies)  # so that a slow start is not blamed on a file
        except BaseException as error:
            self.stop()
            if isinstance(error, EOFError):
                raise OSError(f"it ended with status {self._process.returncode}") from None
            raise

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError), self._process:  # closes the pipes, and waits
            pass

    def call(
        self, function: Any, file: BinaryIO, arguments: Any, seconds: float, memory: int
    ) -> tuple[bool, Any]:
        """Return whether the function failed, and its error or its answer."""
        deadline = time.monotonic() + seconds
        done = threading.Event()
        watch = partial(contextvars.copy_context().run, self._kill_if_late, deadline, done)
        watchdog = threading.Thread(target=watch, daemon=True)
        watchdog.start()
        try:
            _send(self._requests, (function, arguments, file.seek(0, io.SEEK_END), memory))
            while (reply := pickle.load(self._replies))[0] == "read":
                file.seek(reply[1])
                _send(self._requests, file.read(reply[2]))
            return reply[0] == "failed", reply[1]
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            stop_if_cancelled()
            late = time.monotonic() > deadline
            fault = f"took over {seconds:.0f} s" if late else "crashed"
            raise WorkerError(f"its decoder {fault}") from None
        finally:
            done.set()
            watchdog.join()

    def _kill_if_late(self, deadline: float, done: threading.Event) -> None:
        with suppress(CancelledError):
            while time.monotonic() < deadline:
                if done.wait(_POLL_S):
                    return
                stop_if_cancelled()
        self._process.kill()


class _ParentsFile(io.RawIOBase):
    """In a worker: the file that the parent has open."""

    def __init__(self, size: int, ask: Callable[..., bytes]) -> None:
        self._size = size
        self._ask = ask
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._ask("read", min(self._position, self._size), min(len(buffer), _CHUNK_BYTES))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _serve() -> None:
    """Run a worker, until its parent closes the pipe."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library that prints must not corrupt a reply

    def ask(*message: Any) -> Any:
        _send(replies, message)
        return pickle.load(sys.stdin.buffer)

    def answer(function: Any, arguments: Any, size: int, memory: int) -> tuple[str, Any]:
        try:
            _limit_memory(memory)
            return "done", function(io.BufferedReader(_ParentsFile(size, ask), 2**16), *arguments)
        except Exception as error:
            return "failed", _portable(error)
        finally:
            _limit_memory(None)

    _send(replies, "ready")
    while True:
        _send(replies, answer(*pickle.load(sys.stdin.buffer)))


def _portable(error: Exception) -> Exception:
    """Return an error that survives pickling, which a C extension's own type may not."""
    if isinstance(error, MemoryError):
        return MemoryError("decoding it takes more memory than its size explains")
    return error if isinstance(error, CamnError) else WorkerError(str(error) or repr(error))


def _limit_memory(more: int | None) -> None:
    if sys.platform == "linux":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        soft = hard
        if more is not None:
            in_use = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
            soft = in_use + more if hard == resource.RLIM_INFINITY else min(in_use + more, hard)
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


def _send(pipe: IO[bytes], message: Any) -> None:
    pickle.dump(message, pipe, protocol=5)  # this protocol copies no array
    pipe.flush()


if sys.platform != "win32":  # two processes on one pipe would get each other's pictures
    os.register_at_fork(after_in_child=_idle.clear)
