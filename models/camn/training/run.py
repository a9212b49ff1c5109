"""One training run: cache the features, resume or start, and save a checkpoint each epoch."""

import math
from functools import partial
from pathlib import Path

import torch

from camn.datasets import Dataset
from camn.datasets.survey import Survey, resolution_for, survey
from camn.errors import UnavailableError
from camn.network.backbones import find_backbone
from camn.progress import SILENT, Reporter
from camn.store.models import ModelStore
from camn.system.fingerprints import fingerprint, sha256_of
from camn.system.home import check_name
from camn.training.checkpoint import Checkpoint
from camn.training.detail_trainer import DetailTrainer
from camn.training.feature_cache import FeatureCache
from camn.training.old_runs import adopt_old_run
from camn.training.recipe import Recipe
from camn.training.trainer import Trainer

_VALIDATIONS = 6
"""Validations per run, at most. The scores are only reported: they select no checkpoint."""


def choose_device(device: str) -> torch.device:
    """Return the torch device for `auto`, `cpu` or `cuda`. `cuda` never falls back to the CPU."""
    if device == "cuda" and not torch.cuda.is_available():
        raise UnavailableError(
            f"The device is cuda, but torch {torch.__version__} finds no usable GPU. "
            "Install a CUDA build of torch and an NVIDIA driver, or set CAMN_DEVICE=cpu.",
            "cuda_unavailable",
        )
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")


def train(
    dataset: Dataset,
    name: str,
    recipe: Recipe,
    home: Path,
    device: str = "auto",
    reporter: Reporter = SILENT,
    checked: Survey | None = None,
) -> Path:
    """Train on the split `train` and return the finished checkpoint's path.

    The file name has a hash of the recipe, the classes and the features, so an identical call
    resumes, and a different one never overwrites it. Pass `checked` to skip the data set's check.
    """
    check_name(name)
    backbone = find_backbone(recipe.backbone, recipe.weights_sha256)
    chosen_device = choose_device(device)
    ModelStore(home).tidy()
    checked = checked or survey(dataset, reporter)
    training = checked.training
    validation = checked.validation
    checked.report(reporter)
    resolution, why = resolution_for(dataset, training, recipe.resolution_options)
    reporter.say(why)
    recipe = recipe.model_copy(update=resolution.model_dump(include={"size", "detail"}))
    recipe = recipe.scaled_to(len(training))
    preprocessing = backbone.preprocessing(resolution.whole_size)
    cache = FeatureCache(home, backbone, preprocessing, chosen_device, resolution)
    epochs = recipe.epochs + recipe.fine_tune
    reporter.say(
        f"Training on {len(training)} pictures, with {len(validation)} for validation: "
        f"{recipe.views} views of each, {epochs} epochs, on {cache.device}."
    )
    views = [
        cache.ensure_views(dataset, sample, range(recipe.tiled, recipe.tiled + recipe.views))
        for sample in reporter.track(training, "Caching features")
    ]
    held_out = [
        cache.ensure(dataset, sample, 0)
        for sample in reporter.track(validation, "Caching validation features")
    ]

    content = sha256_of(repr((dataset.classes, [paths[0].name for paths in views])).encode())
    run = fingerprint(content, cache.fingerprint, recipe)
    path = home / "checkpoints" / f"{name}-{run[:12]}.pt"
    if not path.exists():
        adopt_old_run(path, name, recipe, dataset, training, preprocessing)
    trainer = Trainer(recipe, dataset.classes, cache, views)
    provenance = {
        "dataset": dataset.root.resolve().name,
        "dataset_sha256": content,
        "pictures": len(training),
        "device": cache.device.type,
        "torch": str(torch.__version__),
    }
    history: list[dict[str, float]] = []
    all_views = [path for paths in views for path in paths]
    detail = DetailTrainer(
        recipe, trainer.class_weights, all_views, partial(trainer.logits, step=2)
    )

    def save() -> None:
        Checkpoint(
            recipe,
            preprocessing,
            dataset.classes,
            provenance,
            len(history),
            trainer.head.state_dict(),
            trainer.optimizer.state_dict(),
            checked.colors,
            history,
            trainer.tuned,
            resolution,
            detail.state if len(history) > epochs else None,
        ).save(path)

    if path.exists():
        saved = Checkpoint.load(path)
        trainer.resume(saved)
        history += saved.history
        detail.resume(saved)
        reporter.say(f"Resuming after epoch {len(history)} of {epochs + recipe.detail_epochs}.")
        if saved.colors != checked.colors:  # new colours need no new training
            save()
    for epoch in range(len(history) + 1, epochs + 1):
        metrics = {"epoch": epoch, "loss": trainer.run_epoch(epoch - 1, reporter)}
        line = f"Epoch {epoch}/{epochs}: loss {metrics['loss']:.3f}"
        if held_out and (epochs - epoch) % math.ceil(epochs / _VALIDATIONS) == 0:
            scores = trainer.score(reporter.track(held_out, "Validating"))
            metrics |= {"pixel_accuracy": scores.pixel_accuracy, "mean_iou": scores.mean_iou}
            line += f"; val {scores}"
        history.append(metrics)
        save()
        reporter.say(line)
    for epoch in range(len(history) - epochs, recipe.detail_epochs):
        loss = detail.run_epoch(epoch, reporter)
        history.append({"epoch": epochs + epoch + 1, "detail_loss": loss})
        save()
        reporter.say(f"Detail epoch {epoch + 1}/{recipe.detail_epochs}: loss {loss:.3f}")
    return path
