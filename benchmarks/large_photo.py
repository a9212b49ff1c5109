"""A server's peak memory and time on a 12-megapixel JPEG, against a 256 px one. Linux only."""

import statistics
import time
from pathlib import Path

import typer

from benchmarks.photos import camera_file
from benchmarks.server import Server, processor, running_server

_REPEATS = 5


def main(photo: Path) -> None:
    """PHOTO is any picture. It is scaled to both sizes and given a camera's grain."""
    small, large = camera_file(photo, (256, 256)), camera_file(photo, (4032, 3024))
    print(f"{processor()}; the 4032x3024 file has {len(large) / 1e6:.1f} MB")
    print("format      256 px ms  12 MP ms  ratio  256 px MB  12 MP MB  ratio")
    for name in ("png", "json", "confidence", "overlay"):
        with running_server() as server:  # a new process for each, since a peak never falls
            small_ms, small_mb = _measure(server, small, name)
            large_ms, large_mb = _measure(server, large, name)
        print(
            f"{name:11} {small_ms:9.0f} {large_ms:9.0f} {large_ms / small_ms:6.1f} "
            f"{small_mb:10.0f} {large_mb:9.0f} {large_mb / small_mb:6.1f}"
        )


def _measure(server: Server, jpeg: bytes, name: str) -> tuple[float, float]:
    """Return the median milliseconds, and the process's peak resident megabytes so far."""
    times = []
    for _ in range(_REPEATS):
        start = time.perf_counter()
        server.client.post(f"/segment?format={name}", content=jpeg).raise_for_status()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times), server.memory_mb()


if __name__ == "__main__":
    typer.run(main)
