"""An encoder: a loaded backbone, with the preprocessing and the tiles in which it sees pictures."""

import copy
import math
import os
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self, TypeVar
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camn.backends.choice import load_on_best_backend
from camn.backends.cpu.precision import Precision, resolve_precision, wants_int8
from camn.backends.devices import Device, resolve_device, usable_device
from camn.backends.protocol import Backbone, Backend, FeatureMap, OnBatch
from camn.encoders.embedding import Embedding, embed
from camn.encoders.known_backbones import KNOWN_BACKBONES
from camn.encoders.preprocessing import IMAGENET_MEAN, IMAGENET_STD, Preprocessing
from camn.encoders.resolution import DEFAULT_SIZE, USUAL_PATCHES, Plan, Resolution
from camn.encoders.weights import BackboneStore, HubFile, OwnFile
from camn.images.decoding import MAX_MEGAPIXELS
from camn.images.pictures import Picture, PictureSource, read_input
from camn.images.rendering import AS_A_PHOTO, Rendering
from camn.system.fingerprints import fingerprint
from camn.system.home import built_in_folder, resolve_home

_BYTES_PER_PASS = 48 * 2**20
"""The input and the activations of a pass over up to `USUAL_PATCHES` patches."""
_BYTES_PER_FURTHER_PATCH = 16 * 2**10
_BYTES_PER_FURTHER_PAIR = 12
_BYTES_FOR_TILING = 64 * 2**20
_BYTES_PER_TILED_PIXEL = 48
"""The normalised picture, and its blended feature maps."""

_Tool = TypeVar("_Tool")

_loaded: WeakValueDictionary[tuple[Backend, str], Backbone] = WeakValueDictionary()
"""The loaded backbones. Each is freed with the last encoder that uses it."""
_locks: dict[tuple[Backend, str], threading.Lock] = {}


class EncoderSpec(NamedTuple):
    """All that decides an encoder's features. A stored model holds these three."""

    weights: HubFile | OwnFile
    graph: bytes
    """The backbone's ONNX graph. Its tensors point into the weights' file."""
    preprocessing: Preprocessing

    @property
    def version(self) -> str:
        """A hash that is equal for encoders whose features can be compared."""
        return fingerprint(self.weights.sha256, self.graph, self.preprocessing)[:16]


DINOV2_SMALL = EncoderSpec(
    KNOWN_BACKBONES["facebook/dinov2-small"],
    Path(__file__).with_name("dinov2-small.onnx").read_bytes(),
    Preprocessing.for_size(DEFAULT_SIZE, 14, IMAGENET_MEAN, IMAGENET_STD),
)


class Encoder:
    """Turns a picture into an `Embedding`. Make one with `load`. Several threads can share it.

    Encoders with the same backbone and back end share one loaded copy of it.
    """

    def __init__(
        self,
        spec: EncoderSpec,
        weights_file: Path,
        backend: Backend,
        resolution: Resolution | None = None,
        rendering: Rendering = AS_A_PHOTO,
        merge_distance: float = 0,
    ) -> None:
        self.spec = spec
        self.backend = backend
        self.resolution = resolution or Resolution.whole(spec.preprocessing)
        self.rendering = rendering
        self.merge_distance = merge_distance
        self.backbone = _shared_backbone(spec, weights_file, backend)
        self.on_batch: OnBatch = lambda size: None

    @classmethod
    def load(
        cls,
        spec: EncoderSpec | None = None,
        *,
        home: str | os.PathLike[str] | None = None,
        device: Device | None = None,
        threads: int | None = None,
        on_batch: OnBatch | None = None,
        cpu_precision: Precision | None = None,
    ) -> Self:
        """Load an encoder, by default DINOv2-small. Its weights are fetched on first use.

        The keywords are those of `Segmenter.load`.
        """
        chosen = spec or DINOV2_SMALL
        encoder = load_on_encoder(
            chosen,
            partial(cls, chosen),
            lambda loaded: loaded.encode(Image.new("RGB", (64, 64))),
            home,
            device,
            threads,
            cpu_precision,
        )
        encoder.on_batch = on_batch or encoder.on_batch
        return encoder

    def at(self, resolution: Resolution, rendering: Rendering = AS_A_PHOTO) -> Self:
        """Return an encoder with the same backbone that sees pictures in another way."""
        other = copy.copy(self)
        other.resolution = resolution
        other.rendering = rendering
        preprocessing = self.spec.preprocessing.resized(resolution.whole_size)
        other.spec = self.spec._replace(preprocessing=preprocessing)
        return other

    def encode(
        self,
        picture: PictureSource | Picture,
        *,
        size: int | None = None,
        max_megapixels: float = MAX_MEGAPIXELS,
    ) -> Embedding:
        """Run the backbone on a path, a file's bytes, a Pillow image or an RGB array.

        `size` overrides the side at which a square picture is seen.
        """
        side = self.resolution.reading_side(size)
        picture = read_input(picture, max_megapixels, side, self.rendering)
        plan = self.resolution.plan(self.spec.preprocessing, picture.width, picture.height, size)
        return embed(picture, plan, self.spec.preprocessing, self.extract)

    def extract(self, pixels: NDArray[np.float32]) -> Sequence[FeatureMap]:
        """Return the backbone's deep and early maps of (1, 3, height, width) normalised pixels."""
        return self.backbone.run(pixels, self.on_batch, self.merge_distance)[:2]

    @staticmethod
    def peak_bytes(plan: Plan, patch_size: int) -> int:
        """Return the most memory that encoding a picture by this plan takes."""
        total = _BYTES_PER_PASS
        patches = math.prod(span.stop - span.start for span in plan.tiles[0])
        if patches > USUAL_PATCHES:
            total += _BYTES_PER_FURTHER_PATCH * (patches - USUAL_PATCHES)
            total += _BYTES_PER_FURTHER_PAIR * (patches**2 - USUAL_PATCHES**2)
        if plan.context:
            pixels = math.prod(plan.grid) * patch_size**2
            total += _BYTES_FOR_TILING + _BYTES_PER_TILED_PIXEL * pixels
        return total


def load_on_encoder(
    spec: EncoderSpec,
    build: Callable[[Path, Backend], _Tool],
    try_once: Callable[[_Tool], object],
    home: str | os.PathLike[str] | None,
    device: Device | None,
    threads: int | None,
    cpu_precision: Precision | None,
) -> _Tool:
    """Fetch the weights of one of camn's own encoders, and `build` on the best back end."""
    folder = resolve_home(home)
    device = resolve_device(device)
    int8 = wants_int8(resolve_precision(cpu_precision), True)
    usable_device(device)  # an unusable GPU is refused before any download
    load = partial(build, BackboneStore(folder, built_in=True).fetch(spec.weights))
    cache = built_in_folder(folder) / "graphs"
    return load_on_best_backend(load, try_once, device, threads, int8, cache)


def is_loaded(spec: EncoderSpec) -> bool:
    """Return whether this process holds the encoder's backbone, on any back end."""
    return any(key == _backbone_key(spec) for _, key in list(_loaded))


def _backbone_key(spec: EncoderSpec) -> str:
    return fingerprint(spec.graph, spec.weights.sha256)


def _shared_backbone(spec: EncoderSpec, weights_file: Path, backend: Backend) -> Backbone:
    key = backend, _backbone_key(spec)
    with _locks.setdefault(key, threading.Lock()):
        backbone = _loaded.get(key)
        if backbone is None:
            backbone = _loaded[key] = backend.load_backbone(spec.graph, weights_file)
        return backbone
