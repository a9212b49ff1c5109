"""camn segment."""

from pathlib import Path
from typing import Annotated

import typer

import camn
from camn_service.cli.console import ConsoleReporter
from camn_service.cli.options import AsJson, ModelFlag, with_flags
from camn_service.settings import start_command

_FORMATS = "; ".join(f"{name}: {each.description}" for name, each in camn.BATCH_FORMATS.items())


@with_flags({"Options": ["episodes", "refine", "overwrite", "as_json", "size"]})
def segment(
    paths: Annotated[
        list[Path], typer.Argument(help="Pictures, or folders to search recursively.")
    ],
    out: Annotated[Path, typer.Option(help="The folder to write in.")],
    model: ModelFlag = None,
    format: Annotated[
        camn.BatchFormatName, typer.Option(metavar="NAME", help=f"{_FORMATS}.")
    ] = "png",
    *,
    options: camn.BatchOptions,
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite", help="Replace finished outputs, and files that camn did not write."
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Label pictures without a server.

    A rerun skips finished pictures. The exit status is 1 if any picture failed.
    """
    settings = start_command()
    if out.is_file():
        raise camn.InputError(f"--out is {out}, which is a file. Name a folder.")
    segmenter = settings.load_model(model)
    limit = settings.max_megapixels
    job = camn.LabellingJob(
        segmenter, out, format, **dict(options), overwrite=overwrite, max_megapixels=limit
    )
    reporter = ConsoleReporter()
    summary = job.run(paths, settings.workers_on(segmenter.device), reporter)
    counts = summary.counts
    for path, cause in summary.failures.items():
        typer.echo(f"Skipped {path}: {cause}", err=True)
    if as_json:
        failures = [{"path": str(path), "error": cause} for path, cause in summary.failures.items()]
        totals = {"labelled": counts["labelled"], "finished": counts["finished"]}
        left = {"kept": counts["foreign"], "skipped": summary.skipped, "failed": failures}
        reporter.print_json(totals | left)
    else:
        kept = f", {counts['foreign']:,} of yours kept (see --overwrite)" * bool(counts["foreign"])
        skipped = f", {summary.skipped:,} skipped" * bool(summary.skipped)
        typer.echo(
            f"{counts['labelled']:,} labelled, {counts['finished']:,} finished before, "
            f"{len(summary.failures):,} failed{skipped}{kept}. The output is in {job.output}"
        )
    raise typer.Exit(int(bool(summary.failures)))
