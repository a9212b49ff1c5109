"""Accuracy against rate for each way of saving the backbone's arithmetic, as Markdown.

All use `siftflow`'s head as it is. A rate is in CPU time on one thread, from pixels to logits, over
that of all patches at 238 px in the same runtime: torch, or camn's int8 for the ways that it has.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import torch
import typer
from matplotlib.figure import Figure
from PIL import Image
from torch import Tensor

import camn
from benchmarks.designs.blocks import as_maps, features_of, states_of
from benchmarks.designs.coarse_to_fine import coarse_to_fine
from benchmarks.designs.shorter import distilled
from benchmarks.server import processor
from benchmarks.speed.peer import torch_network
from camn.backends.upsampling import upsample_labels
from camn.evaluation.metrics import ConfusionMatrix, Scores

_SIZE = 238
_COARSE, _FINE = 140, 336
_DISTILLING_STEP = 4
"""A shorter backbone learns from every so many training photos."""


class Way(NamedTuple):
    design: str
    setting: str
    runtime: str


Run = Callable[[Image.Image], np.ndarray]
_BASES = {
    "int8": Way("a smaller size", str(_SIZE), "int8"),
    "torch": Way("a shorter backbone", "12", "torch"),
}


def _int8_ways() -> dict[Way, Run]:
    segmenter = camn.Segmenter.load("siftflow", device="cpu", threads=1, cpu_precision="int8")

    def run(size: int, distance: float, photo: Image.Image) -> np.ndarray:
        segmenter.encoder.merge_distance = distance
        return segmenter.segment(photo, size=size, refine="none").logits

    ways: dict[Way, Run] = {}
    for size in (_FINE, _SIZE, 196, 168, _COARSE):
        ways[Way("a smaller size", str(size), "int8")] = partial(run, size, 0)
    for distance in (0.15, 0.2, 0.25, 0.3, 0.35):
        ways[Way("merged patches", str(distance), "int8")] = partial(run, _SIZE, distance)
    return ways


def _torch_ways(data: camn.Dataset) -> dict[Way, Run]:
    manifest, backbone, trained_head = torch_network("siftflow", camn.resolve_home())
    model = backbone.requires_grad_(False).get_submodule("model")

    def pixels_of(photo: Image.Image, size: int = _SIZE) -> Tensor:
        grid = manifest.plan(*photo.size, size).grid
        return torch.from_numpy(manifest.preprocessing(photo, grid))

    def head(features: Tensor, pixels: Tensor) -> Tensor:
        width = trained_head.shape.early_channels
        logits: Tensor = trained_head(features[:, width:], features[:, :width], pixels)[0]
        return logits

    def whole(pixels: Tensor) -> Tensor:
        return features_of(model, states_of(model, model.get_submodule("embeddings")(pixels)))

    def one_pass(extract: Callable[[Tensor], Tensor], photo: Image.Image) -> np.ndarray:
        pixels = pixels_of(photo)
        return head(as_maps(extract(pixels), pixels), pixels)[0].numpy()

    def two_passes(share: float, photo: Image.Image) -> np.ndarray:
        sizes = pixels_of(photo, _COARSE), pixels_of(photo, _FINE)
        return coarse_to_fine(model, head, *sizes, share)[0].numpy()

    photos = [pixels_of(data.read(e)[0].image) for e in data.split("train")[::_DISTILLING_STEP]]
    ways: dict[Way, Run] = {_BASES["torch"]: partial(one_pass, whole)}
    for student in distilled(model, (10, 8, 6), photos):
        ways[Way("a shorter backbone", str(student.kept + 1), "torch")] = partial(one_pass, student)
    for share in (0.5, 0.3, 0.1):
        ways[Way("coarse, then fine", f"{share:.0%}", "torch")] = partial(two_passes, share)
    return ways


def _plot(rates: dict[Way, float], scores: dict[Way, Scores], out: Path) -> None:
    figure = Figure((9, 3.6), layout="constrained")
    measures = {"pixel_accuracy": "pixel accuracy, %", "mean_iou": "mean IoU, %"}
    for axes, (measure, title) in zip(figure.subplots(1, 2), measures.items(), strict=True):
        for design in dict.fromkeys(each.design for each in rates):
            ways = [each for each in rates if each.design == design]
            points = [(rates[each], getattr(scores[each], measure)) for each in ways]
            axes.plot(*zip(*points, strict=True), "o-", label=design, markersize=4)
            for way, point in zip(ways, points, strict=True):
                axes.annotate(way.setting, point, (3, 3), textcoords="offset points", size=7)
        axes.set(xlabel=f"rate, over that of all patches at {_SIZE} px", ylabel=title)
    axes.legend(fontsize="small")
    figure.savefig(out, dpi=110)


def main(
    siftflow: Annotated[Path, typer.Argument(help="The data set's folder.")],
    plot: Annotated[Path | None, typer.Option(help="Draw the curves here.")] = None,
) -> None:
    torch.set_num_threads(1)
    data = camn.Dataset(siftflow)
    ways = _int8_ways() | _torch_ways(data)
    confusions = {way: ConfusionMatrix(data.classes) for way in ways}
    seconds: dict[Way, float] = defaultdict(float)
    for sample in data.split("val"):
        picture, truth = data.read(sample)
        for way, run in ways.items():
            start = time.process_time()
            with torch.no_grad():
                logits = run(picture.image)
            seconds[way] += time.process_time() - start
            confusions[way].add(truth, upsample_labels(logits, picture.width, picture.height))
    rates = {way: seconds[_BASES[way.runtime]] / seconds[way] for way in ways}
    scores = {way: each.scores() for way, each in confusions.items()}
    print(f"{processor()}\n\n| design | setting | rate | pixel accuracy | mean IoU |")
    print("|---" * 5 + "|")
    for way, each in scores.items():
        cells = (f"{figure:.2f}" for figure in (rates[way], each.pixel_accuracy, each.mean_iou))
        print("|", " | ".join([way.design, way.setting, *cells]), "|")
    if plot:
        _plot(rates, scores, plot)


if __name__ == "__main__":
    typer.run(main)
