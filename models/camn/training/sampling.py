"""Sampling of each epoch's batches from the cached views."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def repeat_factors(present: NDArray[np.bool_], threshold: float) -> NDArray[np.float64]:
    """Return (pictures,) float64 repeat factors, each at least 1: mean draws per epoch.

    `present` is (pictures, classes) bool. A class in a fraction f of the pictures has the factor
    sqrt(threshold / f), and a picture takes that of its rarest class. This is the repeat factor
    sampling of Gupta, Dollár and Girshick.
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
    """Return shuffled batches of up to `size` cache files, each batch of one crop shape.

    `repeats` is from `repeat_factors`, and is rounded stochastically. Each picture cycles through
    its views.
    """
    counts = (repeats + random.random(len(repeats))).astype(int)
    drawn = [
        paths[(index + epoch + repeat) % len(paths)]
        for index, paths in enumerate(views)
        for repeat in range(counts[index])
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
