"""/segment and /attention against eager torch behind LitServe, as Markdown tables. Linux only."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer
from matplotlib.figure import Figure

from benchmarks.photos import TWELVE_MEGAPIXELS, agreement, camera_file, pixels_of
from benchmarks.server import processor
from benchmarks.speed import latency
from benchmarks.speed.contenders import MODEL, Contender, contenders
from benchmarks.speed.race import Race, race
from camn import Segmenter
from camn.datasets import Dataset
from camn.evaluation.metrics import ConfusionMatrix, Scores
from camn_service.http.server import exit_on_sigterm

_CLIENTS = 8
_ALONE = 10
_LARGE_ALONE = 2
_LARGE_TOGETHER = 8
"""Photos per round: small with one client, large with one client, large with all clients."""


def main(
    siftflow: Annotated[Path, typer.Argument(help="The data set's folder.")],
    device: Literal["cpu", "cuda"] = "cpu",
    rounds: Annotated[int, typer.Option(min=1, max=10, help="For 256 px photos.")] = 5,
    large_rounds: Annotated[int, typer.Option(min=1, max=10, help="For 12 megapixels.")] = 3,
    plot: Annotated[Path | None, typer.Option(help="Draw accuracy against speed here.")] = None,
) -> None:
    exit_on_sigterm()  # so that no frozen server is left behind
    data = Dataset(siftflow)
    val = [each.picture_path.read_bytes() for each in data.split("val")]
    paths = [each.picture_path for each in data.split("train")]
    spare = [path.read_bytes() for path in paths[::10]]
    large = [
        camera_file(path, TWELVE_MEGAPIXELS)
        for path in paths[1::20][: large_rounds * (_LARGE_ALONE + _LARGE_TOGETHER)]
    ]
    print(f"{processor()}; device {device}")
    with contenders(device) as everyone:
        race(everyone, spare[-2 * _CLIENTS :], _CLIENTS, 1)  # warm up every worker
        alone = race(everyone, spare[: rounds * _ALONE], 1, rounds)
        together = race(everyone, val, _CLIENTS, rounds)
        scores = {each: _score(data, together.maps[each]) for each in everyone}
        _report_small(alone, together, scores)
        if plot:
            _plot(together, scores, plot)

        own = next(each for each in everyone if each.model == MODEL)
        segmenter = Segmenter.load(MODEL, device=device, cpu_precision="auto")
        peers = [each for each in everyone if each.is_peer and each.model == MODEL]
        _race_large(own, peers, large, large_rounds, segmenter)
        _report_requests(own, segmenter, spare[-40:], large[:10])


def _score(data: Dataset, maps: Sequence[bytes]) -> Scores:
    confusion = ConfusionMatrix(data.classes)
    for sample, png in zip(data.split("val"), maps, strict=True):
        confusion.add(data.read(sample)[1], pixels_of(png))
    return confusion.scores()


def _report_small(alone: Race, together: Race, scores: dict[Contender, Scores]) -> None:
    rows = []
    for each, score in scores.items():
        rates = [
            cell
            for one in (alone, together)
            for cell in (one.rate(each), one.against(each, MODEL), one.against(each, each.model))
        ]
        rows.append([each, *rates, score.pixel_accuracy, score.mean_iou])
    ratios = "to the peer", "to its own model's peer"
    head = "256 px", "a second, 1 client", *ratios, f"{_CLIENTS} clients", *ratios
    _table([*head, "val pixel accuracy", "mean IoU"], rows)


def _race_large(
    own: Contender, peers: list[Contender], photos: list[bytes], rounds: int, segmenter: Segmenter
) -> None:
    everyone = [own, *peers]
    split = rounds * _LARGE_ALONE
    rows: list[list[object]] = [[each] for each in everyone]
    for clients, part in ((1, photos[:split]), (_CLIENTS, photos[split:])):
        result = race(everyone, part, clients, rounds)
        least_mb = min(each.memory_mb() for each in peers)
        for row, each in zip(rows, everyone, strict=True):
            row += [result.rate(each), result.against(each, MODEL)]
            row += [round(each.memory_mb()), each.memory_mb() / least_mb]
    columns = "to the peer", "peak MB", "to the peer"
    _table(["12 MP", "a second, 1 client", *columns, f"{_CLIENTS} clients", *columns], rows)
    served = list(zip(part, result.maps[own], result.maps[peers[0]], strict=True))
    exact = min(latency.equal_to_full_bilinear(segmenter, one, png) for one, png, _ in served[:8])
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
    figure = Figure((6.5, 3.4), layout="constrained")
    axes = figure.subplots()
    for model in dict.fromkeys(each.model for each in scores):
        own = [each for each in scores if each.model == model and not each.is_peer]
        shown = [together.best_peer(model), *own[::-1]]
        points = [(together.rate(each), scores[each].mean_iou) for each in shown]
        axes.plot(*zip(*points, strict=True), "o-", label=model)
        for number, (each, point) in enumerate(zip(shown, points, strict=True)):
            name = "peer" if each.is_peer else each.setting
            shift = (0, -14 if number % 2 else 7)
            axes.annotate(name, point, shift, textcoords="offset points", ha="center")
    axes.margins(0.08, 0.2)
    axes.set_xlim(left=0)
    axes.set(xlabel=f"256 px photos a second, {_CLIENTS} clients", ylabel="mean IoU on val, %")
    axes.set_title(processor(), fontsize="medium")
    axes.legend()
    figure.savefig(out, dpi=110)


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("\n|", " | ".join(head), "|\n|" + "---|" * len(head))
    for row in rows:
        cells = (f"{each:.2f}" if isinstance(each, float) else str(each) for each in row)
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    typer.run(main)
