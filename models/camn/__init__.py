"""Label every pixel of a photo, see what the model looked at, and fill holes in shapes."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from camn.errors import CamnError, InputError, NotFoundError, UnavailableError
from camn.runtime.record import Record
from camn.runtime.results import Attention, Segmentation
from camn.runtime.segmenter import Segmenter

if TYPE_CHECKING:
    from camn.indexing import build_index
    from camn.inpainting import Inpainting, inpaint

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

_LAZY = {"Inpainting": "inpainting", "inpaint": "inpainting", "build_index": "indexing"}


def __getattr__(name: str) -> Any:
    """Import numba and scipy, which take a second, only for a program that fills holes."""
    if name not in _LAZY:
        raise AttributeError(f"module 'camn' has no attribute {name!r}")
    return getattr(import_module(f"camn.{_LAZY[name]}"), name)
