"""A small photo's time, alone and beside long fills."""

import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.measures import timed
from benchmarks.server import Server

_FILLS = 4
_REPEATS = 20


def beside_fills(server: Server, photo: bytes, heavy: Path) -> None:
    """Print the times of a photo and of a small fill, and how soon the fills' work stops."""
    client = server.client
    shape, mask = ((heavy / name).read_bytes() for name in ("chequers.png", "chequers-hole.png"))
    small = (heavy / "sixteen-labels.png").read_bytes()
    requests = {
        "photo": partial(client.post, "/segment?format=png", content=photo),
        "small fill": partial(client.post, "/inpaint?box=36,36,12,12", content=small),
    }

    def times() -> dict[str, list[float]]:
        found = {name: [timed(ask) for _ in range(_REPEATS)] for name, ask in requests.items()}
        return {name: [ms for ms, each in found[name] if each.raise_for_status()] for name in found}

    def busy() -> int:
        return round(sum(map(server.metric, ("camn_queue_depth", "camn_queue_running"))))

    times()
    alone = times()
    with ExitStack() as connections:
        for seed in range(_FILLS):
            url = f"/inpaint?method=paper&sigma_f=0.3&seed={seed}"
            request = client.build_request("POST", url, files={"image": shape, "mask": mask})
            connection = HTTPConnection(request.url.host, request.url.port)
            connections.callback(connection.close)
            connection.request("POST", url, request.read(), dict(request.headers))
        _wait(lambda: busy() == _FILLS)
        beside = times()
        if busy() != _FILLS:
            raise SystemExit("A fill ended before the measurement did.")
    stop_ms, _ = timed(partial(_wait, lambda: not busy()))
    for name in requests:
        usual = statistics.median(alone[name])
        ratios = [each / usual for each in beside[name]]
        print(
            f"{name}: {usual:.0f} ms alone; beside {_FILLS} long fills, a median of "
            f"{statistics.median(ratios):.1f} times that, and at most {max(ratios):.1f}"
        )
    print(f"The fills stopped {stop_ms:.0f} ms after their clients left.")


def _wait(condition: Callable[[], bool]) -> None:
    while not condition():
        time.sleep(0.01)
