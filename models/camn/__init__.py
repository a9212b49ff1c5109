"""Label every pixel of a photo, see what the model looked at, and fill holes in shapes."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from camn.compat.aliases import alias_modules
from camn.compat.moved import MOVED
from camn.errors import CamnError, InputError, NotFoundError, UnavailableError
from camn.segmentation.record import Record
from camn.segmentation.results import Attention, Segmentation
from camn.segmentation.segmenter import Segmenter

if TYPE_CHECKING:
    from camn.inpainting.api import Inpainting, inpaint
    from camn.shapes.folders import build_index

__version__ = version("camn")

alias_modules(MOVED)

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
    "alias_modules",
    "build_index",
    "inpaint",
]

_LAZY = {"Inpainting": "inpainting", "inpaint": "inpainting", "build_index": "shapes.folders"}


def __getattr__(name: str) -> Any:
    """Import numba and scipy, which take a second, only for a program that fills holes."""
    if f"camn.{name}" in MOVED:
        return import_module(f"camn.{name}")
    if name not in _LAZY:
        raise AttributeError(f"module 'camn' has no attribute {name!r}")
    return getattr(import_module(f"camn.{_LAZY[name]}"), name)
