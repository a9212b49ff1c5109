"""How long the command and the server take to start, against an earlier release."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.measures import median_and_range, timed
from benchmarks.server import running_server

_ROUNDS = 3
_FIRST_REQUESTS = 20
_SAME_WORK = "model=voc&format=png"
"""This model is the same in every release."""


def against(release: str, device: str, photo: bytes) -> Iterator[list[object]]:
    """Yield rows: the measure, both median seconds, and their ratio. Both have started before."""

    def show_help(python: str) -> float:
        command = [python, "-m", "camn_service", "--help"]
        return timed(partial(subprocess.run, command, check=True, capture_output=True))[0] / 1000

    def first_answer(python: str) -> float:
        start = time.perf_counter()
        variables = {"CAMN_DEVICE": device, "CAMN_DEFAULT_MODEL": "siftflow"}
        with running_server(variables, python, settled=False) as server:
            server.client.post("/segment?format=png", content=photo).raise_for_status()
            return time.perf_counter() - start

    def first_start(python: str) -> float:
        with tempfile.TemporaryDirectory() as empty:
            variables = {"CAMN_DEVICE": device, "NUMBA_CACHE_DIR": empty}
            with running_server(variables, python, settled=False) as server:
                start = time.perf_counter()
                for _ in range(_FIRST_REQUESTS):  # each is new, or the cache would answer
                    new = photo + os.urandom(8)
                    server.client.post(f"/segment?{_SAME_WORK}", content=new).raise_for_status()
                return time.perf_counter() - start

    measures: dict[str, Callable[[str], float]] = {
        "`camn --help`": show_help,
        "`camn serve`, until the first answer": first_answer,
        f"the first {_FIRST_REQUESTS} answers after an install, while it compiles": first_start,
    }
    for name, measure in measures.items():
        pairs = [(measure(sys.executable), measure(release)) for _ in range(_ROUNDS)]
        medians = map(statistics.median, zip(*pairs, strict=True))
        yield [name, *medians, median_and_range([own / other for own, other in pairs])]
