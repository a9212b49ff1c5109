"""camn inpaint and camn index."""

from pathlib import Path
from typing import Annotated

import typer

import camn
from camn_service.cli.console import ConsoleReporter
from camn_service.cli.options import with_flags
from camn_service.settings import start_command

index_app = typer.Typer(
    no_args_is_help=True, help="Make the shape indexes that holes are filled from."
)


@with_flags()
def inpaint(
    image: Annotated[Path, typer.Argument(help="A two-tone shape or a label map.")],
    out: Annotated[Path, typer.Option(help="The PNG to write.")],
    mask: Annotated[
        Path | None, typer.Option(help="A picture whose bright or opaque part is the hole.")
    ] = None,
    *,
    options: camn.InpaintOptions,
) -> None:
    """Fill a hole in a shape or a label map."""
    settings = start_command()
    if out.suffix.lower() != ".png" or out.is_dir():
        raise camn.InputError(f"--out is {out}. The answer is a PNG: name a .png file.")
    result = camn.inpaint(
        image,
        mask,
        **dict(options),
        home=settings.home,
        max_megapixels=settings.max_megapixels,
        max_hole_megapixels=settings.max_hole_megapixels,
        for_png=True,
    )
    result.save(out)
    what = "shape" if result.kind == "shape" else "label map"
    typer.echo(f"Filled {result.hole_pixels:,} pixels of the {what}, and wrote {out}")


@index_app.command()
@with_flags({"Options": ["kind", "ignore"]})
def build(
    folder: Annotated[
        Path, typer.Argument(help="A folder of masks or label maps, searched recursively.")
    ],
    name: Annotated[str, typer.Option(help="The index's name. It replaces an index of that name.")],
    *,
    options: camn.InpaintOptions,
) -> None:
    """Build a shape index in CAMN_HOME. A running server can use it at once."""
    settings = start_command()
    header = camn.build_index(
        folder,
        name,
        kind=options.kind,
        ignore=options.ignore,
        home=settings.home,
        max_megapixels=settings.max_megapixels,
        reporter=ConsoleReporter(),
    ).header
    typer.echo(
        f"Built {name} from {header.shapes:,} shapes in {header.images:,} pictures. "
        f"Use /inpaint?index={name}"
    )
