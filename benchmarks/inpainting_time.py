"""The time of /inpaint: by the cache's state, by the hole's area and by the picture's."""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import typer
from PIL import Image

import camn
from benchmarks import hole_lists, other_fills
from benchmarks.hole_lists import Case
from benchmarks.inpainting import Data
from benchmarks.redis_server import RedisServer
from benchmarks.server import Server, processor, running_server
from camn import inpainting
from camn.crf.cache import MemoryCache
from camn.files import resolve_home
from camn.images.label_maps import encode_png
from camn.images.masks import Box
from camn.runtime.store import ModelStore


def main(data: Data) -> None:
    """Time the first hole of each picture in horses/holes-edge.csv."""
    cases = hole_lists.listed(data / "horses/holes-edge.csv")[::4]
    print(f"{processor()}; medians of {len(cases)} holes")
    with tempfile.TemporaryDirectory() as home:
        ModelStore(resolve_home()).open("siftflow")
        Path(home, "downloads").symlink_to(resolve_home() / "downloads")
        index = camn.build_index(data / "horses/train", "horses", home=home)
        _by_cache(cases, home)
    inpainting.warm_up()

    def fill(case: Case) -> Callable[[], object]:
        return partial(camn.inpaint, *case.blanked(), index=index, cache=MemoryCache())

    print("In the library, with a cold cache:")
    base = _median_ms([partial(other_fills.biharmonic, *case.blanked()) for case in cases])
    print(f"  scikit-image's biharmonic fill  {base:7.1f} ms")
    base = _median_ms([fill(case) for case in cases])
    print(f"  context                         {base:7.1f} ms")
    for times in (10, 100, 1000):
        took = _median_ms([fill(_enlarged(case, times**0.5)) for case in cases[::4]])
        print(f"  {times:4} times the hole and picture {took:7.1f} ms, {took / base:.1f} times")
    padded = [Case(np.pad(case.truth, ((0, 2800), (0, 3700))), case.box) for case in cases[::4]]
    took = _median_ms([fill(case) for case in padded])
    print(f"  the same hole in 12 megapixels  {took:7.1f} ms, {took / base:.1f} times")


def _by_cache(cases: list[Case], home: str) -> None:
    print("Through HTTP, in ms:  cold    warm   ratio")
    with (
        RedisServer() as redis,
        running_server({"CAMN_HOME": home, "CAMN_REDIS_URL": redis.url}) as server,
    ):
        for method in ("context", "paper"):
            cold, warm = [], []
            for case in cases:
                redis.client.flushall()
                post = _request(server, case, method)
                cold.append(_median_ms([post]))
                warm.append(_median_ms([post]))
            cold_ms, warm_ms = statistics.median(cold), statistics.median(warm)
            print(f"  {method:16} {cold_ms:7.1f} {warm_ms:7.1f} {cold_ms / warm_ms:7.2f}")
        post = _request(server, cases[0], "context")
        for fault, cause, mend in (
            ("frozen", redis.freeze, redis.thaw),
            ("killed", redis.kill, redis.start),
        ):
            cause()
            first, second = _median_ms([post]), _median_ms([post])
            print(f"  Redis {fault}: the first request {first:.0f}, the next {second:.0f}")
            mend()
            while server.client.get("/readyz").json()["cache"] != "redis":
                time.sleep(0.05)


def _request(server: Server, case: Case, method: str) -> Callable[[], object]:
    body = encode_png(Image.fromarray(case.blanked()[0]))
    query = {"index": "horses", "method": method, "box": ",".join(map(str, case.box))}
    return lambda: server.client.post("/inpaint", params=query, content=body).raise_for_status()


def _enlarged(case: Case, factor: float) -> Case:
    """The hole and its surroundings, scaled smoothly."""
    x, y, width, height = case.box
    left, top = max(0, x - 30), max(0, y - 30)
    image = Image.fromarray(
        case.truth[top : y + height + 30, left : x + width + 30] * np.uint8(255)
    )
    size = round(image.width * factor), round(image.height * factor)
    truth = np.asarray(image.resize(size, Image.Resampling.BICUBIC)) >> 7
    return Case(truth, Box(*(round(each * factor) for each in (x - left, y - top, width, height))))


def _median_ms(calls: list[Callable[[], object]]) -> float:
    times = []
    for call in calls:
        start = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


if __name__ == "__main__":
    typer.run(main)
