import io
import threading

import numpy as np
import pytest
from PIL import Image

import camn
from camn.system.cancellation import CancelledError, cancelled_by
from camn_service.scheduler import estimates
from camn_service.scheduler.work_queue import BusyError, Job, WorkQueue
from tests.drawings import disc
from tests.tiny import encode, scene


@pytest.fixture
def submit():
    """Each job runs until its `finish` is called."""
    gates = []

    def submit(queue, memory, quick=False):
        gates.append(gate := threading.Event())
        job = Job(lambda: gate.wait(60), memory, quick)
        job.finish = lambda: (gate.set(), job.future.result(60))
        queue.submit(job)
        return job

    yield submit
    for gate in gates:
        gate.set()


def test_memory_decides_and_nobody_passes_a_large_job(submit):
    queue = WorkQueue(workers=4, max_waiting=9, memory_budget=100)
    first, second, huge, small = (submit(queue, memory) for memory in (50, 40, 500, 1))
    assert (queue.running, queue.reserved_memory) == ([first, second], 90)
    first.finish()
    assert queue.running == [second]
    second.finish()
    assert queue.running == [huge]
    huge.finish()
    assert queue.running == [small]


def test_the_bound_and_quick_jobs(submit):
    queue = WorkQueue(workers=1, max_waiting=1, memory_budget=100)
    running, waiting = submit(queue, 1), submit(queue, 1)
    for refused in (queue.check_room, lambda: submit(queue, 1)):
        with pytest.raises(BusyError, match="CAMN_MAX_QUEUE"):
            refused()
    submit(queue, 1, quick=True).finish()
    queue.cancel(waiting)
    queue.cancel(running)
    assert (queue.waiting, queue.running) == ([], [running])
    queue.check_room()


def test_a_failure_frees_its_worker(submit):
    queue, job = WorkQueue(workers=1, max_waiting=0, memory_budget=1), Job(lambda: 1 / 0, 1)
    queue.submit(job)
    assert isinstance(job.future.exception(60), ZeroDivisionError)
    assert submit(queue, 1) in queue.running


def test_the_library_stops_when_it_is_cancelled(segmenter, default_index):
    signal, result = threading.Event(), segmenter.segment(scene(0)[0])
    signal.set()
    for work in (
        lambda: segmenter.segment(scene(0)[0]),
        lambda: result.labels,
        lambda: camn.inpaint(disc(), box=(90, 50, 30, 24), index=default_index),
    ):
        with cancelled_by(signal), pytest.raises(CancelledError):
            work()
        work()


def test_estimates_follow_the_header_not_the_file_s_size():
    def estimate(data, overlay=False, limit=128):
        file = io.BytesIO(data)
        found = estimates.for_segment(file, limit, overlay=overlay)
        assert file.read() == data
        return found

    blank = Image.new("L", (2000, 2000))
    jpeg, png = encode(blank, "JPEG"), encode(blank)
    deep = encode(Image.fromarray(np.asarray(blank, np.uint16)))
    assert estimate(b"text") < estimate(jpeg) < estimate(png) < estimate(deep)
    assert estimate(jpeg) < estimate(jpeg, overlay=True)
    assert estimate(png, limit=1) < estimate(jpeg)
