"""The options and formats of a labelling job, where they go beyond those of one picture."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from camn.formats.registry import OUTPUT_FORMATS, OutputFormat
from camn.images.resolution import MIN_SIZE
from camn.segmentation.options import RelabelOptions, SegmentOptions

GEOTIFF = OutputFormat("a tiled GeoTIFF of class ids, from a TIFF of any size", ".tif")
BATCH_FORMATS = OUTPUT_FORMATS | {"geotiff": GEOTIFF}

if TYPE_CHECKING:
    BatchFormatName = str
else:
    BatchFormatName = Literal[*BATCH_FORMATS]


class BatchOptions(RelabelOptions):
    """As `SegmentOptions`, but `size` may be as large as a GeoTIFF needs."""

    size: int | None = Field(
        default=None,
        ge=MIN_SIZE,
        exclude_if=lambda size: size is None,  # so that earlier releases' outputs stay finished
        description=SegmentOptions.model_fields["size"].description,
    )
