"""A shape or a label map as numbered regions, and the way back to the file's own values."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from camn.errors import InputError
from camn.images import tones
from camn.images.label_maps import UNLABELLED
from camn.images.rasters import Raster

Kind = Literal["auto", "shape", "labels"]

_IGNORE = re.compile(r"-?[0-9]{1,15}|none|#[0-9a-fA-F]{6}")
_MAX_LABELS = 2**16
_CLEAR = 2**24
"""The key of every clear pixel, whatever colour it hides. It is above all colours."""


@dataclass(frozen=True, eq=False)
class Regions:
    kind: Literal["shape", "labels"]
    ids: NDArray[np.uint8 | np.uint16]
    """(height, width). They mean nothing inside the hole."""
    present: NDArray[np.intp]
    """The ids that occur outside the hole."""
    values: NDArray[Any]
    """For each id, a pixel as the file has it."""
    raster: Raster
    """The input, thresholded if it is a noisy shape."""

    def ground(self, seen: NDArray[np.bool_]) -> int | None:
        """A shape's background: the id that has more of the picture's border."""
        if self.kind == "labels":
            return None
        sides = (np.s_[0], np.s_[-1], np.s_[:, 0], np.s_[:, -1])
        border = np.concatenate([self.ids[side][seen[side]] for side in sides])
        return int(np.bincount(border).argmax() if border.size else self.present[0])

    def ignored(self, ignore: int | str | None) -> list[int]:
        """The ids that `ignore` names: an id, a `#rrggbb` colour, `none`, or the default."""
        if ignore is not None and not _IGNORE.fullmatch(str(ignore)):
            raise InputError(
                f"ignore is {ignore!r}. Expected a label, a colour as #rrggbb, or none.",
                "invalid_option",
            )
        if ignore == "none" or (ignore is None and self.kind == "shape"):
            return []
        own = self.raster.with_pixels(self.values[self.present][None])
        colors = own.channels()[0][0]
        ids = own.pixels[0, :, None] if own.pixels.ndim == 2 else colors
        if isinstance(ignore, str) and ignore.startswith("#"):
            named = (colors == list(bytes.fromhex(ignore[1:]))).all(1)
        elif np.array_equal(ids.min(1), ids.max(1), equal_nan=True):
            named = ids[:, 0].astype(np.float64) == int(UNLABELLED if ignore is None else ignore)
        elif ignore is None:
            return []
        else:
            raise InputError(
                f"ignore is {ignore}, but the map is colour-coded and has no ids. "
                "Name a colour, as #rrggbb (in a URL, %23rrggbb).",
                "invalid_option",
            )
        return list(map(int, self.present[named]))


def find_regions(raster: Raster, seen: NDArray[np.bool_], kind: Kind = "auto") -> Regions:
    """Number the labels, judging by the `seen` pixels alone. There must be one."""
    if kind not in ("auto", "shape", "labels"):
        raise InputError(f"kind is {kind!r}. Expected auto, shape or labels.", "invalid_option")
    numbered = _numbered(raster, seen) if kind == "labels" or not raster.lossy else None
    if numbered is not None:
        ids, values, counts = numbered
        present = np.flatnonzero(counts)
        if kind != "labels" and len(present) <= 2:
            return Regions("shape", ids, present, values, raster)
        if kind == "labels" or (kind == "auto" and tones.is_flat(ids, seen, counts)):
            return Regions("labels", ids, present, values, raster)
    elif kind == "labels":
        raise _photograph(f"it has over {_MAX_LABELS:,} values")
    colors, alpha = raster.channels()
    if alpha is not None and _clear(alpha, seen).any():
        if (
            kind == "auto"
            and np.ptp(colors[seen & (alpha == alpha[seen].max())], axis=0).max() > 64
        ):
            raise _photograph("its opaque part has neither one tone nor flat regions")
        colors = alpha[..., None]
    found = tones.two_tones(colors, seen)
    if kind == "auto" and not found.clean:
        what = "it is a JPEG, and has more than two tones"
        raise _photograph(what if raster.lossy else "it has neither two tones nor flat regions")
    return _thresholded(raster, seen, found.upper)


def _thresholded(raster: Raster, seen: NDArray[np.bool_], upper: NDArray[np.bool_]) -> Regions:
    values = np.zeros((2, *raster.pixels.shape[2:]), raster.pixels.dtype)
    present, brightest = [], raster.pixels[seen].max()
    for tone, part in enumerate((seen & ~upper, seen & upper)):
        if part.any():
            present.append(tone)
            values[tone] = _typical(raster.pixels[tones.sample_of(part)], raster, brightest)
    ids = upper.view(np.uint8)
    return Regions("shape", ids, np.array(present), values, raster.with_pixels(values[ids]))


def _typical(pixels: NDArray[Any], raster: Raster, brightest: float) -> NDArray[Any]:
    """A tone's value. Nearly black or white is taken to be black or white that noise has moved."""
    if raster.palette is not None:
        return np.asarray(np.bincount(pixels).argmax())
    middle = np.quantile(np.nan_to_num(pixels), 0.5, axis=0, method="lower")
    full = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    if brightest < full / 4:  # the tones use too little of the range to tell
        return np.asarray(middle)
    slack = 0.04 * full
    return np.where(
        abs(middle) <= slack, 0, np.where(abs(middle - float(full)) <= slack, full, middle)
    )


def _numbered(
    raster: Raster, seen: NDArray[np.bool_]
) -> tuple[NDArray[np.uint8 | np.uint16], NDArray[Any], NDArray[np.intp]] | None:
    """Return the ids, each id's pixel, and how often each is seen; None if there are too many."""
    pixels = raster.pixels
    if pixels.ndim == 2 and pixels.dtype in (np.bool_, np.uint8, np.uint16):
        ids = pixels.view(np.uint8) if pixels.dtype == np.bool_ else pixels
        values = np.arange(256**ids.itemsize).astype(pixels.dtype)
        return ids, values, _histogram(ids, seen, len(values))
    keys, alpha = pixels, None
    if pixels.ndim == 3:
        colors, alpha = raster.channels()
        keys = np.zeros(seen.shape, np.uint32)
        for channel in range(colors.shape[2]):
            keys <<= 8
            keys |= colors[..., channel]
        if alpha is not None:
            keys[_clear(alpha, seen)] = _CLEAR
    if len(np.unique(keys[tones.sample_of(seen)])) > _MAX_LABELS:
        return None
    starts, lengths = _runs(keys, seen)
    known = seen.ravel()[starts]
    distinct, first = np.unique(keys.ravel()[starts[known]], return_index=True)
    if len(distinct) > _MAX_LABELS:
        return None
    numbers = np.searchsorted(distinct, keys.ravel()[starts]).clip(max=len(distinct) - 1)
    values = pixels[np.divmod(starts[known][first], seen.shape[1])]
    if alpha is not None:  # not the half-clear pixel at a region's edge
        values[:, -1] = np.where(distinct == _CLEAR, alpha[seen].min(), alpha[seen].max())
    ids = numbers.astype(np.uint16).repeat(lengths).reshape(seen.shape)
    return ids, values, np.bincount(numbers, lengths * known).astype(np.intp)


def _histogram(ids: NDArray[Any], seen: NDArray[np.bool_], size: int) -> NDArray[np.intp]:
    counts = np.zeros(size, np.intp)
    rows = max(1, 2**20 // ids.shape[1])  # in parts, because a photograph has a run a pixel
    for top in range(0, len(ids), rows):
        part, known = ids[top : top + rows], seen[top : top + rows]
        starts, lengths = _runs(part, known)
        seen_lengths = lengths * known.ravel()[starts]
        counts += np.bincount(part.ravel()[starts], seen_lengths, size).astype(np.intp)
    return counts


def _runs(keys: NDArray[Any], seen: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The starts and lengths of the stretches in which neither array changes, row after row."""
    keys, seen = keys.ravel(), seen.ravel()
    changes = np.flatnonzero((keys[1:] != keys[:-1]) | (seen[1:] != seen[:-1])) + 1
    starts = np.concatenate([[0], changes])
    return starts, np.diff(starts, append=len(keys))


def _clear(alpha: NDArray[np.uint8], seen: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.asarray(seen & (alpha < (int(alpha[seen].max()) + 1) // 2))


def _photograph(why: str) -> InputError:
    return InputError(
        f"The picture looks like a photograph: {why}. Expected a two-tone shape or a lossless "
        "label map. To label a photograph, post it to /segment, then fill the result by its `id`. "
        "If it is a shape or a label map, say which with `kind`.",
        "photograph",
    )
