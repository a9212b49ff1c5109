"""Section 4.3: Landmark MDS (de Silva and Tenenbaum)."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

_AUTO_SHARE = 0.95
"""`auto` keeps the fewest dimensions whose eigenvalues make up this share of the positive ones."""


def landmark_mds(
    dissimilarities: NDArray[np.float32],
    landmarks: NDArray[np.intp],
    dimensions: int | Literal["auto"],
) -> NDArray[np.float32]:
    """Return (dimensions, points) features whose squared distances follow equation 8.

    `dissimilarities` is (landmarks, points), and `landmarks` gives their places among the points.
    There are fewer dimensions than asked if there are fewer positive eigenvalues.
    """
    among = dissimilarities[:, landmarks].astype(np.float64)
    among = (among + among.T) / 2
    means = among.mean(1)
    values, vectors = np.linalg.eigh(-(among - means - means[:, None] + means.mean()) / 2)
    positive = np.flatnonzero(values > max(1e-5 * values[-1], 1e-9))[::-1]
    if dimensions == "auto":
        total = np.cumsum(values[positive])
        dimensions = int((total < _AUTO_SHARE * values[positive].sum()).sum()) + 1
    kept = positive[:dimensions]
    triangulation = (vectors[:, kept] / (-2 * np.sqrt(values[kept]))).T.astype(np.float32)
    return np.asarray(triangulation @ (dissimilarities - means.astype(np.float32)[:, None]))
