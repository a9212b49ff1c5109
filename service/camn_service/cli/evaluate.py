"""camn evaluate."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Column, Table

from camn.datasets import Dataset
from camn.evaluation import scoring
from camn.evaluation.metrics import Scores
from camn_service.cli.console import ConsoleReporter
from camn_service.settings import load_settings

DatasetFolder = Annotated[
    Path,
    typer.Argument(help="images/ + labels/ + classes.txt, VOC's layout, or a CVAT mask export."),
]


def evaluate(
    dataset: DatasetFolder,
    split: Annotated[str, typer.Option(help="train, val, or another of the data's lists.")],
    model: Annotated[str | None, typer.Option(help="Default: CAMN_DEFAULT_MODEL.")] = None,
    episodes: Annotated[int | None, typer.Option(help="Stop after this many episodes.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Score a model on a split, through the code that serves it."""
    settings, data = load_settings(), Dataset(dataset)
    segmenter = settings.load_model(model)
    scores = scoring.evaluate(segmenter, data, split, episodes=episodes, reporter=ConsoleReporter())
    if as_json:
        typer.echo(scores.model_dump_json())
    else:
        print_scores(scores, segmenter.name, split)


def print_scores(scores: Scores, model: str, split: str) -> None:
    numbers = (Column(title, justify="right") for title in ("pixels", "accuracy", "IoU"))
    table = Table("class", *numbers, box=None)
    for each in scores.per_class:
        table.add_row(each.name, f"{each.pixels:,}", f"{each.accuracy:.1f}", f"{each.iou:.1f}")
    Console(markup=False, emoji=False).print(table)
    typer.echo(f"{model} on {split}: {scores}")
