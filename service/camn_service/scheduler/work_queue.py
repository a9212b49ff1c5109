"""The queue for all heavy work, bounded in length and by the running jobs' estimated memory."""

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
_TRIM_ABOVE_BYTES = 128 * 2**20
_TRIM_EVERY_JOBS = 8
"""How often smaller jobs trim the heap, which their stored results fragment."""


class BusyError(UnavailableError):
    """The server is overloaded. `retry_after_s` becomes the Retry-After header."""

    def __init__(self, message: str, code: str, retry_after_s: int = RETRY_AFTER_S) -> None:
        super().__init__(message, code)
        self.retry_after_s = retry_after_s


@dataclass(eq=False)
class Job:
    """A unit of work, which runs in a copy of its creator's context variables."""

    work: Callable[[], Any]
    memory: int
    """The estimated peak, in bytes."""
    quick: bool = False
    """Quick jobs are short and small: they have their own workers, and overtake other jobs."""
    future: Future[Any] = field(default_factory=Future)
    cancelled: threading.Event = field(default_factory=threading.Event)
    context: contextvars.Context = field(default_factory=contextvars.copy_context)


class WorkQueue:
    """A FIFO queue that starts a job once a worker is free and the job's memory fits the budget.

    A job over the whole budget runs alone. A cancelled job keeps its worker and its memory until
    its thread has really stopped.
    """

    def __init__(self, workers: int, max_waiting: int, memory_budget: float) -> None:
        self.workers = workers
        self._max_waiting = max_waiting
        self._budget = memory_budget
        self.waiting: list[Job] = []
        self.running: list[Job] = []
        self._mean_duration_s = 1.0  # an exponential moving average
        self._finished_count = itertools.count(1)
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(MOST_WORKERS + _QUICK_WORKERS, "work")

    @property
    def reserved_memory(self) -> int:
        """The sum of the running jobs' memory estimates, in bytes."""
        return sum(job.memory for job in self.running.copy())

    @property
    def retry_after_s(self) -> int:
        """The estimated seconds until half of the waiting jobs have started, from 1 to 60."""
        return min(
            60, max(1, math.ceil(self._mean_duration_s * len(self.waiting) / self.workers / 2))
        )

    def check_room(self) -> None:
        """Raise BusyError if the queue is full. Call it before reading an upload, to fail early."""
        with self._lock:
            if len(self.waiting) >= self._max_waiting and not self._can_start(Job(bool, 0)):
                raise self._full_error()

    def submit(self, job: Job) -> None:
        """Start a job or queue it. Raise BusyError if it would have to wait in a full queue."""
        with self._lock:
            if len(self.waiting) >= self._max_waiting and not self._can_start(job):
                raise self._full_error()
            self.waiting.append(job)
            self._dispatch()

    def cancel(self, job: Job) -> None:
        """Remove a waiting job, or ask a running one to stop at its next cancellation check."""
        job.cancelled.set()
        with self._lock:
            if job in self.waiting:
                self.waiting.remove(job)
                self._dispatch()

    def _full_error(self) -> BusyError:
        return BusyError(
            f"The server is full: {len(self.waiting)} requests wait already. Try again after "
            "Retry-After, add a replica, or raise CAMN_MAX_QUEUE.",
            "queue_full",
            self.retry_after_s,
        )

    def _can_start(self, job: Job) -> bool:
        """Return whether a job is first in line among its kind, and has a worker and memory."""
        if next((each for each in self.waiting if each.quick == job.quick), job) is not job:
            return False
        same_kind = [each for each in self.running if each.quick == job.quick]
        if job.quick:
            return len(same_kind) < _QUICK_WORKERS
        needed = job.memory + sum(each.memory for each in same_kind)
        return not same_kind or (len(same_kind) < self.workers and needed <= self._budget)

    def _dispatch(self) -> None:
        for job in self.waiting.copy():
            if self._can_start(job):
                self.waiting.remove(job)
                self.running.append(job)
                self._threads.submit(job.context.run, self._run, job)

    def _run(self, job: Job) -> None:
        start = time.monotonic()
        started = job.future.set_running_or_notify_cancel()
        result = None
        failure = None
        try:
            with cancelled_by(job.cancelled):
                result = job.work() if started else None
        except BaseException as error:
            _clear_frames(error)
            failure = error
        if job.memory > _TRIM_ABOVE_BYTES or (
            not job.quick and next(self._finished_count) % _TRIM_EVERY_JOBS == 0
        ):
            trim_heap()
        with self._lock:  # free the slot first, so that the client's next request finds it free
            self.running.remove(job)
            if not job.quick:
                self._mean_duration_s += 0.2 * (time.monotonic() - start - self._mean_duration_s)
            self._dispatch()
        if failure is not None:
            job.future.set_exception(failure)
        elif started:
            job.future.set_result(result)


def _clear_frames(error: BaseException | None) -> None:
    """Drop the locals of an error's tracebacks, which hold whole pictures until the next GC."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__
