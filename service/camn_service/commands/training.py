"""camn train and camn export. They import torch only when they run."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from camn import InputError, UnavailableError
from camn.datasets import Dataset
from camn.manifest import Manifest
from camn.recipe import Recipe
from camn.runtime.store import check_own_name
from camn_service.commands.console import ConsoleReporter
from camn_service.commands.evaluate import DatasetFolder
from camn_service.settings import load_settings

Name = Annotated[str, typer.Option(help="The model's name. It replaces a model of that name.")]

_DEFAULT = Recipe()
_COMPARED_PICTURES = 4


def train(
    dataset: DatasetFolder,
    name: Name,
    backbone: Annotated[str, typer.Option(help="The frozen backbone.")] = _DEFAULT.backbone,
    episodes: Annotated[int, typer.Option(help="T. 0 has no attention.")] = _DEFAULT.episodes,
    epochs: Annotated[int, typer.Option(help="Passes over the train split.")] = _DEFAULT.epochs,
    size: Annotated[int, typer.Option(help="A square input's side, in px.")] = _DEFAULT.size,
    views: Annotated[int, typer.Option(help="Cached views a picture.")] = _DEFAULT.views,
    seed: Annotated[int, typer.Option(help="Of the weights and the order.")] = _DEFAULT.seed,
) -> None:
    """Train a model, export it and install it. After a kill, the same command resumes."""
    check_own_name(name)
    settings, data, reporter = load_settings(), Dataset(dataset), ConsoleReporter()
    try:
        recipe = Recipe(
            backbone=backbone, episodes=episodes, epochs=epochs, size=size, views=views, seed=seed
        )
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"--{fault['loc'][0]} is {fault['input']}. {fault['msg']}.") from error
    _require_extras()
    if settings.threads < (os.cpu_count() or 1):  # torch reads it at import, and knows no quota
        os.environ.setdefault("OMP_NUM_THREADS", str(settings.threads))
    from camn.training import export as exporting
    from camn.training import run

    checkpoint = run.train(data, name, recipe, settings.home, settings.device, reporter)
    reporter.say(f"Checkpoint: {checkpoint}")
    pictures = [sample.picture_path for sample in data.split("train")[:_COMPARED_PICTURES]]
    _announce(name, exporting.export(checkpoint, name, settings.home, pictures, reporter))


def export(
    checkpoint: Annotated[Path, typer.Argument(help="A .pt file from `camn train`.")], name: Name
) -> None:
    """Export a checkpoint to ONNX, compare it with torch, and install it if they agree."""
    settings = load_settings()
    _require_extras()
    from camn.training import export as exporting

    _announce(name, exporting.export(checkpoint, name, settings.home, reporter=ConsoleReporter()))


def _require_extras() -> None:
    """Fail now, not at the export that follows an hour of training."""
    needed = ("torch", "transformers", "safetensors", "onnx", "onnxscript", "onnxruntime")
    if missing := [package for package in needed if find_spec(package) is None]:
        raise UnavailableError(
            f"Training and export need {', '.join(missing)}. Install camn with its `train` "
            "extra: pip install '.[cpu,train]' in its checkout.",
            "missing_extra",
        )


def _announce(name: str, manifest: Manifest) -> None:
    typer.echo(f"Installed {name}, version {manifest.model_version}. Use /segment?model={name}")
