"""Convert a two-tone shape or a label map to integer ids, and map those back to pixel values."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from camn.errors import InputError
from camn.images import tones
from camn.images.label_maps import UNLABELLED
from camn.images.rasters import Raster, pack_colors

Kind = Literal["auto", "shape", "labels"]

_VALUE = re.compile(r"-?[0-9]{1,15}|#[0-9a-fA-F]{6}")
_MAX_LABELS = 2**16
_USUAL_IDS = (*range(128), UNLABELLED)
_TRANSPARENT_KEY = 2**24
"""The key of every transparent pixel, whatever its colour. Greater than any packed RGB colour."""


@dataclass(frozen=True, eq=False)
class Regions:
    """A picture as one id per distinct pixel value. An id's pixels need not be connected."""

    kind: Literal["shape", "labels"]
    ids: NDArray[np.uint8 | np.uint16]
    """(height, width) indices into `values`. Undefined inside the hole."""
    present: NDArray[np.intp]
    """The ids that occur outside the hole."""
    values: NDArray[Any]
    """(ids,) or (ids, channels): each id's pixel value, in the raster's dtype."""
    raster: Raster
    """The input."""
    thresholded: bool = False
    """Whether it is a soft or noisy shape, so that `values` are only its two main tones."""

    def ground(self, seen: NDArray[np.bool_]) -> int | None:
        """Return a shape's background id, the commoner one on the border. None for a label map.

        `seen` is (height, width) bool, true outside the hole.
        """
        if self.kind == "labels":
            return None
        sides = (np.s_[0], np.s_[-1], np.s_[:, 0], np.s_[:, -1])
        border = np.concatenate([self.ids[side][seen[side]] for side in sides])
        return int(np.bincount(border).argmax() if border.size else self.present[0])

    def ignored(self, ignore: int | str | None) -> list[int]:
        """Return the ids that `ignore` names: a label, a `#rrggbb` colour or `none`.

        The default is the label 255, and nothing for a shape or a colour-coded map.
        """
        if ignore == "none" or (ignore is None and self.kind == "shape"):
            return []
        swatch = self.raster.with_pixels(self.values[self.present][None])
        if ignore is None and is_colour_coded(swatch):
            return []
        matches = pixels_of(swatch, UNLABELLED if ignore is None else ignore, "ignore")[0]
        return list(map(int, self.present[matches]))


def is_colour_coded(raster: Raster) -> bool:
    """Return whether a raster's pixels are colours, and neither ids nor greys."""
    if raster.pixels.ndim == 2:
        return False
    colors = raster.channels()[0]
    return bool((colors != colors[..., :1]).any())


def pixels_of(raster: Raster, value: int | str, option: str) -> NDArray[np.bool_]:
    """Return the (height, width) pixels that have a label, or a colour given as `#rrggbb`.

    `option` names the value in errors.
    """
    if not _VALUE.fullmatch(text := str(value)):
        none = " `none` ignores nothing." * (option == "ignore")
        raise InputError(
            f"{option} is {value!r}. Expected a label, or a colour as #rrggbb.{none}",
            "invalid_option",
        )
    if text.startswith("#"):
        return np.asarray(
            (raster.channels()[0] == np.frombuffer(bytes.fromhex(text[1:]), "u1")).all(2)
        )
    if is_colour_coded(raster):
        raise InputError(
            f"{option} is {value}, but the map is colour-coded and has no ids. "
            "Name a colour, as #rrggbb (in a URL, %23rrggbb).",
            "invalid_option",
        )
    return np.asarray(np.atleast_3d(raster.pixels)[..., 0] == int(text))


def find_regions(raster: Raster, seen: NDArray[np.bool_], kind: Kind = "auto") -> Regions:
    """Classify a raster as a shape or a label map, and give each of its labels an id.

    Only the `seen` pixels count: (height, width) bool, true outside the hole, with at least one
    set. With `auto`, a photograph raises InputError.
    """
    if kind not in ("auto", "shape", "labels"):
        raise InputError(f"kind is {kind!r}. Expected auto, shape or labels.", "invalid_option")
    numbered = _assign_ids(raster, seen) if kind == "labels" or not raster.lossy else None
    if numbered is not None:
        ids, values, counts = numbered
        present = np.flatnonzero(counts)
        is_labels = kind == "labels" or (kind == "auto" and _is_label_map(raster, seen, *numbered))
        if is_labels or len(present) <= 2:
            if kind != "shape":
                _check_exact(raster)
            return Regions("labels" if is_labels else "shape", ids, present, values, raster)
    elif kind == "labels":
        raise _photograph_error(f"it has over {_MAX_LABELS:,} values")
    colors, alpha = raster.channels()
    if alpha is not None and _transparent(alpha, seen).any():
        if (
            kind == "auto"
            and np.ptp(colors[seen & (alpha == alpha[seen].max())], axis=0).max() > 64
        ):
            raise _photograph_error("its opaque part has neither one tone nor flat regions")
        colors = alpha[..., None]
    split = tones.two_tones(colors, seen)
    if kind == "auto" and not split.clean:
        reason = "it is a JPEG, and has more than two tones"
        raise _photograph_error(
            reason if raster.lossy else "it has neither two tones nor flat regions"
        )
    return _thresholded(raster, seen, split.upper)


def white_is_a_tone(raster: Raster, seen: NDArray[np.bool_]) -> bool:
    """Return whether the `seen` pixels are a mask in which 255 is white, and not unlabelled."""
    if raster.palette is not None and (raster.palette[255, :3] < 255).any():
        return False  # as in PASCAL VOC
    if is_colour_coded(raster):
        return False
    values = np.atleast_3d(raster.pixels)[..., 0]
    if values.dtype != np.uint8:
        if not np.isin(values[seen], range(256)).all():
            return False
        values = np.where(seen, values, 0).astype(np.uint8)
    return tones.is_mask(values, seen)


def _is_label_map(
    raster: Raster,
    seen: NDArray[np.bool_],
    ids: NDArray[np.uint8 | np.uint16],
    values: NDArray[Any],
    counts: NDArray[np.intp],
) -> bool:
    """Judge a lossless picture, given what `_assign_ids` found."""
    swatch = raster.with_pixels(values[counts > 0][None])
    numbers = np.atleast_3d(swatch.pixels)[0, :, 0]
    has_ids = not is_colour_coded(swatch)
    has_unlabelled = has_ids and UNLABELLED in numbers
    if len(numbers) <= 2:
        is_one_class = len(set(numbers.tolist())) == 2 and has_unlabelled
        return is_one_class and not white_is_a_tone(raster, seen)
    if has_unlabelled and white_is_a_tone(raster, seen):
        return False
    low_ids = has_ids and bool(np.isin(numbers, _USUAL_IDS).all())
    return tones.is_flat(ids, seen, counts, low_ids)


def _check_exact(raster: Raster) -> None:
    if raster.rounded:
        raise InputError(
            "The label map has several channels of over 8 bits, and camn would round its values. "
            "Save the ids as one grey channel with no alpha, or the colours with 8 bits.",
            "invalid_label_map",
        )


def _thresholded(raster: Raster, seen: NDArray[np.bool_], upper: NDArray[np.bool_]) -> Regions:
    """Return a shape of two tones, as `upper` divides them."""
    values = np.zeros((2, *raster.pixels.shape[2:]), raster.pixels.dtype)
    present = []
    brightest = raster.pixels[seen].max()
    for tone, part in enumerate((seen & ~upper, seen & upper)):
        if part.any():
            present.append(tone)
            values[tone] = _tone_value(raster.pixels[tones.sample_of(part)], raster, brightest)
    ids = upper.view(np.uint8)
    return Regions("shape", ids, np.array(present), values, raster, thresholded=True)


def _tone_value(pixels: NDArray[Any], raster: Raster, brightest: float) -> NDArray[Any]:
    """Return a tone's median, snapped to black or white if it is within noise of either.

    For a palette image, return the tone's commonest entry.
    """
    if raster.palette is not None:
        return np.asarray(np.bincount(pixels).argmax())
    median = np.quantile(np.nan_to_num(pixels), 0.5, axis=0, method="lower")
    full_scale = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    if brightest < full_scale / 4:  # too little of the range is used to tell noise from tone
        return np.asarray(median)
    tolerance = 0.04 * full_scale
    return np.where(
        abs(median) <= tolerance,
        0,
        np.where(abs(median - float(full_scale)) <= tolerance, full_scale, median),
    )


def _assign_ids(
    raster: Raster, seen: NDArray[np.bool_]
) -> tuple[NDArray[np.uint8 | np.uint16], NDArray[Any], NDArray[np.intp]] | None:
    """Return the id map, each id's pixel value and its count in `seen`. None if too many ids."""
    pixels = raster.pixels
    if pixels.ndim == 2 and pixels.dtype in (np.bool_, np.uint8, np.uint16):
        ids = pixels.view(np.uint8) if pixels.dtype == np.bool_ else pixels
        values = np.arange(256**ids.itemsize).astype(pixels.dtype)
        return ids, values, _histogram(ids, seen, len(values))
    keys = pixels
    alpha = None
    if pixels.ndim == 3:
        colors, alpha = raster.channels()
        keys = pack_colors(colors)
        if alpha is not None:
            keys[_transparent(alpha, seen)] = _TRANSPARENT_KEY
    if len(np.unique(keys[tones.sample_of(seen)])) > _MAX_LABELS:
        return None
    starts, lengths = _runs(keys, seen)
    run_seen = seen.ravel()[starts]
    distinct, first = np.unique(keys.ravel()[starts[run_seen]], return_index=True)
    if len(distinct) > _MAX_LABELS:
        return None
    run_ids = np.searchsorted(distinct, keys.ravel()[starts]).clip(max=len(distinct) - 1)
    values = pixels[np.divmod(starts[run_seen][first], seen.shape[1])]
    if alpha is not None:  # the first pixel may be on an antialiased edge, so set its alpha
        values[:, -1] = np.where(distinct == _TRANSPARENT_KEY, alpha[seen].min(), alpha[seen].max())
    ids = run_ids.astype(np.uint16).repeat(lengths).reshape(seen.shape)
    return ids, values, np.bincount(run_ids, lengths * run_seen).astype(np.intp)


def _histogram(ids: NDArray[Any], seen: NDArray[np.bool_], size: int) -> NDArray[np.intp]:
    counts = np.zeros(size, np.intp)
    rows = max(1, 2**20 // ids.shape[1])  # bounds memory: a photograph has one run per pixel
    for top in range(0, len(ids), rows):
        band = ids[top : top + rows]
        band_seen = seen[top : top + rows]
        starts, lengths = _runs(band, band_seen)
        seen_lengths = lengths * band_seen.ravel()[starts]
        counts += np.bincount(band.ravel()[starts], seen_lengths, size).astype(np.intp)
    return counts


def _runs(keys: NDArray[Any], seen: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Run-length encode in row-major order: return starts and lengths. Both arrays break runs."""
    keys = keys.ravel()
    seen = seen.ravel()
    changes = np.flatnonzero((keys[1:] != keys[:-1]) | (seen[1:] != seen[:-1])) + 1
    starts = np.concatenate([[0], changes])
    return starts, np.diff(starts, append=len(keys))


def _transparent(alpha: NDArray[np.uint8], seen: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the `seen` pixels whose alpha is below half of the highest."""
    return np.asarray(seen & (alpha < (int(alpha[seen].max()) + 1) // 2))


def _photograph_error(why: str) -> InputError:
    return InputError(
        f"The picture looks like a photograph: {why}. Expected a two-tone shape or a lossless "
        "label map. To label a photograph, post it to /segment, then fill the result by its `id`. "
        "If it is a shape or a label map, say which with `kind`.",
        "photograph",
    )
