"""Fill a hole of any form and size with CRFs that each see a bounded window.

A small hole is one piece. A wide one is filled coarse to fine: half the resolution decides all but
a band along its rim. That band, like a thin scratch, is filled tile by tile, each tile conditioned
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
"""Maps a window to (candidates, free pixels) float32 marginals in [0, 1]."""

MAX_CROSSINGS = 2000
"""The most places in which outlines may meet the hole. A fill's time grows with their number.

In each tile on the hole's edge, every label beyond the first counts as one.
"""

_MAX_PIECE = 48
"""The longest side, in pixels, that one CRF labels. Bounds the exact kernel's quadratic cost."""
MAX_PIECE_PIXELS = (_MAX_PIECE + BLOCK) ** 2
_TILE = 32
_THIN_TILE = 16
_WINDOW_RATIO = 1.55
"""A window's side over its piece's longer side."""
_WIDE_BLOCKS = 7
"""A hole is wide if it contains an unknown square of this many blocks a side."""
_INTERIOR_BLOCKS = 5
"""A block takes the coarse result if it is the centre of an unknown square of this many a side."""


def fill(
    labels: NDArray[np.integer], hole: NDArray[np.bool_], ignored: list[int], model: Model
) -> tuple[Slices, Canvas]:
    """Fill the hole, and return a box around it and the filled canvas of that box.

    `labels` is (height, width) integer ids from 0, and `hole` is bool of the same shape. Labels in
    the hole do not affect the result.
    """
    hole_box = bounds(hole)
    margin = max(_MAX_PIECE, *((side.stop - side.start) // 2 for side in hole_box))
    while True:
        box = _grown(hole_box, margin, margin)
        crop = np.array(labels[box], np.int32, order="C")
        free = np.array(hole[box], order="C")
        crop[free] = UNKNOWN
        for label in ignored:
            crop[crop == label] = UNKNOWN
        if crop.max() != UNKNOWN:
            break
        if crop.shape == labels.shape:
            raise InputError(
                "Every pixel outside the hole has the ignored label, so nothing can fill it. "
                "Set `ignore` to another label, or to none.",
                "nothing_known",
            )
        margin *= 4
    canvas = Canvas.of(crop, free)
    _check_crossings(canvas)
    _Filler(canvas, model).fill()
    return box, canvas


class _Filler:
    """Fills one canvas in place, at one resolution."""

    def __init__(self, canvas: Canvas, model: Model, zoom: int = 1) -> None:
        self._canvas = canvas
        self._model = model
        self._zoom = zoom

    def fill(self) -> None:
        """Fill every connected component: whole if it is small, otherwise in tiles."""
        components, boxes = self._components()
        large = [number for number, box in boxes.items() if _longer_side(box) > _MAX_PIECE + BLOCK]
        if large and self._fill_interiors(components, large):
            components, boxes = self._components()
        for number, box in boxes.items():
            if _longer_side(box) <= _MAX_PIECE + BLOCK:
                self._fill_piece(box, box, components, number)
                continue
            occupied = reduce_blocks(
                components[_in_blocks(box)] == number, np.logical_or, _TILE // BLOCK
            )
            for row, col in (np.argwhere(occupied) * _TILE + [box[0].start, box[1].start]).tolist():
                for core, overlap in self._tiles(row, col):
                    self._fill_piece(_grown(core, 0, overlap), core, components, number)

    def _components(self) -> tuple[NDArray[np.int32], dict[int, Slices]]:
        """Label the connected components of blocks with free pixels.

        Return the grid of component numbers, and each component's bounding box in pixels.
        """
        components, _ = ndimage.label(
            reduce_blocks(self._canvas.free, np.logical_or), np.ones((3, 3))
        )
        return components, {
            number: (slice(r.start * BLOCK, r.stop * BLOCK), slice(c.start * BLOCK, c.stop * BLOCK))
            for number, (r, c) in enumerate(ndimage.find_objects(components), 1)
        }

    def _fill_interiors(self, components: NDArray[np.int32], large: list[int]) -> bool:
        """Fill wide components' interiors from half the resolution. Return whether any is wide."""
        unknown = reduce_blocks(self._canvas.labels == UNKNOWN, np.logical_and)
        wide = np.intersect1d(components[ndimage.minimum_filter(unknown, _WIDE_BLOCKS)], large)
        if not wide.size:
            return False
        wanted = np.isin(components, wide)
        coarse = self._canvas.halved(wanted)
        _Filler(coarse, self._model, 2 * self._zoom).fill()
        self._canvas.adopt(coarse, wanted & ndimage.minimum_filter(unknown, _INTERIOR_BLOCKS))
        return True

    def _tiles(self, top: int, left: int) -> Iterator[tuple[Slices, int]]:
        """Yield one tile's cores, each with its overlap in pixels.

        A thin hole gets smaller cores, so that the matching grid has a cell for every pixel.
        """
        tile = slice(top, top + _TILE), slice(left, left + _TILE)
        if ndimage.minimum_filter(self._canvas.free[_grown(tile, BLOCK, BLOCK)], 7).any():
            yield tile, _MAX_PIECE - _TILE - BLOCK
            return
        for row in range(top, top + _TILE, _THIN_TILE):
            for col in range(left, left + _TILE, _THIN_TILE):
                yield (slice(row, row + _THIN_TILE), slice(col, col + _THIN_TILE)), BLOCK

    def _fill_piece(
        self, box: Slices, core: Slices, components: NDArray[np.int32], number: int
    ) -> None:
        """Solve for a component's free pixels in `box`, and keep those in `core`, its top left."""
        stop_if_cancelled()
        canvas = self._canvas
        free = canvas.free[box]
        own = (components[_in_blocks(box)] == number).repeat(BLOCK, 0).repeat(BLOCK, 1)
        free = free & own[: free.shape[0], : free.shape[1]]
        rows, cols = np.nonzero(free)
        rows, cols = rows + box[0].start, cols + box[1].start
        kept = (rows < core[0].stop) & (cols < core[1].stop)
        if not kept.any():
            return
        labels, doubt = self._solve(rows, cols)
        pixels = rows[kept], cols[kept]
        canvas.labels[pixels] = labels[kept]
        canvas.doubt[pixels] = doubt[kept]
        canvas.free[pixels] = False

    def _solve(
        self, rows: NDArray[np.intp], cols: NDArray[np.intp]
    ) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Return each pixel's label of maximum posterior marginal (MPM), and 1 - that marginal."""
        height, width = int(np.ptp(rows)) + 1, int(np.ptp(cols)) + 1
        longer = max(height, width)
        side = max(GRID, longer + 2 * RIM, round(longer * _WINDOW_RATIO))
        top, left = int(rows.min()) - (side - height) // 2, int(cols.min()) - (side - width) // 2
        crop = self._canvas.labels[max(top, 0) : top + side, max(left, 0) : left + side]
        highest = crop.max()
        no_doubt = np.zeros(len(rows), np.float32)
        if highest == UNKNOWN:  # deep inside an ignored label
            return self._nearest[rows // BLOCK, cols // BLOCK], no_doubt + 0.5
        if ((crop == highest) | (crop == UNKNOWN)).all():
            return np.full(len(rows), highest), no_doubt
        labels = np.full((side, side), UNKNOWN, np.int32)
        free = np.zeros((side, side), bool)
        labels[max(-top, 0) :, max(-left, 0) :][: crop.shape[0], : crop.shape[1]] = crop
        free[rows - top, cols - left] = True
        window = Window.of(labels, free, self._zoom)
        if len(window.candidates) == 1:
            return window.candidates.repeat(len(rows)), no_doubt
        marginals = self._model(window)
        return window.candidates[marginals.argmax(0)], 1 - marginals.max(0)

    @cached_property
    def _nearest(self) -> NDArray[np.int32]:
        """For each block, a label from the nearest block that has one."""
        labels = reduce_blocks(self._canvas.labels, np.maximum)
        return fill_from_nearest(labels, labels == UNKNOWN)


def _check_crossings(canvas: Canvas) -> None:
    """Raise TooLargeError if outlines meet the hole in more than MAX_CROSSINGS places."""
    if math.prod(-(-side // _TILE) for side in canvas.free.shape) * MAX_LABELS <= MAX_CROSSINGS:
        return
    highest = reduce_blocks(canvas.labels, np.maximum, _TILE)
    lowest = reduce_blocks(canvas.labels.view(np.uint32), np.minimum, _TILE)  # UNKNOWN is largest
    mixed = reduce_blocks(canvas.free, np.logical_or, _TILE) & (lowest < highest)
    crossings = 0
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


def _longer_side(box: Slices) -> int:
    return int(max(side.stop - side.start for side in box))
