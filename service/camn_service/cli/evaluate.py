"""camn evaluate."""

from typing import Annotated

import typer
from rich.console import Console
from rich.table import Column, Table

import camn
from camn_service.cli.console import ConsoleReporter
from camn_service.cli.options import (
    AsJson,
    DatasetFolder,
    ModelFlag,
    with_dataset_flags,
    with_flags,
)
from camn_service.settings import start_command


@with_dataset_flags
@with_flags({"Options": ["episodes", "as_json", "refine", "size"]})
def evaluate(
    dataset: DatasetFolder,
    split: Annotated[
        str, typer.Option(help="train, val, test, or another split that the data set lists.")
    ],
    model: ModelFlag = None,
    *,
    options: camn.SegmentOptions,
    as_json: AsJson = False,
    reading: camn.DatasetOptions,
) -> None:
    """Score a model on a data set's split, with the same inference code as the server."""
    settings = start_command()
    data = camn.Dataset(dataset, settings.max_megapixels, **dict(reading))
    segmenter = settings.load_model(model)
    reporter = ConsoleReporter()
    scores = camn.evaluate(segmenter, data, split, **dict(options), reporter=reporter)
    if as_json:
        reporter.print_json(scores.model_dump())
    else:
        print_scores(scores, segmenter.name, split)


def print_scores(scores: camn.Scores, model: str, split: str) -> None:
    """Print a table of per-class scores, and a line with the means."""
    titles = ("pixels", "accuracy", "IoU", "boundary IoU")
    table = Table("class", *(Column(title, justify="right") for title in titles), box=None)
    for each in scores.per_class:
        shares = (each.accuracy, each.iou, each.boundary_iou)
        cells = ("" if share is None else f"{share:.1f}" for share in shares)
        table.add_row(each.name, f"{each.pixels:,}", *cells)
    Console(markup=False, emoji=False).print(table)
    typer.echo(f"{model} on {split}: {scores}")
