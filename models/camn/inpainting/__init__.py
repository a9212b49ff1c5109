"""Fill holes in shapes and label maps."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from camn.inpainting.api import Inpainting, inpaint, warm_up

__all__ = ["Inpainting", "inpaint", "warm_up"]


def __getattr__(name: str) -> Any:
    """Import the API lazily, since numba and scipy take a second to load."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("camn.inpainting.api"), name)
