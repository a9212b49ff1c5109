"""What a window tells about each candidate label: the inputs of the learned CRF.

Training calls the same code, so a change here needs a new network.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from camn.inpainting.colours import colour_scores, whitened
from camn.inpainting.window import Window

PLANES = 16
PHOTO_PLANES = slice(10, 16)

_COST_A_PIXEL = 1 / 3
_MAX_DISTANCE_COST = 4
COLOUR_WEIGHT = 2
BARRED = 60
"""The cost of a label in a part of the hole that it does not touch."""
_CLEAR_OUTLINE = 8
"""The length, in pixels, from which a label's visible outline shows what it borders on."""


class Evidence(NamedTuple):
    """The evidence in one window. Every array is float32."""

    planes: NDArray[np.float32]
    """(candidates, PLANES, height, width), each in [-1, 1]: the network's input."""
    unary: NDArray[np.float32]
    """(candidates, free pixels) costs. Without a photo, the nearest label costs the least."""
    apart: NDArray[np.float32]
    """(candidates, candidates) in [0, 1]: 1 if both show an outline, but not with each other."""
    shows_outline: bool
    """Whether any two candidates meet outside the hole."""

    @classmethod
    def of(cls, window: Window) -> Self:
        """Gather the evidence in a window that has at least two candidates."""
        shapes = window.shapes
        distance = np.stack([ndimage.distance_transform_edt(~each) for each in shapes])
        distance = distance.astype(np.float32)
        least, second = np.partition(distance, 1, 0)[:2]
        rival = np.asarray(np.where(distance == least, second, least))
        contacts = _contacts(shapes)
        outlines = contacts.sum(1)
        clear = np.minimum(outlines / _CLEAR_OUTLINE, 1)
        apart = np.minimum.outer(clear, clear) * (contacts == 0) * (1 - np.eye(len(shapes)))
        apart = apart.astype(np.float32)

        planes = np.zeros((PLANES, *shapes.shape), np.float32)
        planes[0] = shapes
        planes[1] = window.known & ~shapes
        planes[2] = window.free
        planes[3] = np.exp(-distance / 8)
        planes[4] = np.exp(-rival / 8)
        planes[5] = np.tanh((rival - distance) / 2)
        planes[6] = np.tanh((rival - distance) / 12)
        planes[7] = np.tensordot(apart, planes[0], 1)
        planes[8] = np.tanh(outlines / 24)[:, None, None]
        planes[9] = touching = _touching(window)
        unary = np.minimum((distance - least) * _COST_A_PIXEL, _MAX_DISTANCE_COST)
        unary += np.float32(BARRED) * ~touching
        if window.photo is not None:
            colours = whitened(window.photo)
            planes[10:12] = (colour_scores(window, colours) / 1.25).clip(-1, 1)
            planes[12:15] = np.tanh(np.moveaxis(colours, -1, 0) / 2.5)[:, None]
            planes[15] = 1
            unary -= COLOUR_WEIGHT * planes[11]
        by_label = np.ascontiguousarray(planes.swapaxes(0, 1))
        return cls(by_label, unary[:, window.free], apart, bool(contacts.any()))

    @property
    def colour_lead(self) -> float:
        """The best colour score's mean lead over the second in the hole: 0.7 in a crisp photo."""
        second, best = np.sort(self.planes[:, 10, self.planes[0, 2] > 0], 0)[-2:]
        return float((best - second).mean())


def _contacts(shapes: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return (labels, labels): how often two different labels' known pixels lie side by side."""
    size = len(shapes) + 1
    numbers = np.where(shapes.any(0), shapes.argmax(0) + 1, 0)
    pairs = [(grid[1:] * size + grid[:-1]).ravel() for grid in (numbers, numbers.T)]
    counts = np.bincount(np.concatenate(pairs), minlength=size**2).reshape(size, size)[1:, 1:]
    np.fill_diagonal(counts, 0)
    return np.asarray(counts + counts.T)


def _touching(window: Window) -> NDArray[np.bool_]:
    """Return (candidates, height, width): the connected parts of the unknown that each touches."""
    parts, count = ndimage.label(~window.known, np.ones((3, 3)))
    touched = np.zeros((len(window.shapes), count + 1), bool)
    for own, shape in zip(touched, window.shapes, strict=True):
        own[parts[ndimage.maximum_filter(shape, 5)]] = True
    touched[:, 0] = False
    return np.asarray(touched[:, parts])
