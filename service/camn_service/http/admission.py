"""Run a request's work in the queue, until it finishes, times out or the client disconnects."""

import asyncio
import time
from collections.abc import Callable

from anyio import to_thread
from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from camn import only_formats
from camn_service.http.state import ServiceState
from camn_service.scheduler.work_queue import BusyError, Job
from camn_service.telemetry.traces import record_stage


async def run_queued(
    request: Request,
    state: ServiceState,
    work: Callable[[], Response],
    memory: int | Callable[[], int],
    *,
    quick: bool = False,
    timeouts: float = 1,
) -> Response:
    """Queue `work` and return its response. Call this only once the body has been read.

    `memory` is the estimated peak in bytes, or a function that returns it and may block. The
    deadline is `timeouts` times CAMN_REQUEST_TIMEOUT_S. Raise BusyError on a full queue or at the
    deadline, and ClientDisconnect if the client disconnects.
    """
    arrived = time.monotonic()
    timeout_s = timeouts * state.settings.request_timeout_s

    def timed() -> Response:
        record_stage("queue", time.monotonic() - arrived)
        return work()

    with only_formats(state.settings.formats):  # the thread and the job both copy this context
        if callable(memory):
            memory = await to_thread.run_sync(memory, limiter=state.estimating)
        job = Job(timed, memory, quick)
    state.queue.submit(job)
    answer = asyncio.wrap_future(job.future)
    disconnected = asyncio.create_task(_wait_for_disconnect(request))
    try:
        await asyncio.wait(
            [answer, disconnected],
            timeout=arrived + timeout_s - time.monotonic(),
            return_when=asyncio.FIRST_COMPLETED,
        )
        if disconnected.done() and not answer.done():
            disconnected.result()
            raise ClientDisconnect
        if not answer.done():
            raise BusyError(
                f"There was no answer within {timeout_s:g} s, so the work was stopped. Try again, "
                "send a smaller picture or hole, or raise CAMN_REQUEST_TIMEOUT_S.",
                "deadline_exceeded",
                state.queue.retry_after_s,
            )
        response: Response = answer.result()
        return response
    finally:
        state.queue.cancel(job)
        answer.cancel()
        disconnected.cancel()


async def _wait_for_disconnect(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        continue
