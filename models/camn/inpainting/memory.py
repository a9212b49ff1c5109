"""The memory that a fill's CRFs take."""

import math

from camn.crf.kernels import kernel_radius
from camn.images.holes import Box
from camn.inpainting.options import GUIDED, InpaintOptions, Parameters
from camn.inpainting.pieces import MAX_PIECE_PIXELS
from camn.inpainting.window import MAX_LABELS

_BYTES_AN_ENTRY = 8
"""A float32 value and an int32 column."""
_BYTES_A_LANDMARK = 2**17
"""Its offsets from a window's nodes, and its dissimilarities."""


def fill_bytes(options: InpaintOptions, labels: int | None = None) -> int:
    """Return the most bytes that one window's kernels take, with at most so many labels."""
    given = options.model_dump(include=Parameters.model_fields.keys() - {"method"})
    parameters = Parameters.of(options.method, **given)
    if not parameters.weight:
        return 0
    if parameters.method in GUIDED:  # a lattice, whose size does not follow the parameters
        return _BYTES_A_LANDMARK * parameters.landmarks
    free = MAX_PIECE_PIXELS
    if options.box and not options.invert:
        box = Box.parse(options.box)
        free = min(free, box.width * box.height)
    neighbours = math.ceil(math.pi * kernel_radius(parameters.sigma_w, parameters.sigma_f) ** 2)
    kernels = 2 if options.kind == "shape" else min(labels or MAX_LABELS, MAX_LABELS)
    entries = kernels * free * min(free, neighbours)
    return _BYTES_AN_ENTRY * entries + _BYTES_A_LANDMARK * parameters.landmarks
