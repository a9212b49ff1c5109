"""Turn pictures and their strokes into a stored model, or into a preview of its labels."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from camn.errors import InputError
from camn.images.classes import ClassInfo
from camn.images.decoding import MAX_MEGAPIXELS
from camn.images.pictures import Picture, PictureSource, read_input
from camn.notices import Notice, Tally
from camn.segmentation.heads.protocol import Features
from camn.segmentation.heads.taught import EPISODES, TaughtHead
from camn.segmentation.record import Record
from camn.segmentation.results import Segmentation
from camn.segmentation.segmenter import Segmenter
from camn.store.manifest import Manifest
from camn.store.models import ModelStore, check_own_name
from camn.system.cancellation import stop_if_cancelled
from camn.system.home import resolve_home
from camn.teaching.classes import name_classes
from camn.teaching.coverage import choose, summary
from camn.teaching.lessons import Lesson, read_lesson, store_lesson
from camn.teaching.memory import Memory
from camn.teaching.strokes import count_by_patch, read_strokes

Pair = tuple[PictureSource | Picture, PictureSource]
"""A picture and its strokes."""

_Example = tuple[Features, PictureSource, list[tuple[int, int]]]
"""A picture's features, its strokes, and the sizes that those may have."""

_MAX_UNMERGED = 16


class Taught(NamedTuple):
    """A model that has just been stored. `pictures` counts those of earlier lessons too."""

    name: str
    manifest: Manifest
    pictures: int
    notices: list[Notice]


class Teacher:
    """Teaches models on the backbone of `base`, and stores them in `home`. Thread-safe."""

    BASE_MODEL = "siftflow"
    """The default `base`. Its head is not used."""

    def __init__(
        self,
        base: Segmenter | None = None,
        home: str | os.PathLike[str] | None = None,
        max_megapixels: float = MAX_MEGAPIXELS,
    ) -> None:
        self._store = ModelStore(resolve_home(home))
        self._base = base or Segmenter.load(self.BASE_MODEL, home=home)
        self._max_megapixels = max_megapixels

    def teach(
        self,
        pairs: Iterable[Pair],
        name: str,
        classes: Sequence[str],
        *,
        colors: Sequence[str] | None = None,
        append: bool = False,
        allow_unmarked_classes: bool = False,
    ) -> Taught:
        """Store a model as `name`. On any error, an older model of that name stays as it was."""
        check_own_name(name, self._store.home)
        infos = name_classes(classes, colors)
        known = {each.name for each in self.recall(name).classes} if append else set()
        required = [] if allow_unmarked_classes else [c for c in infos if c.name not in known]
        tally = Tally()
        lesson, notices = self._learn(self._examples(pairs, tally), infos)
        with self._store.lock():  # so that two appends both count
            if append:
                lesson = self.recall(name).plus(lesson)
            lesson.require_strokes(required)
            manifest = store_lesson(self._store, name, lesson, self._base.name)
        return Taught(name, manifest, lesson.pictures, tally.notices + notices)

    def recall(self, name: str) -> Lesson:
        """Return what a stored model was taught. Raise InputError for any other kind of model."""
        return read_lesson(self._store, name, self._base.manifest)

    def features(self, picture: PictureSource | Picture) -> Features:
        """Run the backbone, and return what a taught head uses of a picture."""
        picture = read_input(picture, self._max_megapixels)
        return TaughtHead.project(self._base.feature_maps(picture))

    def embed(self, picture: PictureSource | Picture) -> Record:
        """Return a picture's record for `preview` and `order`, which need no backbone pass."""
        picture = read_input(picture, self._max_megapixels)
        return Record.of(picture, self.features(picture), "", self._base.manifest.model_version)

    def preview(
        self,
        marked: Iterable[tuple[Record, PictureSource]],
        shown: Record,
        classes: Sequence[str],
        *,
        colors: Sequence[str] | None = None,
        full_size: bool = True,
    ) -> Segmentation:
        """Label `shown` as a model taught from these strokes would. Nothing is stored.

        Strokes may have the size of their record's preview, and without `full_size` so do the
        labels. A class with no stroke is never predicted.
        """
        examples = (
            (self._features_in(each), strokes, [(each.width, each.height), each.preview_size])
            for each, strokes in marked
        )
        lesson, _ = self._learn(examples, name_classes(classes, colors))
        lesson.require_strokes()
        head = TaughtHead(lesson.memory.features, lesson.memory.fit())
        scores = head.scores(self._features_in(shown), EPISODES)
        width, height = (shown.width, shown.height) if full_size else shown.preview_size
        record = replace(shown, width=width, height=height)
        return Segmentation(record, EPISODES, scores, lesson.classes)

    def order(self, candidates: Iterable[Record], taught: Iterable[Record] = ()) -> list[int]:
        """Return the indices of `candidates`, with the best to label next first."""
        summaries = [summary(self._features_in(each).patches) for each in candidates]
        known = [summary(self._features_in(each).patches) for each in taught]
        return choose(summaries, known, len(summaries))

    def _features_in(self, record: Record) -> Features:
        if record.model or record.model_version != self._base.manifest.model_version:
            raise InputError(
                "The id is not of a picture for teaching. Post the picture to /teach/pictures.",
                "not_for_teaching",
            )
        return record.features

    def _examples(self, pairs: Iterable[Pair], tally: Tally) -> Iterator[_Example]:
        for number, (source, strokes) in enumerate(pairs, 1):
            try:
                picture = read_input(source, self._max_megapixels)
            except InputError as error:
                raise type(error)(f"Picture {number}: {error}", error.code) from error
            tally.add(f"Picture {number}", picture.notices)
            yield self.features(picture), strokes, [(picture.width, picture.height)]

    def _learn(
        self, examples: Iterable[_Example], classes: tuple[ClassInfo, ...]
    ) -> tuple[Lesson, list[Notice]]:
        """Read one example at a time, so that any number of them fits in memory."""
        parts: list[Memory] = []
        unmarked = []
        for number, (features, source, sizes) in enumerate(examples, 1):
            stop_if_cancelled()
            what = f"The strokes file of picture {number}"
            strokes = read_strokes(source, sizes, what, self._max_megapixels)
            rows, cols, _ = features.patches.shape
            pixels = count_by_patch(strokes, rows, cols, len(classes), what)
            if pixels.any():
                parts.append(Memory.of(features.patches, pixels))
            else:
                unmarked.append(str(number))
            if len(parts) == _MAX_UNMERGED:
                parts = [Memory.merged(parts)]
        if not parts:
            raise InputError("No picture has strokes. Mark two classes or more.", "too_few_classes")
        message = f"These pictures have no strokes, and were left out: {', '.join(unmarked)}."
        notices = [Notice(code="picture_unmarked", message=message)] if unmarked else []
        return Lesson(classes, Memory.merged(parts), number - len(unmarked)), notices
