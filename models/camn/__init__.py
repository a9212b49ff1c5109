"""Label every pixel of a photo, and see what the model looked at."""

from importlib.metadata import version

from camn.errors import CamnError, InputError, NotFoundError, UnavailableError
from camn.runtime.record import Record
from camn.runtime.results import Attention, Segmentation
from camn.runtime.segmenter import Segmenter

__version__ = version("camn")

__all__ = [
    "Attention",
    "CamnError",
    "InputError",
    "NotFoundError",
    "Record",
    "Segmentation",
    "Segmenter",
    "UnavailableError",
]
