"""Score a model on a data set, through the code that serves it."""

from camn.datasets import Dataset
from camn.errors import InputError
from camn.evaluation.metrics import ConfusionMatrix, Scores
from camn.notices import Tally
from camn.progress import SILENT, Reporter
from camn.segmentation.familiarity import UNFAMILIAR
from camn.segmentation.options import Refine
from camn.segmentation.segmenter import Segmenter


def evaluate(
    segmenter: Segmenter,
    dataset: Dataset,
    split: str,
    *,
    episodes: int | None = None,
    refine: Refine = "none",
    size: int | None = None,
    reporter: Reporter = SILENT,
) -> Scores:
    """Segment each picture of a split, and score it against its ground truth at full size."""
    reporter.notify(dataset.notices(reporter))
    names = [each.name for each in segmenter.manifest.classes]
    if names != dataset.classes:
        raise InputError(
            f"The data set's classes ({', '.join(dataset.classes)}) are not those of the model "
            f"{segmenter.name!r} ({', '.join(names)}). Expected the same names in the same order.",
            "class_mismatch",
        )
    confusion = ConfusionMatrix(names)
    tally = Tally()
    for sample in reporter.track(dataset.split(split), f"Scoring {split}"):
        picture, truth = dataset.read(sample, segmenter.manifest.resolution.reading_side(size))
        result = segmenter.segment(picture, episodes=episodes, refine=refine, size=size)
        unfamiliar = [UNFAMILIAR] * (UNFAMILIAR in result.notices)
        tally.add(sample.picture_path, [*picture.notices, *unfamiliar])
        confusion.add_maps(truth, result.labels)
        confusion.add_confidence(truth, result.labels, result.confidence)
    reporter.notify(tally.notices)
    return confusion.scores()
