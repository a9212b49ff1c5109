"""Which views make an epoch's batches."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def repeat_factors(present: NDArray[np.bool_], threshold: float) -> NDArray[np.float64]:
    """How often an epoch takes each picture, from its (pictures, classes) presence.

    A class in a share f of the pictures asks for sqrt(threshold / f), and a picture's rarest class
    decides. This is the repeat factor sampling of Gupta, Dollár and Girshick.
    """
    shares = present.mean(0).clip(min=1 / len(present))
    factors: NDArray[np.float64] = (present * np.sqrt(threshold / shares)).max(1).clip(min=1)
    return factors


def draw_batches(
    views: Sequence[Sequence[Path]],
    repeats: NDArray[np.float64],
    shapes: Mapping[Path, Hashable],
    size: int,
    epoch: int,
    random: np.random.Generator,
) -> list[list[Path]]:
    """Shuffled batches of one shape each. Every picture takes its views in turn."""
    counts = (repeats + random.random(len(repeats))).astype(int)
    drawn = [
        paths[(index + epoch + turn) % len(paths)]
        for index, paths in enumerate(views)
        for turn in range(counts[index])
    ]
    by_shape: dict[Hashable, list[Path]] = {}
    for index in random.permutation(len(drawn)):
        by_shape.setdefault(shapes[drawn[index]], []).append(drawn[index])
    batches = [
        paths[start : start + size]
        for paths in by_shape.values()
        for start in range(0, len(paths), size)
    ]
    return [batches[index] for index in random.permutation(len(batches))]
