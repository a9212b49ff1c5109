"""The whole of `camn train`: check the data set, train, export, evaluate and write a report."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from camn.backends.cpu.precision import resolve_precision, wants_int8
from camn.backends.devices import Device
from camn.datasets import Dataset
from camn.datasets.class_maps import MappedDataset
from camn.datasets.subsets import spread
from camn.datasets.survey import survey
from camn.errors import InputError
from camn.evaluation.crf_choice import CrfChoice
from camn.evaluation.int8_check import Shortcuts, harmless_shortcuts
from camn.evaluation.metrics import Scores
from camn.evaluation.report.page import Training, write_report
from camn.evaluation.review import Review
from camn.evaluation.temperature import TemperatureFit
from camn.progress import SILENT, Reporter
from camn.segmentation.options import SegmentOptions
from camn.segmentation.segmenter import Segmenter
from camn.store.manifest import Manifest
from camn.store.models import ModelStore, check_own_name
from camn.training.checkpoint import Checkpoint
from camn.training.export import export
from camn.training.network.backbones import FCN_STRIDES, find_backbone
from camn.training.network.vgg import import_weights
from camn.training.objects import learn_objects
from camn.training.recipe import Recipe
from camn.training.run import train

_COMPARED_PICTURES = 4
_MAX_SCORED_WITHOUT_VAL = 50
_MAX_SCORED_IN_INT8 = 50


class Trained(NamedTuple):
    """The result of `train_and_install`."""

    manifest: Manifest
    checkpoint: Path
    report: Path
    split: str
    """The split that was scored: `val`, or a subset of `train` if there is no `val`."""
    scores: Scores
    """With no refinement, whatever the model's default."""


def with_weights(recipe: Recipe, weights: Path | None, home: Path) -> Recipe:
    """Import a user's VGG16 weights file into `home`, and return the recipe with its hash."""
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
    added: Sequence[MappedDataset] = (),
) -> Trained:
    """Train a model, install it as `name`, score it and write its HTML report.

    An existing model of that name stays in service until the new one's export is verified.
    `added` holds further data sets to train on, from `map_classes`.
    """
    check_own_name(name, home)
    find_backbone(recipe.backbone, recipe.weights_sha256)  # fail before the slow data check
    checked = survey(dataset, reporter)
    checkpoint = train(dataset, name, recipe, home, device, reporter, checked, added)
    saved = Checkpoint.load(checkpoint)
    if saved.refine != recipe.refine:
        saved = replace(saved, refine=recipe.refine)
        saved.save(checkpoint)
    reporter.say(f"Checkpoint: {checkpoint}")
    pictures = [sample.picture_path for sample in checked.training[:_COMPARED_PICTURES]]
    learn = None
    if dataset.has_objects:
        learn = partial(learn_objects, dataset, checked.training, reporter)
    manifest = export(checkpoint, name, home, pictures, reporter, dataset.max_megapixels, learn)
    saved = Checkpoint.load(checkpoint)

    load = partial(Segmenter.load, name, home=home, threads=threads)
    held_out = bool(checked.validation)
    scored = checked.validation or spread(checked.training, _MAX_SCORED_WITHOUT_VAL)
    shortcuts = Shortcuts()
    if held_out:
        shortcuts = harmless_shortcuts(
            load(device="cpu", cpu_precision="fp32"),
            load(device="cpu", cpu_precision="int8"),
            dataset,
            spread(scored, _MAX_SCORED_IN_INT8),
            reporter,
        )
    segmenter = load(
        device="cpu" if device == "cpu" else "auto",  # onnxruntime may lack torch's GPU
        cpu_precision="int8" if wants_int8(resolve_precision(None), shortcuts.int8) else "fp32",
    )
    segmenter.encoder.merge_distance = shortcuts.merge_distance
    crf = CrfChoice(segmenter, dataset.classes) if held_out else None
    fit = TemperatureFit()
    split = "val" if held_out else "train"
    plain = SegmentOptions(refine="none")  # the CRF and the temperature are fitted to these scores
    review = Review(segmenter, dataset, split, plain)
    for sample in reporter.track(scored, "Scoring the installed model"):
        each = review.add(sample)
        if crf:
            crf.add(each.result, each.truth)
            fit.add(each.result.logits, each.truth)
    if crf:
        temperature = fit.temperature(manifest.temperature)
        reporter.say(f"The temperature that calibrates its confidence on val is {temperature}.")
        settings = {"temperature": temperature, **shortcuts._asdict()}
        manifest = crf.store(ModelStore(home), reporter, **settings)
        replace(saved, crf=manifest.crf, **settings).save(checkpoint)
    report = home / "reports" / f"{name}.html"
    write_report(review, report, Training(manifest, saved.history, checked.notes))
    scores = review.scores.model_copy(update={"calibration_error": None})  # the fit changed it
    return Trained(manifest, checkpoint, report, split, scores)
