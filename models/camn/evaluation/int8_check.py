"""Measure what an int8 backbone, and merging patches in it, cost a trained model."""

from collections.abc import Sequence
from typing import NamedTuple

from camn.datasets import Dataset, Sample
from camn.evaluation.metrics import ConfusionMatrix
from camn.progress import Reporter
from camn.segmentation.segmenter import Segmenter

MERGE_DISTANCE = 0.2
"""It was chosen on SIFT Flow's `val`, where 0.24 loses five times as much pixel accuracy."""

_MAX_COST = 0.3
"""The points of mean IoU that the two may lose together."""


class Shortcuts(NamedTuple):
    """The manifest's settings for a quicker backbone on a CPU."""

    int8: bool = False
    merge_distance: float = 0


def harmless_shortcuts(
    exact: Segmenter,
    quantised: Segmenter,
    dataset: Dataset,
    samples: Sequence[Sample],
    reporter: Reporter,
) -> Shortcuts:
    """Score one model in both precisions, and return the quickest way that loses little."""
    if quantised.precision != "int8":  # only a transformer is quantised
        return Shortcuts()
    ways = (exact, 0), (quantised, 0), (quantised, MERGE_DISTANCE)
    confusions = [ConfusionMatrix(dataset.classes) for _ in ways]
    side = exact.manifest.resolution.reading_side()
    for sample in reporter.track(samples, "Comparing int8 with float32"):
        picture, truth = dataset.seen_as(exact.manifest.rendering).read(sample, side)
        for (segmenter, distance), confusion in zip(ways, confusions, strict=True):
            segmenter.encoder.merge_distance = distance
            confusion.add(truth, segmenter.segment(picture, refine="none").labels)
    in_float32, in_int8, merged = (each.scores().mean_iou for each in confusions)
    chosen, way = Shortcuts(), "float32"
    if in_float32 - in_int8 < _MAX_COST:
        chosen, way = Shortcuts(True), "int8"
        if in_float32 - merged < _MAX_COST:
            chosen, way = Shortcuts(True, MERGE_DISTANCE), "int8, with merged patches"
    reporter.say(
        f"int8 changes mean IoU on val by {in_int8 - in_float32:+.2f}, or by "
        f"{merged - in_float32:+.2f} with merged patches. On a CPU the backbone runs in {way}."
    )
    return chosen
