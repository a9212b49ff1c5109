"""`camn.teach`."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from camn.datasets import Dataset
from camn.datasets.survey import survey
from camn.errors import InputError
from camn.images.decoding import MAX_MEGAPIXELS
from camn.notices import Notice
from camn.progress import SILENT, Reporter
from camn.segmentation.segmenter import Segmenter
from camn.store.models import check_own_name
from camn.system.home import resolve_home
from camn.teaching.teacher import Pair, Taught, Teacher


def teach(
    source: str | os.PathLike[str] | Dataset | Iterable[Pair],
    name: str,
    classes: Sequence[str] | None = None,
    *,
    append: bool = False,
    home: str | os.PathLike[str] | None = None,
    base: Segmenter | None = None,
    max_megapixels: float = MAX_MEGAPIXELS,
    reporter: Reporter = SILENT,
) -> Taught:
    """Teach a model from a data set's `train` split, or from (picture, strokes) pairs.

    Strokes are a label map of their picture's size: a path, a file's bytes, a Pillow image or a
    (height, width) integer array. A value is a position in `classes`, and 255 is unmarked.
    `append` adds to what `name` was taught, and matches classes by name. `base` is a loaded model
    whose backbone to use.
    """
    check_own_name(name, resolve_home(home))
    if isinstance(source, str | os.PathLike):
        source = Dataset(source, max_megapixels, hold_out=False)
    if isinstance(source, Dataset) == (classes is not None) or isinstance(classes, str):
        raise InputError(
            "Expected a data set, which lists its own classes, or pairs with a list of classes.",
            "invalid_classes",
        )
    if not isinstance(source, Dataset):
        return Teacher(base, home, max_megapixels).teach(source, name, classes or (), append=append)
    checked = survey(source, reporter)
    # When appending, a class that is absent here may have been taught before.
    notices = [each for each in checked.notices if not (append and each.code == "class_absent")]
    if source.splits == ["train"]:
        message = (
            "The data set lists no val or test split, so every picture was taught. Scores on "
            "these pictures will flatter the model."
        )
        notices.append(Notice(code="nothing_held_out", message=message))
    replace(checked, notices=notices).report(reporter)
    taught = Teacher(base, home, max_megapixels).teach(
        map(source.read, reporter.track(checked.training, "Teaching")),
        name,
        source.classes,
        colors=checked.colors,
        append=append,
        allow_unmarked_classes=True,  # so that the ids stay the data set's
    )
    return taught._replace(notices=notices)
