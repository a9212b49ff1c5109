"""camn inpaint and camn index. They load the compiled code only when they run."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import camn
from camn.formats.png import encode_png
from camn.images.regions import Kind
from camn.inpainting.options import Method
from camn.system.files import write_atomically
from camn_service.cli.console import ConsoleReporter
from camn_service.settings import load_settings

index_app = typer.Typer(
    no_args_is_help=True, help="Make the shape indexes that holes are filled from."
)

KindOption = Annotated[Kind, typer.Option(help="auto judges by the pixels.")]
Ignore = Annotated[
    str | None,
    typer.Option(help="An unlabelled id, #rrggbb or none. Default: 255 in a label map."),
]


def _tuning(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="The CRF (default: the method's own)")


def inpaint(
    image: Annotated[Path, typer.Argument(help="A two-tone shape or a label map.")],
    out: Annotated[Path, typer.Option(help="The PNG to write.")],
    mask: Annotated[
        Path | None, typer.Option(help="Its bright or its opaque part is the hole.")
    ] = None,
    box: Annotated[str | None, typer.Option(metavar="X,Y,W,H", help="The hole, in px.")] = None,
    invert: Annotated[bool, typer.Option("--invert", help="Fill the other part.")] = False,
    index: Annotated[str, typer.Option(help="From `camn index build`.")] = "default",
    method: Annotated[Method, typer.Option(help="paper has no unary term.")] = "context",
    kind: KindOption = "auto",
    ignore: Ignore = None,
    sigma_w: Annotated[float | None, _tuning("The Gaussian window, in px.")] = None,
    sigma_f: Annotated[float | None, _tuning("The kernel's width in the embedding.")] = None,
    weight: Annotated[float | None, _tuning("Of the pairwise term.")] = None,
    landmarks: Annotated[int | None, _tuning("For the embedding.")] = None,
    dimensions: Annotated[str | None, _tuning("Of the embedding: a number or auto.")] = None,
    iterations: Annotated[int | None, _tuning("Of mean field.")] = None,
    seed: Annotated[int | None, _tuning("Chooses the landmarks.")] = None,
) -> None:
    """Fill a hole in a shape or a label map."""
    settings = load_settings()
    settings.apply_pixel_limit()
    if out.suffix.lower() != ".png" or out.is_dir():
        raise camn.InputError(f"--out is {out}. The answer is a PNG: name a .png file.")
    result = camn.inpaint(
        image,
        mask,
        box=box,
        invert=invert,
        index=index,
        method=method,
        sigma_w=sigma_w,
        sigma_f=sigma_f,
        weight=weight,
        landmarks=landmarks,
        dimensions=_dimensions(dimensions),
        iterations=iterations,
        seed=seed,
        kind=kind,
        ignore=ignore,
        home=settings.home,
        max_megapixels=settings.max_megapixels,
        max_hole_megapixels=settings.max_hole_megapixels,
    )
    write_atomically(out, encode_png(result.image()))
    what = "shape" if result.kind == "shape" else "label map"
    typer.echo(f"Filled {result.hole_pixels:,} pixels of the {what}, and wrote {out}")


@index_app.command()
def build(
    folder: Annotated[Path, typer.Argument(help="Masks or label maps, at any depth.")],
    name: Annotated[str, typer.Option(help="It replaces an index of that name.")],
    kind: KindOption = "auto",
    ignore: Ignore = None,
) -> None:
    """Make an index in CAMN_HOME. A running server offers it at once."""
    settings = load_settings()
    settings.apply_pixel_limit()
    header = camn.build_index(
        folder,
        name,
        kind=kind,
        ignore=ignore,
        home=settings.home,
        max_megapixels=settings.max_megapixels,
        reporter=ConsoleReporter(),
    ).header
    typer.echo(
        f"Built {name} from {header.shapes:,} shapes in {header.images:,} pictures. "
        f"Use /inpaint?index={name}"
    )


def _dimensions(text: str | None) -> int | Literal["auto"] | None:
    if text is None:
        return None
    if text == "auto":
        return "auto"
    if not text.isdecimal():
        raise camn.InputError(f"--dimensions is {text!r}. Expected a number or auto.")
    return int(text)
