"""Coarse logits to a full-size label map, without ever holding full-size logits."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camn.cancellation import stop_if_cancelled

EXACT_CONFIDENCE_SIDE = 512

_BAND_VALUES = 2**21
"""The most interpolated scores held at once."""


class Scores(Protocol):
    """Class scores on a coarse grid that spans the picture, wherever they are kept."""

    def logits(self) -> NDArray[np.float32]: ...

    def labels(self, width: int, height: int) -> NDArray[np.uint8]: ...

    def confidence(self, width: int, height: int) -> NDArray[np.uint8]: ...


@dataclass(frozen=True)
class HostScores:
    array: NDArray[np.float32]

    def logits(self) -> NDArray[np.float32]:
        return self.array

    def labels(self, width: int, height: int) -> NDArray[np.uint8]:
        return upsample_labels(self.array, width, height)

    def confidence(self, width: int, height: int) -> NDArray[np.uint8]:
        return upsample_confidence(self.array, width, height)


class _Axis(NamedTuple):
    """For each output pixel, the source samples on either side and the second one's weight."""

    before: NDArray[np.intp]
    after: NDArray[np.intp]
    weight: NDArray[np.float32]


def upsample_labels(logits: NDArray[np.float32], width: int, height: int) -> NDArray[np.uint8]:
    """Return the (height, width) argmax of (classes, rows, cols) logits, scaled bilinearly.

    Between four samples that agree, every blend of them agrees too. So only the pixels in cells
    whose corners differ are interpolated, and the result equals that of full interpolation.
    """
    coarse = logits.argmax(0).astype(np.uint8)
    padded = np.pad(coarse, ((0, 1), (0, 1)), mode="edge")
    mixed = (coarse != padded[1:, :-1]) | (coarse != padded[:-1, 1:]) | (coarse != padded[1:, 1:])
    ys, xs = _axis(len(coarse), height), _axis(coarse.shape[1], width)
    labels: NDArray[np.uint8] = coarse.take(xs.before, 1).take(ys.before, 0)
    starts = np.searchsorted(ys.before, np.arange(len(coarse) + 1))
    for row in np.flatnonzero(mixed.any(1) & (starts[1:] > starts[:-1])):
        stop_if_cancelled()
        pair = logits[:, [row, ys.after[starts[row]]]]
        rows = slice(starts[row], starts[row + 1])
        down = ys.weight[rows, None]
        columns = np.flatnonzero(mixed[row, xs.before])
        ids = _contenders(pair, np.flatnonzero(mixed[row]))
        pair, step = pair[ids], max(1, _BAND_VALUES // (len(down) * len(ids)))
        for start in range(0, len(columns), step):
            part = columns[start : start + step]
            left, right = pair.take(xs.before[part], 2), pair.take(xs.after[part], 2)
            top, bottom = np.split(left + (right - left) * xs.weight[part], 2, 1)
            labels[rows, part] = _winners(top + (bottom - top) * down, ids)
    return labels


def _contenders(pair: NDArray[np.float32], cells: NDArray[np.intp]) -> NDArray[np.uint8]:
    """The classes that may win within these cells of (classes, 2, cols) scores.

    One whose best corner is below another's worst loses all over the cell.
    """
    right = np.minimum(cells + 1, pair.shape[2] - 1)
    corners = np.concatenate([pair.take(cells, 2), pair.take(right, 2)], 1)
    loses = corners.max(1) < corners.min(1).max(0)
    return np.flatnonzero(~loses.all(1)).astype(np.uint8)


def _winners(scores: NDArray[np.float32], ids: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """ids[scores.argmax(0)], which is several times slower over so few classes."""
    ranks = (scores == scores.max(0)) * (255 - ids)[:, None, None]
    return np.asarray(np.minimum(255 - ranks.max(0), ids[-1]))  # NaN equals nothing


def upsample_confidence(
    logits: NDArray[np.float32], width: int, height: int, longest: int = EXACT_CONFIDENCE_SIDE
) -> NDArray[np.uint8]:
    """Return the chosen class's probability as (height, width) values from 0 to 255.

    It is exact on a picture of up to `longest` px a side, and interpolated from that size above.
    """
    ys = _axis(logits.shape[1], min(height, longest))
    xs = _axis(logits.shape[2], min(width, longest))
    by_row = logits.transpose(1, 0, 2)
    wide = by_row.take(xs.before, 2) * (1 - xs.weight) + by_row.take(xs.after, 2) * xs.weight
    confidence = np.empty((len(ys.weight), len(xs.weight)), np.uint8)
    for y, (before, after, weight) in enumerate(zip(*ys, strict=True)):
        line = wide[before] * (1 - weight) + wide[after] * weight
        confidence[y] = (255 / np.exp(line - line.max(0)).sum(0)).round()
    return enlarged(confidence, width, height)


def enlarged(grey: NDArray[np.uint8], width: int, height: int) -> NDArray[np.uint8]:
    return np.array(Image.fromarray(grey).resize((width, height), Image.Resampling.BILINEAR))


def interpolation_matrix(source: int, target: int) -> NDArray[np.float32]:
    """The (target, source) weights that scale one axis as `upsample_labels` does."""
    axis, matrix = _axis(source, target), np.zeros((target, source), np.float32)
    matrix[np.arange(target), axis.before] = 1 - axis.weight
    matrix[np.arange(target), axis.after] += axis.weight
    return matrix


def _axis(source: int, target: int) -> _Axis:
    position = ((np.arange(target) + 0.5) * source / target - 0.5).clip(0, source - 1)
    before = position.astype(np.intp)
    return _Axis(before, np.minimum(before + 1, source - 1), (position - before).astype(np.float32))
