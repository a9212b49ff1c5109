"""The library's front door for labelling pictures."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal, Self, get_args

from PIL import Image

from camn.backends.cpu.backend import CpuGraphs
from camn.backends.cpu.precision import Precision, resolve_precision, wants_int8
from camn.backends.sessions import Device, fault_of, give_up_cuda, resolve_device, usable_device
from camn.errors import CamnError, InputError, NotFoundError, UnavailableError
from camn.images.decoding import MAX_MEGAPIXELS
from camn.images.pictures import PictureSource, read_picture
from camn.segmentation.model import Graphs
from camn.segmentation.record import Record
from camn.segmentation.results import Attention, Segmentation
from camn.store.manifest import Manifest
from camn.store.models import ModelStore
from camn.system.cancellation import CancelledError
from camn.system.files import resolve_home

Refine = Literal["none", "crf"]


class Segmenter:
    """A loaded model. One instance can serve several threads."""

    def __init__(self, name: str, manifest: Manifest, graphs: Graphs) -> None:
        self.name, self.manifest, self._graphs = name, manifest, graphs
        self.device, self.provider = graphs.device, graphs.provider
        self.precision = graphs.precision

    @classmethod
    def load(
        cls,
        name: str = "siftflow",
        *,
        home: str | os.PathLike[str] | None = None,
        device: Device | None = None,
        threads: int | None = None,
        on_batch: Callable[[int], None] | None = None,
        cpu_precision: Precision | None = None,
    ) -> Self:
        """Load a model by name. A built-in one fetches its backbone on first use.

        `home`, `device` and `cpu_precision` default to CAMN_HOME, CAMN_DEVICE and
        CAMN_CPU_PRECISION. `cuda` never falls back. `threads` defaults to the cores that the
        process may use. `on_batch` is told how many pictures each pass of the backbone took: a GPU
        joins those of concurrent calls.
        """
        device, store = resolve_device(device), ModelStore(resolve_home(home))
        int8 = wants_int8(resolve_precision(cpu_precision), store.is_built_in(name))
        on_cuda = usable_device(device) == "cuda"
        while True:
            revision = store.revision(name)
            manifest, folder = store.open(name)
            try:
                graphs = _on_cuda(folder, manifest, device, threads) if on_cuda else None
                graphs = graphs or CpuGraphs(folder, manifest, threads, int8)
                break
            except Exception as error:  # onnxruntime's errors share no base but Exception
                if store.revision(name) != revision:  # replaced while it was being read
                    continue
                if isinstance(error, CamnError | CancelledError):
                    raise
                raise UnavailableError(
                    f"onnxruntime cannot load the model {name!r}: {error}. Export it again.",
                    "model_damaged",
                ) from error
        graphs.on_batch = on_batch or graphs.on_batch
        return cls(name, manifest, graphs)

    def segment(
        self,
        picture: PictureSource,
        *,
        episodes: int | None = None,
        refine: Refine = "none",
        max_megapixels: float = MAX_MEGAPIXELS,
    ) -> Segmentation:
        """Label a path, a file's bytes, a Pillow image or a (height, width, 3) RGB array.

        `episodes` stops the network early. `refine="crf"` snaps the labels to the photo's edges.
        """
        self.episodes_to_run(episodes)  # refuse before the costly part
        _check_refine(refine)
        read = read_picture(picture, max_megapixels=max_megapixels, roughly=True)
        features = self._graphs.encode(self.manifest.preprocessing(read.image))
        record = Record.of(read, features, self.name, self.manifest.model_version)
        return self.relabel(record, episodes=episodes, refine=refine)

    def relabel(
        self, record: Record, *, episodes: int | None = None, refine: Refine = "none"
    ) -> Segmentation:
        """Label a result's record again, with no backbone pass."""
        self._check_version(record)
        _check_refine(refine)
        episodes = self.episodes_to_run(episodes)
        scores = self._graphs.scores(record.features, episodes)
        if refine == "crf":
            from camn.segmentation import refinement  # numba takes a second to import

            scores = refinement.refine(scores.logits(), record.preview())
        return Segmentation(record, episodes, scores, self.manifest.classes)

    def attention(
        self,
        record: Record,
        x: int | None = None,
        y: int | None = None,
        *,
        episode: int | None = None,
    ) -> Attention:
        """Return where the patch under pixel `x`, `y` looked, with no backbone pass.

        The defaults are the picture's centre and the last episode.
        """
        self._check_version(record)
        if not self.manifest.episodes:
            raise InputError(
                f"The model {self.name!r} has no episodes, so it has no attention. "
                "Use a model trained with one or more.",
                "no_attention",
            )
        episode = self._episode(episode, "episode")
        x = record.width // 2 if x is None else x
        y = record.height // 2 if y is None else y
        if not (0 <= x < record.width and 0 <= y < record.height):
            raise InputError(
                f"The pixel x={x}, y={y} is outside the picture. Expected x from 0 to "
                f"{record.width - 1} and y from 0 to {record.height - 1}.",
                "outside_picture",
            )
        rows, cols, _ = record.features.patches.shape
        row, col = int((y + 0.5) * rows / record.height), int((x + 0.5) * cols / record.width)
        weights = self._graphs.attention(record.features, row, col, episode)
        return Attention(record, episode, row, col, weights)

    def episodes_to_run(self, asked: int | None) -> int:
        """Return the number that `episodes=asked` means for this model, or refuse it."""
        return self._episode(asked, "episodes")

    def _episode(self, number: int | None, option: str) -> int:
        last = self.manifest.episodes
        if number is None:
            return last
        if not 1 <= number <= last:
            fix = f"Expected 1 to {last}." if last else "Leave the option out."
            raise InputError(
                f"{option} is {number}, but the model {self.name!r} has {last} episodes. {fix}",
                "invalid_episode",
            )
        return number

    def _check_version(self, record: Record) -> None:
        if record.model_version != self.manifest.model_version:
            raise NotFoundError(
                f"The result was made by version {record.model_version} of {record.model!r}, not "
                f"by {self.manifest.model_version}. Post the picture again.",
                "stale_result",
            )


def _check_refine(refine: str) -> None:
    if refine not in get_args(Refine):
        raise InputError(f"refine is {refine!r}. Expected none or crf.", "invalid_option")


def _on_cuda(
    folder: Path, manifest: Manifest, device: Device, threads: int | None
) -> Graphs | None:
    """Return graphs that have run once on the GPU, or None where `auto` must take the CPU."""
    try:
        from camn.backends.cuda.backend import DeviceGraphs

        graphs = DeviceGraphs(folder, manifest, "cuda", threads)
        features = graphs.encode(manifest.preprocessing(Image.new("RGB", (64, 64))))
        graphs.scores(features, manifest.episodes).labels(64, 64)
    except (CancelledError, FileNotFoundError):
        raise
    except Exception as error:
        cause = error.__cause__ if isinstance(error, UnavailableError) else None
        give_up_cuda(device, fault_of(cause or error))
        return None
    return graphs
