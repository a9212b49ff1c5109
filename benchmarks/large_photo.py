"""A server's peak memory and time on a 12-megapixel JPEG, against a 256 px one. Linux only."""

import io
import re
import statistics
import time
from pathlib import Path

import numpy as np
import typer
from PIL import Image

from benchmarks.server import Server, processor, running_server

_REPEATS = 5


def main(photo: Path) -> None:
    """PHOTO is any picture. It is scaled to both sizes and given a camera's grain."""
    small, large = _jpeg(photo, (256, 256)), _jpeg(photo, (4032, 3024))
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


def _jpeg(photo: Path, size: tuple[int, int]) -> bytes:
    with Image.open(photo) as image:
        pixels = np.asarray(image.convert("RGB").resize(size, Image.Resampling.BICUBIC))
    grain = np.random.default_rng(0).integers(-5, 6, pixels.shape, np.int16)
    buffer = io.BytesIO()
    Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(buffer, "JPEG", quality=92)
    return buffer.getvalue()


def _measure(server: Server, jpeg: bytes, name: str) -> tuple[float, float]:
    """Return the median milliseconds, and the process's peak resident megabytes so far."""
    times = []
    for _ in range(_REPEATS):
        start = time.perf_counter()
        server.client.post(f"/segment?format={name}", content=jpeg).raise_for_status()
        times.append(1000 * (time.perf_counter() - start))
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())
    return statistics.median(times), int(peak) * 1024 / 1e6


if __name__ == "__main__":
    typer.run(main)
