"""What really works here. Each part is used, not only looked for."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

import numpy as np
import redis
from PIL import Image
from pydantic import BaseModel

import camn
from camn import IndexStore, ModelStore, PictureSource
from camn_service.settings import Settings, misspelt_variables
from camn_service.storage.redis_link import client_for

Status = Literal["ok", "warning", "failed"]
Verdict = tuple[Status, str]

LEAST_AGREEMENT = 0.99
_REPEATS = 5


class Finding(BaseModel):
    subject: str
    status: Status
    detail: str
    """What was seen, and how to mend it."""


class Diagnosis:
    def __init__(self, settings: Settings, picture: PictureSource) -> None:
        self._settings, self._picture = settings, picture
        self.provider: str | None = None
        """What ran a model, once one has run."""
        self.cache = "memory"

    def findings(self) -> Iterator[Finding]:
        settings = self._settings
        for warning in misspelt_variables():
            yield Finding(subject="settings", status="warning", detail=warning)
        yield _finding("home", self._home)
        yield _finding("cache", self._cache)
        yield (device := _finding("device", self._device))
        chosen: camn.Device = settings.device if device.status == "ok" else "cpu"
        for name in sorted({*ModelStore(settings.home).names(), settings.default_model}):
            yield _finding(f"model {name}", partial(self._model, name, chosen))
        if self.provider == "CUDAExecutionProvider":
            yield _finding("GPU against CPU", self._gpu)
        for name in IndexStore(settings.home).names():
            yield _finding(f"index {name}", partial(self._index, name))

    def _home(self) -> Verdict:
        home = self._settings.home
        try:
            home.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=home).close()
        except OSError as error:
            return "warning", (
                f"{home} cannot be written ({error.strerror}). That does for serving what it "
                "holds. To add to it, set CAMN_HOME to a writable folder."
            )
        return "ok", f"{home} is writable."

    def _cache(self) -> Verdict:
        if not self._settings.redis_url:
            return "ok", "memory. Set CAMN_REDIS_URL to share results between replicas."
        try:
            with client_for(self._settings.redis_url) as client:
                client.set("camn:doctor", b"", px=1000)
                self.cache, memory = "redis", client.info("memory")
        except redis.RedisError as error:
            if self.cache == "redis":  # managed servers may refuse INFO
                return "ok", "redis takes writes."
            return "failed", (
                f"Redis is not usable ({error}), so each process's memory would serve. "
                "Start it, or correct CAMN_REDIS_URL."
            )
        if not memory.get("maxmemory") or memory.get("maxmemory_policy") == "noeviction":
            return "warning", (
                "redis takes writes, but evicts nothing. Give it a maxmemory, with allkeys-lru."
            )
        return "ok", f"redis takes writes, up to {memory['maxmemory'] / 2**20:.0f} MiB."

    def _device(self) -> Verdict:
        settings, used = self._settings, "cpu"
        if settings.device == "cuda" or (settings.device == "auto" and camn.has_cuda_build()):
            try:
                used = self._settings.load_model(settings.default_model, "cuda").device
            except camn.CamnError as error:
                if error.code != "cuda_unavailable":
                    return "warning", "CUDA was not tried, because the default model does not load."
                if settings.device == "cuda":
                    raise
                return "warning", f"cpu. With CAMN_DEVICE=cuda, the start would fail: {error}"
        version = camn.onnxruntime_version()
        return "ok", f"{used}, with onnxruntime {version}; threads: {settings.threads}."

    def _model(self, name: str, device: camn.Device) -> Verdict:
        segmenter = self._settings.load_model(name, device)
        found = len(segmenter.segment(self._picture, refine="crf").classes)
        if self.provider is None or name == self._settings.default_model:
            self.provider = segmenter.provider
        return "ok", (
            f"version {segmenter.manifest.model_version} ran on {segmenter.provider} in "
            f"{segmenter.precision}, and found {found} of its {len(segmenter.manifest.classes)} "
            "classes in the test picture."
        )

    def _gpu(self) -> Verdict:
        exact = self._settings.model_copy(update={"cpu_precision": "fp32"})
        gpu, cpu = exact.load_model(device="cuda"), exact.load_model(device="cpu")
        return compare(gpu, cpu, self._picture)

    def _index(self, name: str) -> Verdict:
        index = IndexStore(self._settings.home).open(name)
        filled = camn.inpaint(np.tri(96, dtype=bool), box=(16, 16, 64, 64), index=index)
        return "ok", f"{index.header.shapes:,} shapes; it filled {filled.hole_pixels:,} pixels."


def compare(gpu: camn.Segmenter, cpu: camn.Segmenter, picture: PictureSource) -> Verdict:
    (gpu_ms, on_gpu), (cpu_ms, on_cpu) = _timed(gpu, picture), _timed(cpu, picture)
    agreement = (on_gpu.labels == on_cpu.labels).mean()
    detail = (
        f"{agreement:.2%} of the labels are equal. A picture takes {gpu_ms:.0f} ms on the GPU and "
        f"{cpu_ms:.0f} ms on the CPU."
    )
    if agreement < LEAST_AGREEMENT:
        return "failed", f"{detail} Expected {LEAST_AGREEMENT:.0%} equal. Set CAMN_DEVICE=cpu."
    return "ok", detail


def generated_landscape() -> Image.Image:
    """Sky, hills and grass."""
    y, x = np.mgrid[:384, :512]
    bands = (y > 150 + 40 * np.sin(x / 50)).astype(int) + (y > 260 + x / 16)
    colors = np.array([(120, 170, 240), (110, 100, 95), (70, 140, 50)])
    grain = np.random.default_rng(0).normal(size=(*bands.shape, 1)) * (2 + 10 * bands[..., None])
    return Image.fromarray((colors[bands] + grain).clip(0, 255).astype(np.uint8))


def _timed(segmenter: camn.Segmenter, picture: PictureSource) -> tuple[float, camn.Segmentation]:
    times = []
    for _ in range(_REPEATS):
        start, result = time.perf_counter(), segmenter.segment(picture)
        result.label_image()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times), result


def _finding(subject: str, check: Callable[[], Verdict]) -> Finding:
    try:
        status, detail = check()
    except Exception as error:  # one fault must hide no other
        status, detail = "failed", str(error) if isinstance(error, camn.CamnError) else repr(error)
    return Finding(subject=subject, status=status, detail=detail)
