"""One training run: cache the features, resume or start, and leave a checkpoint."""

import hashlib
from pathlib import Path

import torch

from camn.datasets import Dataset
from camn.errors import UnavailableError
from camn.files import check_name
from camn.network.backbones import find_backbone
from camn.progress import SILENT, Reporter
from camn.recipe import Recipe
from camn.training.checkpoint import Checkpoint
from camn.training.features import FeatureCache
from camn.training.trainer import Trainer

_VALIDATIONS = 4
"""How many times a run scores the val split. The scores are shown, and choose nothing."""


def choose_device(device: str) -> torch.device:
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
) -> Path:
    """Train on the split `train` and return the finished checkpoint's path.

    The path follows from the name, the recipe and the data's content. So the same call resumes,
    and a different one never overwrites its work.
    """
    check_name(name)
    backbone = find_backbone(recipe.backbone)
    preprocessing = backbone.preprocessing(recipe.size)
    cache = FeatureCache(home, backbone, preprocessing, choose_device(device))
    training = dataset.split("train")
    validation = dataset.split("val") if "val" in dataset.splits else []
    reporter.say(f"Training on {len(training)} pictures, on {cache.device}.")
    views = [
        [cache.ensure(dataset, sample, view) for view in range(recipe.views)]
        for sample in reporter.track(training, "Caching features")
    ]
    held_out = [
        cache.ensure(dataset, sample, 0)
        for sample in reporter.track(validation, "Caching validation features")
    ]

    content = hashlib.sha256(repr((dataset.classes, [v[0].name for v in views])).encode())
    run = hashlib.sha256(content.digest() + recipe.model_dump_json().encode()).hexdigest()[:12]
    path = home / "checkpoints" / f"{name}-{run}.pt"
    trainer = Trainer(recipe, dataset.classes, cache, views)
    first = 0
    if path.exists():
        saved = Checkpoint.load(path)
        trainer.head.load_state_dict(saved.weights)
        trainer.optimizer.load_state_dict(saved.optimizer)
        first = saved.epochs_done
        reporter.say(f"Resuming after epoch {first} of {recipe.epochs}.")

    for epoch in range(first, recipe.epochs):
        line = f"Epoch {epoch + 1}/{recipe.epochs}: loss {trainer.run_epoch(epoch, reporter):.3f}"
        provenance = {
            "dataset": dataset.root.resolve().name,
            "dataset_sha256": content.hexdigest(),
            "pictures": len(training),
            "device": cache.device.type,
            "torch": str(torch.__version__),
        }
        Checkpoint(
            recipe,
            preprocessing,
            dataset.classes,
            provenance,
            epoch + 1,
            trainer.head.state_dict(),
            trainer.optimizer.state_dict(),
        ).save(path)
        if held_out and (recipe.epochs - 1 - epoch) % max(1, recipe.epochs // _VALIDATIONS) == 0:
            line += f"; val {trainer.score(reporter.track(held_out, 'Validating'))}"
        reporter.say(line)
    return path
