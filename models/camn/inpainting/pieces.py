"""Fill a hole of any form and size with CRFs that each see a bounded window.

A small hole is one piece. A wide one is first filled at half the resolution, which settles all but
a band along its rim. What remains, like a scratch, is filled tile by tile, each tile conditioned
on those before it. Only a window that two labels touch needs a CRF.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from camn.errors import InputError, TooLargeError
from camn.inpainting.canvas import BLOCK, Canvas, reduce_blocks
from camn.inpainting.window import MAX_LABELS, RIM, UNKNOWN, Window
from camn.shapes.geometry import Slices, bounds, fill_from_nearest
from camn.shapes.index import GRID
from camn.system.cancellation import stop_if_cancelled

Model = Callable[[Window], NDArray[np.float32]]

MAX_CROSSINGS = 2000
"""Each label beyond the first in a tile on the hole's edge is one. A fill's time follows them."""

_PIECE = 48
"""The longest side of what one CRF labels. It bounds the exact kernel, which is quadratic."""
_TILE, _THIN_TILE = 32, 16
_WINDOW_RATIO = 1.55
_WIDE, _SETTLED = 7, 5
"""The sides, in blocks, of the unknown squares that make a hole wide and a block settled."""


def fill(
    labels: NDArray[np.integer], hole: NDArray[np.bool_], ignored: list[int], model: Model
) -> tuple[Slices, Canvas]:
    """Return a box around the hole and its filled canvas. Labels in the hole are not read."""
    around = bounds(hole)
    margin = max(_PIECE, *((side.stop - side.start) // 2 for side in around))
    while True:
        box = _grown(around, margin, margin)
        part, free = np.array(labels[box], np.int32, order="C"), np.array(hole[box], order="C")
        part[free] = UNKNOWN
        for label in ignored:
            part[part == label] = UNKNOWN
        if part.max() != UNKNOWN:
            break
        if part.shape == labels.shape:
            raise InputError(
                "Every pixel outside the hole has the ignored label, so nothing can fill it. "
                "Set `ignore` to another label, or to none.",
                "nothing_known",
            )
        margin *= 4
    canvas = Canvas.of(part, free)
    _check_crossings(canvas)
    _Filler(canvas, model).fill()
    return box, canvas


class _Filler:
    def __init__(self, canvas: Canvas, model: Model, zoom: int = 1) -> None:
        self._canvas, self._model, self._zoom = canvas, model, zoom

    def fill(self) -> None:
        parts, boxes = self._parts()
        large = [number for number, box in boxes.items() if _side(box) > _PIECE + BLOCK]
        if large and self._settle_wide(parts, large):
            parts, boxes = self._parts()
        for number, box in boxes.items():
            if _side(box) <= _PIECE + BLOCK:
                self._fill_piece(box, box, parts, number)
                continue
            occupied = reduce_blocks(
                parts[_in_blocks(box)] == number, np.logical_or, _TILE // BLOCK
            )
            for row, col in (np.argwhere(occupied) * _TILE + [box[0].start, box[1].start]).tolist():
                for core, overlap in self._tiles(row, col):
                    self._fill_piece(_grown(core, 0, overlap), core, parts, number)

    def _parts(self) -> tuple[NDArray[np.int32], dict[int, Slices]]:
        """Number the connected groups of blocks with free pixels, and box each in pixels."""
        parts, _ = ndimage.label(reduce_blocks(self._canvas.free, np.logical_or), np.ones((3, 3)))
        return parts, {
            number: (slice(r.start * BLOCK, r.stop * BLOCK), slice(c.start * BLOCK, c.stop * BLOCK))
            for number, (r, c) in enumerate(ndimage.find_objects(parts), 1)
        }

    def _settle_wide(self, parts: NDArray[np.int32], large: list[int]) -> bool:
        unknown = reduce_blocks(self._canvas.labels == UNKNOWN, np.logical_and)
        wide = np.intersect1d(parts[ndimage.minimum_filter(unknown, _WIDE)], large)
        if not wide.size:
            return False
        wanted = np.isin(parts, wide)
        coarse = self._canvas.halved(wanted)
        _Filler(coarse, self._model, 2 * self._zoom).fill()
        self._canvas.adopt(coarse, wanted & ndimage.minimum_filter(unknown, _SETTLED))
        return True

    def _tiles(self, top: int, left: int) -> Iterator[tuple[Slices, int]]:
        """Yield cores, and how far to look past each. Thin holes get a cell for every pixel."""
        tile = slice(top, top + _TILE), slice(left, left + _TILE)
        if ndimage.minimum_filter(self._canvas.free[_grown(tile, BLOCK, BLOCK)], 7).any():
            yield tile, _PIECE - _TILE - BLOCK
            return
        for row in range(top, top + _TILE, _THIN_TILE):
            for col in range(left, left + _TILE, _THIN_TILE):
                yield (slice(row, row + _THIN_TILE), slice(col, col + _THIN_TILE)), BLOCK

    def _fill_piece(self, box: Slices, core: Slices, parts: NDArray[np.int32], number: int) -> None:
        """Solve for the part's free pixels in `box`, and keep those in `core`, its top left."""
        stop_if_cancelled()
        canvas = self._canvas
        free = canvas.free[box]
        own = (parts[_in_blocks(box)] == number).repeat(BLOCK, 0).repeat(BLOCK, 1)
        free = free & own[: free.shape[0], : free.shape[1]]
        rows, cols = np.nonzero(free)
        rows, cols = rows + box[0].start, cols + box[1].start
        kept = (rows < core[0].stop) & (cols < core[1].stop)
        if not kept.any():
            return
        labels, doubt = self._solve(rows, cols)
        pixels = rows[kept], cols[kept]
        canvas.labels[pixels], canvas.doubt[pixels] = labels[kept], doubt[kept]
        canvas.free[pixels] = False

    def _solve(
        self, rows: NDArray[np.intp], cols: NDArray[np.intp]
    ) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Return these pixels' most probable labels (MPM), and the doubt in each."""
        height, width = int(np.ptp(rows)) + 1, int(np.ptp(cols)) + 1
        longer = max(height, width)
        side = max(GRID, longer + 2 * RIM, round(longer * _WINDOW_RATIO))
        top, left = int(rows.min()) - (side - height) // 2, int(cols.min()) - (side - width) // 2
        seen = self._canvas.labels[max(top, 0) : top + side, max(left, 0) : left + side]
        highest, sure = seen.max(), np.zeros(len(rows), np.float32)
        if highest == UNKNOWN:  # deep inside an ignored label
            return self._nearest[rows // BLOCK, cols // BLOCK], sure + 0.5
        if ((seen == highest) | (seen == UNKNOWN)).all():
            return np.full(len(rows), highest), sure
        labels, free = np.full((side, side), UNKNOWN, np.int32), np.zeros((side, side), bool)
        labels[max(-top, 0) :, max(-left, 0) :][: seen.shape[0], : seen.shape[1]] = seen
        free[rows - top, cols - left] = True
        window = Window.of(labels, free, self._zoom)
        if len(window.candidates) == 1:
            return window.candidates.repeat(len(rows)), sure
        marginals = self._model(window)
        return window.candidates[marginals.argmax(0)], 1 - marginals.max(0)

    @cached_property
    def _nearest(self) -> NDArray[np.int32]:
        """For each block, a label from the nearest block that has one."""
        labels = reduce_blocks(self._canvas.labels, np.maximum)
        return fill_from_nearest(labels, labels == UNKNOWN)


def _check_crossings(canvas: Canvas) -> None:
    if math.prod(-(-side // _TILE) for side in canvas.free.shape) * MAX_LABELS <= MAX_CROSSINGS:
        return
    highest = reduce_blocks(canvas.labels, np.maximum, _TILE)
    lowest = reduce_blocks(canvas.labels.view(np.uint32), np.minimum, _TILE)  # UNKNOWN is largest
    mixed, crossings = reduce_blocks(canvas.free, np.logical_or, _TILE) & (lowest < highest), 0
    for top, left in np.argwhere(mixed) * _TILE:
        tile = canvas.labels[top : top + _TILE, left : left + _TILE]
        crossings += min(len(np.unique(tile[tile != UNKNOWN])), MAX_LABELS) - 1
        if crossings > MAX_CROSSINGS:
            raise TooLargeError(
                f"The hole's edge meets edges between labels in more places than the limit of "
                f"{MAX_CROSSINGS:,}. Fill it in parts, or scale the picture down.",
                "hole_too_intricate",
            )


def _grown(box: Slices, before: int, after: int) -> Slices:
    rows, cols = (slice(max(side.start - before, 0), side.stop + after) for side in box)
    return rows, cols


def _in_blocks(box: Slices) -> Slices:
    rows, cols = (slice(side.start // BLOCK, side.stop // BLOCK) for side in box)
    return rows, cols


def _side(box: Slices) -> int:
    return int(max(side.stop - side.start for side in box))
