"""What a taught model keeps of its pictures: a bounded sample of their marked patches."""

import io
import zlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from camn.segmentation.heads.taught import MEMORY_VERSION, kernel, read_memory_file
from camn.teaching.coverage import summary

MAX_PATCHES = 2048

_RIDGE = 0.7
_CLASS_BALANCE = 0.6
"""A class's weight in the fit is proportional to frequency ** -_CLASS_BALANCE."""


@dataclass(frozen=True)
class Memory:
    """Marked patches, with one row each in the first three arrays."""

    features: NDArray[np.float16]
    """(patches, width) unit vectors."""
    shares: NDArray[np.float16]
    """(patches, classes): each class's share of the patch's marked pixels."""
    priorities: NDArray[np.float32]
    """(patches,): a class keeps the patches with the lowest."""
    summaries: NDArray[np.float16]
    """(pictures, width): the mean of each picture's features, for `suggest`."""

    @classmethod
    def of(cls, patches: NDArray[np.float16], pixels: NDArray[np.int64]) -> Self:
        """Make one picture's memory.

        `patches` is (rows, cols, width), and `pixels` (rows, cols, classes) counts marked pixels.
        """
        marked = pixels.any(2)
        features = patches[marked]
        shares = (pixels[marked] / pixels[marked].sum(1, keepdims=True)).astype(np.float16)
        # Each picture gives its first patch of a class before any gives its second.
        chance = _hashes(features) / 2**32
        priorities = _ranks_within(_main_classes(shares), chance) + chance
        return cls(features, shares, priorities.astype(np.float32), summary(patches)[None])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Read the output of `to_bytes`."""
        arrays = read_memory_file(data)
        return cls(*(arrays[name] for name in cls.__dataclass_fields__))

    def to_bytes(self) -> bytes:
        """Fit the coefficients, and return the memory file: an .npz with no pickles."""
        file = io.BytesIO()
        np.savez(file, version=MEMORY_VERSION, coefficients=self.fit(), **vars(self))
        return file.getvalue()

    @property
    def marked_classes(self) -> NDArray[np.bool_]:
        """(classes,): whether any patch has the class."""
        return np.asarray(self.shares.any(0))

    def renumbered(self, ids: list[int], classes: int) -> Self:
        """Return a copy with `classes` classes, in which class `n` has become `ids[n]`."""
        shares = np.zeros((len(self.shares), classes), np.float16)
        shares[:, ids] = self.shares
        return type(self)(self.features, shares, self.priorities, self.summaries)

    @classmethod
    def joined(cls, memories: list[Self]) -> Self:
        """Join memories of the same classes, oldest first, and keep at most `MAX_PATCHES` patches.

        The classes share the room equally, and one that needs less leaves it to the others. A
        patch that was marked twice keeps its newer marks.
        """
        features, shares, priorities, summaries = (
            np.concatenate(arrays)
            for arrays in zip(*(vars(each).values() for each in memories), strict=True)
        )
        rows = _last_of_each(features)
        ranks = _ranks_within(_main_classes(shares[rows]), priorities[rows])
        rows = rows[np.lexsort((priorities[rows], ranks))[:MAX_PATCHES]]
        summaries = summaries[_last_of_each(summaries)[-MAX_PATCHES:]]
        return cls(features[rows], shares[rows], priorities[rows], summaries)

    def fit(self) -> NDArray[np.float32]:
        """Return the (patches, classes) coefficients of a class-weighted kernel ridge regression."""
        features = self.features.astype(np.float32)
        shares = self.shares.astype(np.float32)
        weights = shares @ np.maximum(shares.sum(0), 1) ** -_CLASS_BALANCE
        gram = kernel(features, features)
        gram[np.diag_indices_from(gram)] += _RIDGE * weights.mean() / weights
        factor = scipy.linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
        return np.asarray(scipy.linalg.cho_solve(factor, shares), np.float32)


def _main_classes(shares: NDArray[np.float16]) -> NDArray[np.intp]:
    return np.asarray(shares.argmax(1))


def _hashes(rows: NDArray[np.float16]) -> NDArray[np.int64]:
    return np.array([zlib.crc32(row.tobytes()) for row in rows], np.int64)


def _last_of_each(rows: NDArray[np.float16]) -> NDArray[np.intp]:
    """Return the ascending indices of the rows that no later row equals."""
    last = {row.tobytes(): index for index, row in enumerate(rows)}
    return np.sort(np.fromiter(last.values(), np.intp))


def _ranks_within(groups: NDArray[np.intp], values: NDArray[np.floating[Any]]) -> NDArray[np.intp]:
    """Return each value's rank among those of its group, from 0 for the lowest."""
    order = np.lexsort((values, groups))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks
