"""Files in layouts that Pillow cannot write, and the settings of the readers' property tests."""

import io
from functools import partial

import numpy as np
import png
import tifffile
from hypothesis import settings
from hypothesis import strategies as st
from PIL import Image

from tests.tiny import encode

seeded = partial(settings, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)
orientations = st.integers(1, 8)

_STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def saved(array, orientation=1, kind="PNG", palette=None, **options):
    """A file that shows `array` once its orientation is applied."""
    image, exif = Image.fromarray(np.ascontiguousarray(_STORED[orientation](array))), Image.Exif()
    if palette is not None:
        image.putpalette(bytes(palette))
    exif[0x0112] = orientation
    return encode(image, kind, exif=exif, **options)


def tiff(array, orientation=1, planar=False, nodata=None, **options):
    array, buffer = np.atleast_3d(_STORED[orientation](array)), io.BytesIO()
    channels = array.shape[2]
    if channels > 1:
        options["planarconfig"] = "separate" if planar else "contig"
    tifffile.imwrite(
        buffer,
        array[..., 0] if channels == 1 else array.transpose(2, 0, 1) if planar else array,
        photometric="rgb" if channels > 2 else "minisblack",
        extrasamples=["unassalpha"] if channels in (2, 4) else None,
        extratags=[(0x0112, "H", 1, orientation, True)]
        + [(42113, "s", 0, str(nodata), True)] * (nodata is not None),
        **options,
    )
    return buffer.getvalue()


def any_png(array, bitdepth=16, **options):
    array, buffer = np.atleast_3d(array), io.BytesIO()
    height, width, channels = array.shape
    layout = {"greyscale": channels < 3, "alpha": channels in (2, 4), "bitdepth": bitdepth}
    png.Writer(width, height, **layout, **options).write(buffer, array.reshape(height, -1).tolist())
    return buffer.getvalue()


def with_alpha(array, alpha):
    return np.dstack([array, np.broadcast_to(alpha, array.shape[:2]).astype(array.dtype)])


def as_rgb(grey):
    return np.dstack([grey] * 3)
