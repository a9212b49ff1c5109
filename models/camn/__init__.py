"""Label every pixel of a photo, see what the model looked at, and fill holes in shapes."""

# These names are the library's public interface, and all that the server and the commands use.

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from camn.backends.cpu.precision import Precision
from camn.backends.devices import (
    Device,
    has_cuda_build,
    onnxruntime_version,
    usable_device,
    usual_workers,
)
from camn.batch.job import LabellingJob
from camn.batch.options import BATCH_FORMATS, BatchFormatName, BatchOptions, CleanOptions
from camn.compat.aliases import alias_modules
from camn.compat.moved import MOVED
from camn.datasets import Dataset
from camn.datasets.class_maps import map_classes
from camn.datasets.options import DatasetOptions
from camn.datasets.sheet import write_sheet
from camn.datasets.survey import Survey, check_dataset
from camn.errors import (
    CamnError,
    ConflictError,
    InputError,
    NotFoundError,
    TooLargeError,
    UnavailableError,
    UnsupportedFormatError,
)
from camn.evaluation.dial import DialPoint, evaluate_sizes, plot_sizes
from camn.evaluation.metrics import Scores
from camn.evaluation.scoring import evaluate
from camn.formats.options import ExportOptions
from camn.formats.png import encode_png
from camn.formats.regions import Region
from camn.formats.registry import OUTPUT_FORMATS, FormatName
from camn.images.classes import ClassInfo
from camn.images.decoding.codecs import (
    PICTURE_FORMATS,
    limit_decoder_threads,
    only_formats,
    parse_formats,
)
from camn.images.decoding.header import PictureHeader, read_header
from camn.images.decoding.sources import MAX_MEGAPIXELS
from camn.images.holes import MAX_HOLE_MEGAPIXELS
from camn.images.pictures import Picture, PictureSource, read_picture
from camn.images.region_widths import MAX_CHOSEN_SIZE, ResolutionOptions
from camn.images.resolution import Resolution
from camn.inpainting.options import InpaintOptions, Method
from camn.notices import Notice
from camn.options import Options
from camn.progress import RecordingReporter, Reporter
from camn.segmentation.options import Refine, RelabelOptions, SegmentOptions
from camn.segmentation.record import PREVIEW_SIDE, Record
from camn.segmentation.results import OVERLAY_SIDE, Attention, ClassShare, Segmentation
from camn.segmentation.segmenter import Segmenter
from camn.shapes.cache import MemoryCache
from camn.shapes.index import IndexHeader, ShapeIndex
from camn.shapes.options import IndexOptions
from camn.shapes.store import DEFAULT_INDEX, IndexStore
from camn.store.manifest import Manifest
from camn.store.models import ModelStore, check_own_name, check_teaching_name
from camn.system.archives import Archive
from camn.system.cancellation import CancelledError, cancelled_by, stop_if_cancelled
from camn.system.cores import usable_cores, usable_memory
from camn.system.home import resolve_home
from camn.system.threads import at_work
from camn.training.recipe import Recipe

if TYPE_CHECKING:
    from camn.batch.cleaning import CleanedFile, Cleaning, clean
    from camn.inpainting.api import Inpainting, inpaint
    from camn.inpainting.memory import fill_bytes
    from camn.shapes.folders import build_index
    from camn.shapes.patches import density_around
    from camn.teaching.api import teach
    from camn.teaching.suggestions import suggest
    from camn.teaching.teacher import Taught, Teacher

    # Not in __all__, so that `from camn import *` works without torch.
    from camn.training.export import export as export
    from camn.training.pipeline import train_and_install as train_and_install
    from camn.training.pipeline import with_weights as with_weights
    from camn.transfer.index_files import add_index, save_index
    from camn.transfer.model_files import add_model, save_model

__version__ = version("camn")

__all__ = [
    "BATCH_FORMATS", "DEFAULT_INDEX", "MAX_CHOSEN_SIZE", "MAX_HOLE_MEGAPIXELS", "MAX_MEGAPIXELS",
    "OUTPUT_FORMATS", "OVERLAY_SIDE", "PICTURE_FORMATS", "PREVIEW_SIDE", "Archive", "Attention",
    "BatchFormatName", "BatchOptions", "CamnError", "CancelledError", "ClassInfo", "ClassShare",
    "CleanOptions", "CleanedFile", "Cleaning", "ConflictError", "Dataset", "DatasetOptions",
    "Device", "DialPoint", "ExportOptions", "FormatName", "IndexHeader", "IndexOptions",
    "IndexStore", "InpaintOptions", "Inpainting", "InputError", "LabellingJob", "Manifest",
    "MemoryCache", "Method", "ModelStore", "NotFoundError", "Notice", "Options", "Picture",
    "PictureHeader", "PictureSource", "Precision", "Recipe", "Record", "RecordingReporter",
    "Refine", "Region", "RelabelOptions", "Reporter", "Resolution", "ResolutionOptions", "Scores",
    "SegmentOptions", "Segmentation", "Segmenter", "ShapeIndex", "Survey", "Taught", "Teacher",
    "TooLargeError", "UnavailableError", "UnsupportedFormatError", "add_index", "add_model",
    "alias_modules", "at_work", "build_index", "cancelled_by", "check_dataset", "check_own_name",
    "check_teaching_name", "clean", "density_around", "encode_png", "evaluate", "evaluate_sizes",
    "fill_bytes", "has_cuda_build", "inpaint", "limit_decoder_threads", "map_classes",
    "only_formats", "onnxruntime_version", "parse_formats", "plot_sizes", "read_header",
    "read_picture", "resolve_home", "save_index", "save_model", "stop_if_cancelled", "suggest",
    "teach", "usable_cores", "usable_device", "usable_memory", "usual_workers", "warm_up",
    "write_sheet",
]  # fmt: skip

_LAZY = {
    "CleanedFile": "camn.batch.cleaning",
    "Cleaning": "camn.batch.cleaning",
    "Inpainting": "camn.inpainting.api",
    "Taught": "camn.teaching.teacher",
    "Teacher": "camn.teaching.teacher",
    "add_index": "camn.transfer.index_files",
    "add_model": "camn.transfer.model_files",
    "build_index": "camn.shapes.folders",
    "clean": "camn.batch.cleaning",
    "density_around": "camn.shapes.patches",
    "export": "camn.training.export",
    "fill_bytes": "camn.inpainting.memory",
    "inpaint": "camn.inpainting.api",
    "save_index": "camn.transfer.index_files",
    "save_model": "camn.transfer.model_files",
    "suggest": "camn.teaching.suggestions",
    "teach": "camn.teaching.api",
    "train_and_install": "camn.training.pipeline",
    "with_weights": "camn.training.pipeline",
}
"""These need numba, onnx, scipy or torch, which take seconds to import."""

alias_modules(MOVED)


def warm_up() -> None:
    """Compile both CRFs, or load them from disk, so that no later call waits for that."""
    from camn import inpainting
    from camn.segmentation import refinement

    inpainting.warm_up()
    refinement.warm_up()


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    if f"camn.{name}" in MOVED:
        return import_module(f"camn.{name}")
    raise AttributeError(f"module 'camn' has no attribute {name!r}")
