"""refine=crf: snap the network's coarse labels to the photo's edges."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camn.backends.upsampling import upsample_confidence, upsample_labels
from camn.crf.dense import DenseCrf

CRF = DenseCrf(
    appearance_distance=40,
    appearance_color=8,
    appearance_weight=4,
    smoothness_distance=1,
    smoothness_weight=1,
    iterations=5,
)
"""The CRF's parameters, tuned on SIFT Flow's `val` at 256x256.

The distances scale with the picture, as the network's output cells do. An `appearance_color` of 4
scores the same, and doubles the memory on a noisy photo.
"""

_MOST_VALUES = 2**23
"""The limit on classes x pixels. Above it, the CRF runs on a downscaled picture."""
_ABSENT_LOGIT = -100


@dataclass(frozen=True)
class RefinedScoreMap:
    """A `ScoreMap` of the CRF's marginals. `ids` lists the classes that the CRF ran on."""

    ids: NDArray[np.uint8]
    log_marginals: NDArray[np.float32]
    """(len(ids), height, width) log probabilities, at the CRF's resolution."""
    class_count: int

    def logits(self) -> NDArray[np.float32]:
        """Return (classes, height, width) float32 log marginals, with -100 for absent classes."""
        all_classes = np.full(
            (self.class_count, *self.log_marginals.shape[1:]), _ABSENT_LOGIT, np.float32
        )
        all_classes[self.ids] = self.log_marginals
        return all_classes

    def labels(self, width: int, height: int) -> NDArray[np.uint8]:
        """Return (height, width) uint8 class ids."""
        return self.ids[upsample_labels(self.log_marginals, width, height)]

    def confidence(self, width: int, height: int) -> NDArray[np.uint8]:
        """Return the predicted class's probability as (height, width) uint8, from 0 to 255."""
        return upsample_confidence(self.log_marginals, width, height)


def refine(
    logits: NDArray[np.float32], picture: Image.Image, crf: DenseCrf = CRF
) -> RefinedScoreMap:
    """Run the dense CRF on (classes, rows, cols) float32 logits and their RGB picture.

    Only the classes that are the argmax somewhere are included.
    """
    ids = np.unique(logits.argmax(0)).astype(np.uint8)
    shrink = min(1, math.sqrt(_MOST_VALUES / (len(ids) * picture.width * picture.height)))
    size = max(1, round(picture.width * shrink)), max(1, round(picture.height * shrink))
    unaries = [
        Image.fromarray(-logits[each]).resize(size, Image.Resampling.BILINEAR) for each in ids
    ]
    rgb = np.asarray(picture.resize(size, Image.Resampling.BICUBIC))
    marginals = scaled_to(crf, size)(np.stack([np.asarray(each) for each in unaries]), rgb)
    return RefinedScoreMap(ids, np.log(marginals), len(logits))


@functools.cache
def warm_up() -> None:
    """JIT-compile the CRF's filter, or load it from disk, so that no later call waits for it."""
    refine(np.eye(2, dtype=np.float32)[:, None], Image.new("RGB", (8, 8)))


def scaled_to(crf: DenseCrf, size: tuple[int, int]) -> DenseCrf:
    """Return `crf` with its spatial standard deviations scaled from 256x256 to `size`."""
    scale = math.sqrt(size[0] * size[1]) / 256
    return crf._replace(
        appearance_distance=crf.appearance_distance * scale,
        smoothness_distance=crf.smoothness_distance * scale,
    )
