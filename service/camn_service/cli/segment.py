"""camn segment."""

import json
from pathlib import Path
from typing import Annotated

import typer

from camn import InputError
from camn.batch.job import COLLECTED, Batch, Format
from camn.segmentation.segmenter import Refine
from camn_service.cli.console import ConsoleReporter
from camn_service.settings import load_settings


def segment(
    paths: Annotated[list[Path], typer.Argument(help="Pictures, and folders at any depth.")],
    out: Annotated[Path, typer.Option(help="The folder to write in.")],
    model: Annotated[str | None, typer.Option(help="Default: CAMN_DEFAULT_MODEL.")] = None,
    format: Annotated[Format, typer.Option(help="coco and cvat are one file for all.")] = "png",
    episodes: Annotated[int | None, typer.Option(help="Stop after this many episodes.")] = None,
    refine: Annotated[Refine, typer.Option(help="crf snaps labels to the edges.")] = "none",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace finished files, and your own too.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Label pictures with no server. A rerun does what is left. The status is 1 if any failed."""
    settings = load_settings()
    settings.apply_pixel_limit()
    if out.is_file():
        raise InputError(f"--out is {out}, which is a file. Name a folder.")
    segmenter = settings.load_model(model)
    batch = Batch(segmenter, out, format, episodes, refine, overwrite, settings.max_megapixels)
    summary = batch.run(paths, settings.workers_on(segmenter.device), ConsoleReporter())
    counts, written = summary.counts, out / COLLECTED.get(format, "")
    for path, cause in summary.failures.items():
        typer.echo(f"Skipped {path}: {cause}", err=True)
    if as_json:
        failures = [{"path": str(path), "error": cause} for path, cause in summary.failures.items()]
        totals = {"labelled": counts["labelled"], "finished": counts["finished"]}
        typer.echo(json.dumps(totals | {"kept": counts["foreign"], "failed": failures}))
    else:
        kept = f", {counts['foreign']:,} of yours kept (see --overwrite)" * bool(counts["foreign"])
        typer.echo(
            f"{counts['labelled']:,} labelled, {counts['finished']:,} finished before, "
            f"{len(summary.failures):,} failed{kept}. The output is in {written}"
        )
    raise typer.Exit(int(bool(summary.failures)))
