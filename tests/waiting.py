import time


def wait_until(condition):
    """Wait for another thread or process. The limit only ends a test that has failed."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
