"""Resume a run whose checkpoint has the file name that earlier releases gave it."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from camn.datasets import Dataset, Sample
from camn.images.pictures import read_input, read_picture
from camn.images.preprocessing import Preprocessing
from camn.system.fingerprints import sha256_of
from camn.training.checkpoint import Checkpoint
from camn.training.recipe import Recipe


def adopt_old_run(
    path: Path,
    name: str,
    recipe: Recipe,
    dataset: Dataset,
    samples: Sequence[Sample],
    preprocessing: Preprocessing,
) -> None:
    """Copy this run's checkpoint from its legacy name to `path`, if its features were the same."""
    if dataset.layout not in ("plain", "voc") or not any(path.parent.glob(f"{name}-*.pt")):
        return
    keys = (
        sha256_of(each.picture_path) + sha256_of(each.labels_path) + dataset.mask_coding
        for each in samples
    )
    views = [f"{sha256_of(key.encode())[:32]}-0.safetensors" for key in keys]
    content = hashlib.sha256(repr((dataset.classes, views)).encode()).digest()
    old = path.with_name(f"{name}-{sha256_of(content + recipe.model_dump_json().encode())[:12]}.pt")
    if not old.exists():
        return
    checkpoint = Checkpoint.load(old)
    limit = dataset.max_megapixels
    same_pixels = all(  # legacy runs decoded a large JPEG at a different size from serving
        read_picture(each.picture_path, max_megapixels=limit)
        == read_input(each.picture_path, limit)
        for each in samples
    )
    if same_pixels and checkpoint.preprocessing == preprocessing:
        checkpoint.save(path)
