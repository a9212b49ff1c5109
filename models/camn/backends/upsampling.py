"""Coarse logits to a full-size label map, without ever holding full-size logits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camn.system.cancellation import stop_if_cancelled

EXACT_CONFIDENCE_SIDE = 512

_BAND_PIXELS = 2**16
_BAND_VALUES = 2**20
"""The most interpolated scores held at once."""


@dataclass(frozen=True)
class HostScoreMap:
    """A `ScoreMap` over (classes, rows, cols) logits in the host's memory."""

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
    band = max(1, _BAND_PIXELS // width)
    for rows in (slice(top, top + band) for top in range(0, height, band)):
        stop_if_cancelled()
        first, last = ys.before[rows][0], ys.before[rows][-1]
        cells = mixed[first : last + 1]
        if not cells.any():
            continue
        scores = logits.take(np.arange(first, last + 2), 1, mode="clip")
        ids, columns = _contenders(scores, cells), np.flatnonzero(cells.any(0)[xs.before])
        scores, above, down = scores[ids], ys.before[rows] - first, ys.weight[rows, None]
        step = max(1, _BAND_VALUES // (max(len(down), len(cells)) * len(ids)))
        for start in range(0, len(columns), step):
            part = columns[start : start + step]
            left, right = scores.take(xs.before[part], 2), scores.take(xs.after[part], 2)
            wide = left + (right - left) * xs.weight[part]
            blend = np.diff(wide, axis=1).take(above, 1)
            blend *= down
            blend += wide.take(above, 1)
            inside = cells.take(xs.before[part], 1).take(above, 0)
            labels[rows, part] = np.where(inside, _winners(blend, ids), labels[rows, part])
    return labels


def _contenders(scores: NDArray[np.float32], cells: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """The classes that may win in these cells of (classes, rows + 1, cols) scores.

    One whose best corner is below another's worst loses all over the cell.
    """
    rows, cols = np.nonzero(cells)
    right = np.minimum(cols + 1, cells.shape[1] - 1)
    corners = scores[:, [rows, rows, rows + 1, rows + 1], [cols, right, cols, right]]
    contends = ~(corners.max(1) < corners.min(1).max(0)).all(1)
    return np.flatnonzero(contends).astype(np.uint8)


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
    band = max(1, _BAND_PIXELS // wide[0].size)
    for rows in (slice(top, top + band) for top in range(0, len(confidence), band)):
        lines, below = wide[ys.before[rows]], wide[ys.after[rows]]
        below -= lines
        below *= ys.weight[rows, None, None]
        lines += below
        lines -= lines.max(1, keepdims=True)
        confidence[rows] = (255 / np.exp(lines, out=lines).sum(1)).round()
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
