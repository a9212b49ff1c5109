"""The one queue for all heavy work: bounded in length, and started by estimated memory."""

import contextvars
import itertools
import math
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from camn import UnavailableError, cancelled_by
from camn_service.scheduler.memory import trim_heap
from camn_service.settings import MOST_WORKERS

RETRY_AFTER_S = 5

_QUICK_WORKERS = 2
_TRIM_ABOVE = 128 * 2**20
_TRIM_EVERY = 8
"""Of the smaller jobs. The results that they leave keep the gaps between them from being reused."""


class BusyError(UnavailableError):
    """The server has too much to do."""

    def __init__(self, message: str, code: str, retry_after_s: int = RETRY_AFTER_S) -> None:
        super().__init__(message, code)
        self.retry_after_s = retry_after_s


@dataclass(eq=False)
class Job:
    work: Callable[[], Any]
    memory: int
    """Bytes, at its peak."""
    quick: bool = False
    """It is brief and small, so it has workers of its own and passes the others."""
    future: Future[Any] = field(default_factory=Future)
    cancelled: threading.Event = field(default_factory=threading.Event)
    context: contextvars.Context = field(default_factory=contextvars.copy_context)


class WorkQueue:
    """Jobs start in their order of arrival, once a worker is free and their memory fits.

    One that is over the whole budget runs alone. A cancelled job keeps its worker and its memory
    until its thread has really stopped.
    """

    def __init__(self, workers: int, max_waiting: int, memory_budget: float) -> None:
        self.workers, self._max_waiting, self._budget = workers, max_waiting, memory_budget
        self.waiting: list[Job] = []
        self.running: list[Job] = []
        self._usual_s, self._finished = 1.0, itertools.count(1)
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(MOST_WORKERS + _QUICK_WORKERS, "work")

    @property
    def reserved_memory(self) -> int:
        return sum(job.memory for job in self.running.copy())

    @property
    def retry_after_s(self) -> int:
        """About when half of those who wait will have started."""
        return min(60, max(1, math.ceil(self._usual_s * len(self.waiting) / self.workers / 2)))

    def check_room(self) -> None:
        """Refuse now what `submit` would refuse, so that no upload is sent in vain."""
        with self._lock:
            if len(self.waiting) >= self._max_waiting and not self._fits(Job(bool, 0)):
                raise self._full()

    def submit(self, job: Job) -> None:
        with self._lock:
            if len(self.waiting) >= self._max_waiting and not self._fits(job):
                raise self._full()
            self.waiting.append(job)
            self._start_what_fits()

    def cancel(self, job: Job) -> None:
        job.cancelled.set()
        with self._lock:
            if job in self.waiting:
                self.waiting.remove(job)
                self._start_what_fits()

    def _full(self) -> BusyError:
        return BusyError(
            f"The server is full: {len(self.waiting)} requests wait already. Try again after "
            "Retry-After, add a replica, or raise CAMN_MAX_QUEUE.",
            "queue_full",
            self.retry_after_s,
        )

    def _fits(self, job: Job) -> bool:
        if next((each for each in self.waiting if each.quick == job.quick), job) is not job:
            return False
        alike = [each for each in self.running if each.quick == job.quick]
        if job.quick:
            return len(alike) < _QUICK_WORKERS
        needed = job.memory + sum(each.memory for each in alike)
        return not alike or (len(alike) < self.workers and needed <= self._budget)

    def _start_what_fits(self) -> None:
        for job in self.waiting.copy():
            if self._fits(job):
                self.waiting.remove(job)
                self.running.append(job)
                self._threads.submit(job.context.run, self._run, job)

    def _run(self, job: Job) -> None:
        start, wanted = time.monotonic(), job.future.set_running_or_notify_cancel()
        answer, failure = None, None
        try:
            with cancelled_by(job.cancelled):
                answer = job.work() if wanted else None
        except BaseException as error:
            _forget_locals(error)
            failure = error
        if job.memory > _TRIM_ABOVE or (not job.quick and next(self._finished) % _TRIM_EVERY == 0):
            trim_heap()
        with self._lock:  # before the answer, so that the client's next request finds the room
            self.running.remove(job)
            if not job.quick:
                self._usual_s += 0.2 * (time.monotonic() - start - self._usual_s)
            self._start_what_fits()
        if failure is not None:
            job.future.set_exception(failure)
        elif wanted:
            job.future.set_result(answer)


def _forget_locals(error: BaseException | None) -> None:
    """A traceback's frames would keep whole pictures until the next garbage collection."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__
