"""The object decoder: a U-Net on the picture and the head's scores, at the objects' own scale.

At each pixel it predicts a *flow*, a vector towards the centre of the pixel's object, and a
correction of the class scores. The inputs and the network are part of the stored format.
"""

import io
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camn.backends.protocol import ScoreMap
from camn.encoders.resolution import MAX_SIZE, with_area_of_square
from camn.errors import UnavailableError
from camn.heads.detail import (
    DetailScoreMap,
    decoder_windows,
    pad_to_stride,
    upsample_window,
)
from camn.heads.objects import unet
from camn.heads.objects.parting import FlowParting, Rules
from camn.heads.objects.unet import Maps, UNet, fold, unfold
from camn.store.manifest import Manifest
from camn.system.blas import one_blas_thread

OBJECTS_FILE = "objects.npz"
OBJECTS_VERSION = 1
MAX_ZOOM = 2
PLANES = 6
CORRECTION_SCALE = 4
LOWEST_LOGIT = -12
"""Relative to the best class's. A lower one could never be corrected."""

_STRIDE = 2 * unet.STRIDE
_CONTRAST_SIDE = 33
_MAX_SCORES = 2**25
_BYTES_PER_PIXEL = 96
"""The input planes, the flows and the paths along them."""
_BYTES_PER_PIXEL_AND_CLASS = 12
_BYTES_PER_WINDOW_AND_CLASS = 4 * 2**20
_BYTES_PER_LABEL = 12
"""For each pixel of the full-size picture: its part, and the search for specks."""


@dataclass(frozen=True, eq=False)
class ObjectDecoder:
    """A fitted decoder, with the rules that were chosen for it."""

    network: UNet
    zoom: float
    """Its pixels for each of `Features.pixels`, along a side."""
    corrects: bool
    """Whether its corrections improved the labels of held-out pictures, and so are applied."""
    rules: Rules
    examples: int
    """How many objects it has learnt from."""

    @classmethod
    def from_bytes(cls, data: bytes, classes: int) -> Self:
        """Read `OBJECTS_FILE`. Raise ValueError unless it fits a model of so many classes."""
        with np.load(io.BytesIO(data), allow_pickle=False) as file:
            arrays = dict(file)
        if (version := int(arrays["version"])) > OBJECTS_VERSION:
            raise UnavailableError(
                f"The model's object decoder has version {version}, and this camn reads up to "
                f"{OBJECTS_VERSION}. Upgrade camn.",
                "model_too_new",
            )
        shapes = UNet.shapes(*channels_for(classes))
        for name, shape in (shapes | dict.fromkeys(Rules._fields, (classes,))).items():
            if arrays[name].shape != shape or not np.isfinite(arrays[name]).all():
                raise ValueError(f"{name} in {OBJECTS_FILE} is not {shape} finite numbers")
        if not 0 < (zoom := float(arrays["zoom"])) <= MAX_ZOOM:
            raise ValueError(f"zoom in {OBJECTS_FILE} is {zoom}")
        network = UNet({name: arrays[name].astype(np.float32) for name in shapes})
        rules = Rules(*(arrays[name] for name in Rules._fields))
        return cls(network, zoom, bool(arrays["corrects"]), rules, int(arrays["examples"]))

    @classmethod
    def of_model(cls, manifest: Manifest, files: Mapping[str, bytes]) -> Self | None:
        """Return a stored model's decoder, if it has one."""
        if OBJECTS_FILE not in manifest.data:
            return None
        return cls.from_bytes(files[OBJECTS_FILE], len(manifest.classes))

    def to_bytes(self) -> bytes:
        """Return `OBJECTS_FILE`: an .npz with no pickles."""
        file = io.BytesIO()
        facts = {"zoom": self.zoom, "corrects": self.corrects, "examples": self.examples}
        arrays = facts | self.rules._asdict() | self.network.layers
        np.savez(file, allow_pickle=False, version=OBJECTS_VERSION, **arrays)
        return file.getvalue()

    def with_classes(self, classes: int) -> Self:
        """Return a copy for a model that has gained classes. It leaves their scores as they are."""
        added = classes - len(self.rules.is_parted)
        layers = {name: each.copy() for name, each in self.network.layers.items()}
        layers["first"] = np.insert(layers["first"], [-1] * added, 0, axis=1)
        layers["last"] = np.pad(layers["last"], ((0, 4 * added), (0, 0)))
        rules = Rules(
            np.pad(self.rules.is_parted, (0, added)), np.pad(self.rules.min_area, (0, added))
        )
        return replace(self, network=UNet(layers), rules=rules)

    @staticmethod
    def peak_bytes(detail_pixels: int, classes: int, picture_pixels: int) -> int:
        """Return the most memory that `decode` and its parting take, at the largest zoom."""
        pixels = min(MAX_ZOOM**2 * detail_pixels, MAX_SIZE**2, _MAX_SCORES // classes)
        return (
            _BYTES_PER_WINDOW_AND_CLASS * classes
            + pixels * (_BYTES_PER_PIXEL + _BYTES_PER_PIXEL_AND_CLASS * classes)
            + _BYTES_PER_LABEL * picture_pixels
        )

    def decode(
        self, pixels: NDArray[np.uint8], scores: ScoreMap, temperature: float = 1
    ) -> tuple[ScoreMap, FlowParting]:
        """Return the final scores and the parting, from (height, width, 3) RGB and a head's scores.

        The decoder was fitted before the head's logits were divided by `temperature`.
        """
        logits = relative(scores.logits() * np.float32(temperature))
        pixels = zoomed(pixels, self.zoom, len(logits))
        height, width, _ = pixels.shape
        if not self.corrects:
            flows = np.zeros((2, height, width), np.float32)
            if (logits[self.rules.is_parted] == 0).any():  # a class that is parted wins somewhere
                flows = self._flows(planes_of(pixels), logits)
            return scores, FlowParting(flows, self.rules)
        corrected, parting = self.run(planes_of(pixels), logits)
        if logits[0].size > height * width:  # keep the head's finer edges
            corrected -= resized(logits, width, height)
            corrected = logits + resized(corrected, logits.shape[2], logits.shape[1])
        return DetailScoreMap(corrected / np.float32(temperature)), parting

    @one_blas_thread()
    def run(self, planes: Maps, logits: Maps) -> tuple[Maps, FlowParting]:
        """Return logits at the size of `planes_of`, corrected if it `corrects`, and the parting."""
        _, height, width = planes.shape
        flows = np.empty((2, height, width), np.float32)
        corrected = np.empty((len(logits), height, width), np.float32)
        # A class that was added after the fit has no weights, and its pixels are left alone.
        weights = self.network.layers["last"].reshape(2 + len(logits), -1)[2:]
        is_learnt = np.asarray(weights.any(1))
        for window, trusted in decoder_windows(height, width):
            scores = upsample_window(logits, width, height, *window)
            parts = planes[:, *window], scores
            padded = (pad_to_stride(each, 1, _STRIDE)[:, None] for each in parts)
            outputs = unfold(self.network(inputs_of(*padded))[0])[:, 0][:, *trusted]
            flows[:, *window][:, *trusted] = outputs[:2]
            corrected[:, *window][:, *trusted] = scores[:, *trusted]
            if self.corrects:
                applies = is_learnt[scores[:, *trusted].argmax(0)]
                corrected[:, *window][:, *trusted] += np.where(
                    applies, CORRECTION_SCALE * outputs[2:], 0
                )
        return corrected, FlowParting(flows, self.rules)

    @one_blas_thread()
    def _flows(self, planes: Maps, logits: Maps) -> Maps:
        """Return `run`'s flows alone, which need the scores only at half the size."""
        _, height, width = planes.shape
        flows = np.empty((2, height, width), np.float32)
        layers = self.network.layers
        network = UNet(layers | {"last": layers["last"][: 4 * len(flows)]})
        for window, trusted in decoder_windows(height, width):
            halved = (slice(each.start // 2, (each.stop + 1) // 2) for each in window)
            means = upsample_window(logits, (width + 1) // 2, (height + 1) // 2, *halved)
            padded = pad_to_stride(planes[:, *window], 1, _STRIDE)[:, None]
            inputs = _joined(padded, pad_to_stride(means, 1, unet.STRIDE)[:, None])
            flows[:, *window][:, *trusted] = unfold(network(inputs)[0])[:, 0][:, *trusted]
        return flows


def channels_for(classes: int) -> tuple[int, int]:
    """Return the network's numbers of inputs and outputs. It works on 2x2 blocks of pixels."""
    return 4 * PLANES + classes, 4 * (2 + classes)


def inputs_of(planes: Maps, logits: Maps) -> Maps:
    """Return the network's inputs from (channels, batch, rows, cols) planes and relative logits."""
    means = sum(logits[..., y::2, x::2] for y in (0, 1) for x in (0, 1)) / 4
    return _joined(planes, np.asarray(means))


def _joined(planes: Maps, means: Maps) -> Maps:
    return np.concatenate([fold(planes), 1 - means / LOWEST_LOGIT], dtype=np.float32)


def planes_of(pixels: NDArray[np.uint8]) -> Maps:
    """Return (PLANES, height, width): each channel's logarithm, and then its local contrast.

    In the contrast, a dim object on a dark ground looks like a bright one.
    """
    from scipy.ndimage import uniform_filter  # slow to import

    logs = np.log1p(pixels.transpose(2, 0, 1).astype(np.float32, order="C") / 8)
    contrast = logs - uniform_filter(logs, _CONTRAST_SIDE, axes=(1, 2))
    variance = uniform_filter(np.mean(contrast**2, 0), _CONTRAST_SIDE)
    return np.concatenate([logs - 2, contrast / (np.sqrt(np.maximum(variance, 0)) + 0.03)])


def relative(logits: Maps) -> Maps:
    """Return (classes, ...) logits from `LOWEST_LOGIT` up to 0, which is the best class's."""
    return np.asarray(np.maximum(logits - logits.max(0), LOWEST_LOGIT))


def zoomed(pixels: NDArray[np.uint8], zoom: float, classes: int) -> NDArray[np.uint8]:
    """Return (height, width, 3) RGB at a decoder's scale."""
    height, width, _ = pixels.shape
    side = min(zoom * (width * height) ** 0.5, MAX_SIZE, (_MAX_SCORES / classes) ** 0.5)
    size = with_area_of_square(width, height, side)
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))


def resized(logits: Maps, width: int, height: int) -> Maps:
    """Return (classes, rows, cols) logits at another size."""
    return upsample_window(logits, width, height, slice(0, height), slice(0, width))
