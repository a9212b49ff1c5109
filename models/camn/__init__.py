"""Label every pixel of a photo, see what the model looked at, and fill holes in shapes and labels."""

from importlib.metadata import version

from camn.errors import CamnError, InputError, NotFoundError, UnavailableError
from camn.indexing import build_index
from camn.inpainting import Inpainting, inpaint
from camn.runtime.record import Record
from camn.runtime.results import Attention, Segmentation
from camn.runtime.segmenter import Segmenter

__version__ = version("camn")

__all__ = [
    "Attention",
    "CamnError",
    "Inpainting",
    "InputError",
    "NotFoundError",
    "Record",
    "Segmentation",
    "Segmenter",
    "UnavailableError",
    "build_index",
    "inpaint",
]
