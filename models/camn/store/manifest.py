"""manifest.json: a model's backbone, head, classes and preprocessing."""

import functools
import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from camn.crf.settings import CrfSettings
from camn.encoders.preprocessing import Preprocessing
from camn.encoders.resolution import Plan, Resolution
from camn.encoders.weights import HubFile, OwnFile
from camn.errors import UnavailableError, raise_if_exhausted
from camn.images.classes import ClassInfo
from camn.images.rendering import AS_A_PHOTO, Rendering
from camn.system.fingerprints import fingerprint, sha256_of

FORMAT_VERSION = 7
"""Format 2 added `OwnFile` backbones, 3 the backbone's own graph, 4 `resolution` and `crf`, 5
`temperature` and `int8`, 6 `refine`, `rendering` and `familiarity_limits`, and 7
`merge_distance`."""

MANIFEST = "manifest.json"

Refine = Literal["none", "edges", "crf", "objects"]
FileName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")]

_VERSIONS_IN_FORMAT_1 = {
    "bd78321a98871a20": "60f6280505ac451d",  # siftflow
    "cb37176cc2d93b6d": "ea119b54be7f827d",  # siftflow-fast
    "58b6a69ddc4310e7": "c836e800bfc8343f",  # voc
    "7e0247ba78cd2077": "60f6280505ac451d",  # the same three, with a familiarity file
    "85e9be03a4297512": "ea119b54be7f827d",
    "fa195ac3b82949f8": "c836e800bfc8343f",
}
"""The built-in models' computed versions, mapped to their released format 1 versions.

The weights are the same, so stored results and clients' caches stay valid.
"""


class FamiliarityLimits(BaseModel):
    """How far from the training pictures a familiar one may lie. See `heads/familiarity.py`."""

    model_config = ConfigDict(frozen=True)

    distance: float = Field(gt=1e-6, le=4)
    residual: float = Field(gt=1e-6, le=1)


class Manifest(BaseModel):
    """A model's description. It names every other file of the model by its SHA-256."""

    model_config = ConfigDict(frozen=True)

    format_version: int = 1
    classes: tuple[ClassInfo, ...] = Field(min_length=1, max_length=255)
    episodes: int = Field(ge=0)
    preprocessing: Preprocessing
    resolution: Resolution = Field(
        default_factory=lambda fields: Resolution.whole(fields["preprocessing"])
    )
    rendering: Rendering = AS_A_PHOTO
    """The bands and the value range of the training pictures."""
    crf: CrfSettings | None = None
    """The parameters of `refine=crf`, if they were chosen for this model."""
    refine: Refine = "none"
    """The refinement that a request gets if it names none."""
    temperature: float = Field(default=1, ge=0.01, le=100)
    """A trained head's logits are divided by it, so that confidence matches accuracy."""
    int8: bool = False
    """Whether the check after training found that an int8 backbone costs little accuracy."""
    merge_distance: float = Field(default=0, ge=0, le=1)
    """In int8, patches within this cosine distance share a token. See `backends/cpu/merging.py`."""
    familiarity_limits: FamiliarityLimits | None = None
    """In place of the limit in familiarity.npz. Like all settings, they keep `model_version`."""
    backbone: HubFile | OwnFile
    head: str = "episodic"
    """The kind of head: a key of `camn.heads.HEADS`."""
    graphs: dict[FileName, str]
    """The SHA-256 of each NAME.onnx: `backbone`, which holds no weights, and the head's."""
    data: dict[FileName, str] = {}
    """The SHA-256 of each of the head's other files, by file name with its extension."""
    provenance: dict[str, Any]

    @property
    def files(self) -> dict[str, str]:
        """The SHA-256 of each file in the model's folder, by name."""
        return {f"{name}.onnx": sha256 for name, sha256 in self.graphs.items()} | self.data

    @property
    def model_version(self) -> str:
        """The public version: a hash of the weights. Class names and colours do not affect it."""
        hashes = [self.backbone.sha256, *sorted(self.files.values())]
        version = sha256_of(" ".join(hashes).encode())[:16]
        return _VERSIONS_IN_FORMAT_1.get(version, version)

    @property
    def fingerprint(self) -> str:
        """A hash of all that determines a result: weights, head, classes and settings."""
        parts = [self.model_version, self.head, self.episodes, self.preprocessing, self.classes]
        if self.format_version >= 4:
            parts += [self.resolution, self.crf]
        if self.format_version >= 5:
            parts += [self.temperature, self.int8]
        if self.refine != "none":
            parts.append(self.refine)
        if self.rendering != AS_A_PHOTO:
            parts.append(self.rendering)
        if self.familiarity_limits:
            parts.append(self.familiarity_limits)
        if self.merge_distance:
            parts.append(self.merge_distance)
        return fingerprint(*parts)

    def plan(self, width: int, height: int, size: int | None = None) -> Plan:
        """Return how the model sees a picture. `size` overrides its own."""
        return self.resolution.plan(self.preprocessing, width, height, size)

    def to_bytes(self) -> bytes:
        """Return the content of manifest.json."""
        return self.model_dump_json(indent=1).encode() + b"\n"

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read a folder's manifest.json. Raise UnavailableError if it is damaged or too new."""
        path = folder / MANIFEST
        try:
            return cls._parse(path.read_bytes(), path)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise_if_exhausted(error)
            raise UnavailableError(
                f"{path} is not a readable model manifest ({type(error).__name__}). "
                "Export the model again, or restore its folder.",
                "model_damaged",
            ) from error

    @classmethod
    @functools.lru_cache(maxsize=256)  # a server reads the manifest for each request
    def _parse(cls, data: bytes, path: Path) -> Self:
        fields = json.loads(data)
        if fields["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise UnavailableError(
                f"{path} has format version {fields['format_version']}, and this camn reads "
                f"up to {FORMAT_VERSION}. Upgrade camn.",
                "model_too_new",
            )
        return cls.model_validate(fields)
