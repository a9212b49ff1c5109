"""camn train and camn export. They import torch only when they run."""

import json
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from camn import InputError, UnavailableError
from camn.datasets import Dataset
from camn.store.manifest import Manifest
from camn.store.models import check_own_name
from camn.training.recipe import ClassifyFrom, Recipe, Score, Weighting
from camn_service.cli.console import ConsoleReporter
from camn_service.cli.evaluate import DatasetFolder, print_scores
from camn_service.settings import load_settings

Name = Annotated[str, typer.Option(help="The model's name. It replaces a model of that name.")]

_DEFAULT = Recipe()


def _schedule(text: str) -> Any:
    return typer.Option(help=text, show_default="by the data's size", rich_help_panel="Schedule")


def _network(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Network")


def train(
    dataset: DatasetFolder,
    name: Name,
    backbone: Annotated[
        str, _network("Or resnet-50, resnet18.a1_in1k, resnet50.a1_in1k, vgg16-fcn32s, 16s or 8s.")
    ] = _DEFAULT.backbone,
    weights: Annotated[Path | None, _network("For VGG16: a .pth or .safetensors file.")] = None,
    size: Annotated[int, _network("A square input's side, in px.")] = _DEFAULT.size,
    episodes: Annotated[int, _network("T. 0 has no attention.")] = _DEFAULT.episodes,
    width: Annotated[int, _network("Of a patch and of the memory.")] = _DEFAULT.width,
    score: Annotated[Score, _network("How two patches are compared.")] = _DEFAULT.score,
    weighting: Annotated[Weighting, _network("Scores to weights.")] = _DEFAULT.weighting,
    classify_from: Annotated[ClassifyFrom, _network("Which episodes.")] = _DEFAULT.classify_from,
    epochs: Annotated[int | None, _schedule("Passes over the train split.")] = None,
    views: Annotated[int | None, _schedule("Cached views a picture.")] = None,
    fine_tune: Annotated[
        int, typer.Option(help="More epochs, that train the backbone.", rich_help_panel="Schedule")
    ] = _DEFAULT.fine_tune,
    seed: Annotated[int, typer.Option(help="Of the weights and the order.")] = _DEFAULT.seed,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Check the data, train a model, install it and report. After a kill, the same line resumes."""
    given = {key: value for key, value in locals().items() if key in Recipe.model_fields}
    settings, data = load_settings(), Dataset(dataset)
    check_own_name(name, settings.home)
    settings.apply_pixel_limit()
    try:
        recipe = Recipe(**{key: value for key, value in given.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        option = str(fault["loc"][0]).replace("_", "-")
        raise InputError(f"--{option} is {fault['input']}. {fault['msg']}.") from error
    _require_extras()
    if settings.threads < (os.cpu_count() or 1):  # torch reads it at import, and knows no quota
        os.environ.setdefault("OMP_NUM_THREADS", str(settings.threads))
    from camn.training.pipeline import train_and_install, with_weights

    recipe = with_weights(recipe, weights, settings.home)
    trained = train_and_install(
        data, name, recipe, settings.home, settings.device, settings.threads, ConsoleReporter()
    )
    if as_json:
        model = {"model": name, "model_version": trained.manifest.model_version}
        paths = {"checkpoint": str(trained.checkpoint), "report": str(trained.report)}
        scores = {"split": trained.split} | trained.scores.model_dump()
        typer.echo(json.dumps(model | paths | scores))
        return
    print_scores(trained.scores, name, trained.split)
    if trained.split == "train":
        typer.echo("The model has seen these pictures, so the scores flatter it. Add a val split.")
    typer.echo(f"Report: {trained.report}")
    _announce(name, trained.manifest)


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
    needed = ("torch", "transformers", "safetensors", "onnx", "onnxscript", "jinja2", "onnxruntime")
    if missing := [package for package in needed if find_spec(package) is None]:
        raise UnavailableError(
            f"Training and export need {', '.join(missing)}. Install camn with its `train` "
            "extra: pip install '.[cpu,train]' in its checkout.",
            "missing_extra",
        )


def _announce(name: str, manifest: Manifest) -> None:
    typer.echo(f"Installed {name}, version {manifest.model_version}. Use /segment?model={name}")
