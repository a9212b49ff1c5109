"""/segment against onnxruntime's int8, OpenVINO's and eager torch, as Markdown. Linux only."""

import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer
from matplotlib.figure import Figure

from benchmarks.photos import TWELVE_MEGAPIXELS, agreement, camera_file, pixels_of
from benchmarks.server import processor
from benchmarks.speed import latency, runtimes, starting
from benchmarks.speed.contenders import MODEL, RELEASE, Contender, contenders
from benchmarks.speed.race import Race, race
from camn import Segmenter
from camn.datasets import Dataset
from camn.evaluation.metrics import ConfusionMatrix, Scores
from camn_service.http.server import exit_on_sigterm

_CLIENTS = 8
_SMALL = 140
_FULL = 336
_CALIBRATION_STEP = 22
"""NNCF is calibrated on every so many training photos."""
_LARGE_ALONE = 2
_LARGE_TOGETHER = 8
"""Large photos per round: with one client, and with all clients."""


def main(
    siftflow: Annotated[Path, typer.Argument(help="The data set's folder.")],
    split: str = "test",
    device: Literal["cpu", "cuda"] = "cpu",
    rounds: Annotated[int, typer.Option(min=1, max=10, help="For 256 px photos.")] = 4,
    large_rounds: Annotated[int, typer.Option(min=1, max=10, help="For 12 megapixels.")] = 3,
    plot: Annotated[Path | None, typer.Option(help="Draw accuracy against speed here.")] = None,
    release: Annotated[
        str | None, typer.Option(help="The Python of an environment with an earlier camn.")
    ] = None,
) -> None:
    exit_on_sigterm()  # so that no frozen server is left behind
    data = Dataset(siftflow)
    photos = [each.picture_path.read_bytes() for each in data.split(split)]
    paths = [each.picture_path for each in data.split("train")]
    spare = [path.read_bytes() for path in paths[::10]]
    large = [
        camera_file(path, TWELVE_MEGAPIXELS)
        for path in paths[1::20][: large_rounds * (_LARGE_ALONE + _LARGE_TOGETHER)]
    ]
    print(f"{processor()}; device {device}")
    segmenter = Segmenter.load(MODEL, device=device, cpu_precision="auto")
    with ExitStack() as stack:
        files = {}
        if device == "cpu":
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            pixels = [segmenter.encoder.encode(e).maps.pixels for e in paths[::_CALIBRATION_STEP]]
            files = runtimes.prepare(MODEL, pixels, folder)
        servers = stack.enter_context(contenders(device, release, files))
        own = servers[0]
        race(servers, spare[:_CLIENTS], _CLIENTS, 1)  # warm up every worker
        peers = [each for each in servers if each.is_peer]
        peer = race(peers, spare[_CLIENTS : 3 * _CLIENTS], _CLIENTS, 1).best_peer()
        everyone = [each for each in servers if not each.is_peer]
        everyone += [replace(own, size=size) for size in (126, _SMALL, _FULL)]
        default = replace(own, setting="camn with edges, the default", refine=None)
        everyone += [default, peer, replace(peer, size=_FULL)]
        together = race(everyone, photos, _CLIENTS, rounds)
        scores = {each: _score(data, split, together.maps[each]) for each in everyone}
        _report_small(together, scores, own)
        for earlier in (each for each in servers if each.setting == RELEASE):
            print(f"The default over the release's: {together.against(default, earlier)}")
        if plot:
            _plot(together, scores, plot)

        _race_large(own, peer, large, large_rounds, segmenter)
        _report_requests(own, segmenter, spare[-10:], large[:10])
        share, gflops, sgemm = latency.backbone_rates(own, segmenter, spare[-20:-10])
        print(f"The backbone: {share:.0%} of a request, {gflops:.0f} GFLOP/s; sgemm {sgemm:.0f}.")
    if release:
        rows = starting.against(release, device, spare[0])
        _table(["start", "s", "the release, s", "ratio"], rows)


def _score(data: Dataset, split: str, maps: Sequence[bytes]) -> Scores:
    confusion = ConfusionMatrix(data.classes)
    for sample, png in zip(data.split(split), maps, strict=True):
        confusion.add(data.read(sample)[1], pixels_of(png))
    return confusion.scores()


def _report_small(together: Race, scores: dict[Contender, Scores], own: Contender) -> None:
    """Compare each with camn in int8, and with torch at `_FULL`."""
    (full,) = (each for each in scores if each.is_peer and each.size == _FULL)
    rows = [
        [
            each,
            each.size or "its own",
            together.rate(each),
            together.against(own, each),
            together.against(each, full),
            score.pixel_accuracy,
            score.mean_iou,
        ]
        for each, score in scores.items()
    ]
    ratios = "camn in int8 over it", f"it over torch at {_FULL}"
    _table(["256 px", "size", "a second", *ratios, "pixel accuracy", "mean IoU"], rows)


def _race_large(
    own: Contender, peer: Contender, photos: list[bytes], rounds: int, segmenter: Segmenter
) -> None:
    everyone = [peer, own, replace(own, size=_SMALL)]
    split = rounds * _LARGE_ALONE
    rows: list[list[object]] = [[each, each.size or "its own"] for each in everyone]
    for clients, part in ((1, photos[:split]), (_CLIENTS, photos[split:])):
        result = race(everyone, part, clients, rounds)
        for row, each in zip(rows, everyone, strict=True):
            row += [result.rate(each), result.against(each, peer), round(each.memory_mb())]
    columns = "to the peer", "peak MB"
    _table(["12 MP", "size", "a second, 1 client", *columns, f"{_CLIENTS} clients", *columns], rows)
    served = list(zip(part, result.maps[own], result.maps[peer], strict=True))
    exact = min(latency.equal_to_full_bilinear(segmenter, one, png) for one, png, _ in served[:4])
    alike = sum(agreement(png, other) for _, png, other in served) / len(served)
    print(f"Equal to full bilinear upsampling: at least {exact:.4%}. To the peer: {alike:.2%}.")


def _report_requests(
    own: Contender, segmenter: Segmenter, small: list[bytes], large: list[bytes]
) -> None:
    sizes = small_ms, large_ms = latency.latencies(own, [small, large])
    rows = ([name, ms, large_ms[name], large_ms[name] / ms] for name, ms in small_ms.items())
    _table(["request", "256 px, ms", "12 MP, ms", "ratio"], rows)
    print("/attention to /segment:", *(f"{ms['attention'] / ms['png']:.3f}" for ms in sizes))
    share = latency.share_outside_model(own, segmenter, small)
    print(f"HTTP, decoding and encoding at 256 px: {share:.1%} of a request.")


def _plot(together: Race, scores: dict[Contender, Scores], out: Path) -> None:
    figure = Figure((7.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for name in dict.fromkeys(map(str, scores)):
        shown = sorted((each for each in scores if str(each) == name), key=together.rate)
        points = [(together.rate(each), scores[each].mean_iou) for each in shown]
        axes.plot(*zip(*points, strict=True), "o-", label=name)
        for each, point in zip(shown, points, strict=True):
            axes.annotate(str(each.size or ""), point, (4, 4), textcoords="offset points")
    axes.margins(0.08, 0.2)
    axes.set_xlim(left=0)
    axes.set(xlabel=f"256 px photos a second, {_CLIENTS} clients", ylabel="mean IoU, %")
    axes.set_title(f"{MODEL}. {processor()}", fontsize="medium")
    figure.legend(loc="outside right center", fontsize="small")
    figure.savefig(out, dpi=110)


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("\n|", " | ".join(head), "|\n|" + "---|" * len(head))
    for row in rows:
        cells = (f"{each:.2f}" if isinstance(each, float) else str(each) for each in row)
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    typer.run(main)
