"""A data set in; an installed model, its scores and its report out."""

import math
from pathlib import Path
from typing import NamedTuple

from camn.backends.devices import Device
from camn.datasets import Dataset
from camn.datasets.survey import survey
from camn.errors import InputError
from camn.evaluation.metrics import Scores
from camn.network.backbones import FCN_STRIDES, find_backbone
from camn.network.vgg import import_weights
from camn.progress import SILENT, Reporter
from camn.segmentation.segmenter import Segmenter
from camn.store.manifest import Manifest
from camn.store.models import check_own_name
from camn.system.files import write_atomically
from camn.training.checkpoint import Checkpoint
from camn.training.export import export
from camn.training.recipe import Recipe
from camn.training.report.page import render
from camn.training.report.review import review
from camn.training.run import train

_COMPARED_PICTURES = 4
_MOST_SCORED_WITHOUT_VAL = 50


class Trained(NamedTuple):
    manifest: Manifest
    checkpoint: Path
    report: Path
    split: str
    """What `scores` are for: `val`, or a part of `train` if there is no `val`."""
    scores: Scores


def with_weights(recipe: Recipe, weights: Path | None, home: Path) -> Recipe:
    """Take the user's weights file into `home`, for a backbone that needs one."""
    if weights is not None:
        if recipe.backbone not in FCN_STRIDES:
            raise InputError(
                f"--weights is for the backbones {', '.join(FCN_STRIDES)}, and the backbone is "
                f"{recipe.backbone}. Choose one of them, or leave --weights out.",
                "invalid_weights",
            )
        recipe = recipe.model_copy(update={"weights_sha256": import_weights(weights, home)})
    return recipe


def train_and_install(
    dataset: Dataset,
    name: str,
    recipe: Recipe,
    home: Path,
    device: Device = "auto",
    threads: int | None = None,
    reporter: Reporter = SILENT,
) -> Trained:
    """A model of that name stays in service until the export of the new one is verified."""
    check_own_name(name, home)
    find_backbone(recipe.backbone, recipe.weights_sha256)  # refuse it before the long check
    checked = survey(dataset, reporter)
    checkpoint = train(dataset, name, recipe, home, device, reporter, checked)
    reporter.say(f"Checkpoint: {checkpoint}")
    pictures = [sample.picture_path for sample in checked.training[:_COMPARED_PICTURES]]
    manifest = export(checkpoint, name, home, pictures, reporter, dataset.max_megapixels)

    # torch may have a GPU where onnxruntime has none, so `cuda` is not demanded here.
    segmenter = Segmenter.load(
        name, home=home, device="cpu" if device == "cpu" else "auto", threads=threads
    )
    step = math.ceil(len(checked.training) / _MOST_SCORED_WITHOUT_VAL)
    reviewed = review(segmenter, dataset, checked.validation or checked.training[::step], reporter)
    history, held_out = Checkpoint.load(checkpoint).history, bool(checked.validation)
    report = home / "reports" / f"{name}.html"
    write_atomically(report, render(name, manifest, reviewed, history, checked.notes, held_out))
    split = "val" if held_out else "train"
    return Trained(manifest, checkpoint, report, split, reviewed.confusion.scores())
