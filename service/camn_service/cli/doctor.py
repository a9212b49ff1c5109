"""camn doctor."""

import json
from pathlib import Path
from typing import Annotated

import typer

from camn.images.pictures import read_picture
from camn_service.settings import load_settings


def doctor(
    picture: Annotated[
        Path | None, typer.Option(help="To test the models with. Default: a generated one.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Try the provider, the cache, each model and each index. The status is 1 if any fails."""
    from camn_service.cli.diagnosis import Diagnosis, generated_landscape  # slow to import

    settings, findings = load_settings(), []
    settings.apply_pixel_limit()
    diagnosis = Diagnosis(
        settings, read_picture(picture).image if picture else generated_landscape()
    )
    for finding in diagnosis.findings():
        findings.append(finding)
        typer.echo(f"{finding.status:8} {finding.subject}: {finding.detail}", err=as_json)
    failed = any(finding.status == "failed" for finding in findings)
    if as_json:
        summary = {"ok": not failed, "provider": diagnosis.provider, "cache": diagnosis.cache}
        typer.echo(json.dumps(summary | {"findings": [each.model_dump() for each in findings]}))
    raise typer.Exit(int(failed))
