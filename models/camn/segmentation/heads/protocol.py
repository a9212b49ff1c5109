"""What a head offers. `Segmenter`, the server and the command line know a head only by this."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from camn.backends.protocol import FeatureMaps, ScoreMap


class Features(NamedTuple):
    """All that a head keeps of a picture, to label it again without the backbone.

    They are float16 from the start, so that a stored copy gives exactly the same answers. A head
    that has no use for `skip` or `guide` leaves them empty.
    """

    patches: NDArray[np.float16]
    """(rows, cols, width): one vector for each patch, the paper's x."""
    skip: NDArray[np.float16]
    """(channels, 2 * rows, 2 * cols): early features, for finer edges."""
    guide: NDArray[np.float16]
    """(3, 4 * rows, 4 * cols): the picture's normalised colours."""


class Head(Protocol):
    """Turns a backbone's features into class scores. Several threads may call it at once."""

    def project(self, maps: FeatureMaps) -> Features:
        """Reduce the backbone's outputs to what the other two methods need."""

    def scores(self, features: Features, episodes: int) -> ScoreMap:
        """Return the class scores after `episodes` episodes, which is 0 only if it has none."""

    def attention(
        self, features: Features, row: int, col: int, episode: int
    ) -> NDArray[np.float32]:
        """Return one patch's attention in episode 1 or later: (rows, cols), summing to 1."""
