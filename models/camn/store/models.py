"""The models in CAMN_HOME, and the built-in ones that are assembled there on first use.

    models/NAME/manifest.json     replaced last and atomically: it names the current version
    models/NAME/VERSION/          the graphs and the backbone's weights
    built-in/NAME/                the same, apart, so that a new built-in model never takes the
                                  place of a user's older model of that name

A *head* is a folder with a manifest and its graphs, and its backbone only if no hub has it.
Heads ship in the package and come out of the export; `install` makes a model of one.
"""

import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from camn.errors import InputError, NotFoundError, UnavailableError
from camn.store.hub import HubFile
from camn.store.manifest import BACKBONE_WEIGHTS, MANIFEST, Manifest
from camn.system.files import (
    atomic_path,
    built_in_folder,
    check_name,
    is_name,
    sha256_of,
    write_atomically,
)

PRETRAINED = Path(__file__).parent.parent / "pretrained"

_log = logging.getLogger(__name__)


def check_own_name(name: str, home: Path | None = None) -> None:
    """Refuse a name that a user's model cannot have. One that `home` had first stays theirs."""
    is_theirs = home is not None and name in _names_in(home / "models")
    if check_name(name).lower() in _names_in(PRETRAINED) and not is_theirs:
        raise InputError(f"{name!r} is a built-in model's name. Choose another.", "reserved_name")


class ModelStore:
    def __init__(self, home: Path) -> None:
        self.home = home
        self._root = home / "models"

    def names(self) -> list[str]:
        return sorted({*_names_in(PRETRAINED), *_names_in(self._root)})

    def is_built_in(self, name: str) -> bool:
        return name in _names_in(PRETRAINED) and name not in _names_in(self._root)

    def manifest(self, name: str) -> Manifest:
        """Describe a model without assembling or loading it."""
        if name not in self.names():
            raise NotFoundError(
                f"There is no model {name!r}. Choose from: {', '.join(self.names())}.",
                "unknown_model",
            )
        return Manifest.read((PRETRAINED if self.is_built_in(name) else self._root) / name)

    def manifests(self) -> dict[str, Manifest]:
        """Describe every model. One that cannot be read is logged, and hides no other."""
        found = {}
        for name in self.names():
            try:
                found[name] = self.manifest(name)
            except UnavailableError as error:
                _log.warning("%s", error)
        return found

    def stamp(self, name: str) -> object:
        """A cheap value that changes when a user's model is replaced, damaged or mended."""
        found = set()
        for folder, _, files in os.walk(self._root / name) if is_name(name) else ():
            for file in files:
                with suppress(OSError):  # it went in the meantime
                    status = Path(folder, file).stat()
                    found.add((file, status.st_ino, status.st_ctime_ns, status.st_size))
        return found

    def revision(self, name: str) -> object:
        """It changes with each install, also one that brings an earlier version back."""
        if is_name(name):
            with suppress(OSError):
                status = (self._root / name / MANIFEST).stat()
                return status.st_ino, status.st_mtime_ns
        return None

    def open(self, name: str) -> tuple[Manifest, Path]:
        """Return the manifest and the folder of verified files. A built-in model mends itself."""
        revision = self.revision(name)
        manifest, built_in = self.manifest(name), self.is_built_in(name)
        root = built_in_folder(self.home) if built_in else self._root
        folder = root / name / manifest.model_version
        damaged = _first_damaged(folder, manifest)
        if damaged is None:
            return manifest, folder
        if built_in:
            self._assemble(PRETRAINED / name, folder.parent)
            return manifest, folder
        if self.revision(name) != revision:  # replaced while it was being checked
            return self.open(name)
        raise UnavailableError(
            f"The model {name!r} is damaged: {damaged} is missing or differs from its manifest. "
            "Export the model again, or restore its folder.",
            "model_damaged",
        )

    def install(self, head: Path, name: str) -> Manifest:
        """Join a head with its backbone as `name`. An older version goes once this one is whole."""
        return self._assemble(head, self._root / check_name(name))

    def _assemble(self, head: Path, model: Path) -> Manifest:
        manifest = Manifest.read(head)
        folder = model / manifest.model_version
        try:
            weights = head / BACKBONE_WEIGHTS
            if isinstance(manifest.backbone, HubFile) or not weights.exists():
                weights = manifest.backbone.fetch(self.home)
            model.mkdir(parents=True, exist_ok=True)
            with FileLock(model / ".lock"):
                if _first_damaged(folder, manifest):
                    for leftover in folder.glob(".*.partial"):  # of a process that was killed
                        leftover.unlink()
                    # A copy, because onnxruntime refuses external data behind a link.
                    _copy(weights, folder / BACKBONE_WEIGHTS)
                    for graph in manifest.graphs:
                        _copy(head / f"{graph}.onnx", folder / f"{graph}.onnx")
                write_atomically(model / MANIFEST, manifest.to_bytes())
                for older in model.glob("[0-9a-f]" * len(folder.name)):
                    if older != folder:
                        shutil.rmtree(older, ignore_errors=True)
        except OSError as error:
            raise UnavailableError(
                f"Cannot write the model {model.name!r} under {self.home}: {error.strerror}. "
                "Set CAMN_HOME to a writable folder with free space.",
                "home_not_writable",
            ) from error
        return manifest


def _names_in(root: Path) -> list[str]:
    found = (path.parent.name for path in root.glob(f"*/{MANIFEST}"))
    return sorted(filter(is_name, found))


def _first_damaged(folder: Path, manifest: Manifest) -> Path | None:
    expected = {f"{graph}.onnx": digest for graph, digest in manifest.graphs.items()}
    for filename, digest in (expected | {BACKBONE_WEIGHTS: manifest.backbone.sha256}).items():
        try:
            if sha256_of(folder / filename) != digest:
                return folder / filename
        except OSError:
            return folder / filename
    return None


def _copy(source: Path, target: Path) -> None:
    with atomic_path(target) as partial:
        shutil.copyfile(source, partial)
