"""Turn pictures and their strokes into a stored model, or into a preview of its labels."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np

from camn.datasets import Dataset
from camn.datasets.survey import survey
from camn.errors import InputError
from camn.images.classes import ClassInfo
from camn.images.decoding import MAX_MEGAPIXELS
from camn.images.pictures import Picture, PictureSource, read_input
from camn.notices import Notice
from camn.progress import SILENT, Reporter
from camn.segmentation.heads.protocol import Features
from camn.segmentation.heads.taught import EPISODES, KIND, MEMORY_FILE, TaughtHead
from camn.segmentation.record import Record
from camn.segmentation.results import Segmentation
from camn.segmentation.segmenter import Segmenter
from camn.store.manifest import FORMAT_VERSION, Manifest
from camn.store.models import ModelStore, check_own_name
from camn.system.cancellation import stop_if_cancelled
from camn.system.fingerprints import sha256_of
from camn.system.home import resolve_home
from camn.teaching.classes import with_classes
from camn.teaching.coverage import choose, summary
from camn.teaching.memory import MAX_PATCHES, Memory
from camn.teaching.strokes import count_by_patch, read_strokes

Pair = tuple[PictureSource | Picture, PictureSource]
"""A picture and its strokes."""


class Taught(NamedTuple):
    """A model that has just been stored."""

    name: str
    manifest: Manifest
    notices: list[Notice]

    @property
    def pictures(self) -> int:
        """The number of pictures that it has been taught from, with earlier ones."""
        return int(self.manifest.provenance["pictures"])


class Teacher:
    """Teaches models on the backbone of `base`, and stores them in `home`. Thread-safe."""

    BASE_MODEL = "siftflow"
    """The built-in model whose backbone and input size are used."""

    def __init__(
        self,
        base: Segmenter | None = None,
        home: str | os.PathLike[str] | None = None,
        max_megapixels: float = MAX_MEGAPIXELS,
    ) -> None:
        self._store = ModelStore(resolve_home(home))
        self._base = base or Segmenter.load(self.BASE_MODEL, home=home)
        self._max_megapixels = max_megapixels

    def features(self, picture: PictureSource | Picture) -> Features:
        """Run the backbone, and return what a taught head uses of a picture."""
        return TaughtHead.project(
            self._base.feature_maps(read_input(picture, self._max_megapixels))
        )

    def embed(self, picture: PictureSource | Picture) -> Record:
        """Return a picture's record for `preview`, which then needs no backbone pass."""
        picture = read_input(picture, self._max_megapixels)
        return Record.of(picture, self.features(picture), "", self._base.manifest.model_version)

    def preview(
        self,
        marked: Iterable[tuple[Record, PictureSource]],
        shown: Record,
        classes: Sequence[str],
        *,
        colors: Sequence[str] | None = None,
        episodes: int = EPISODES,
        full_size: bool = True,
    ) -> Segmentation:
        """Label `shown` as a model taught from these strokes would. Nothing is stored.

        Strokes may have the size of their record's preview, and without `full_size` so do the
        labels. A class with no stroke is never predicted.
        """
        infos = with_classes((), classes, colors)
        memories = []
        for number, (record, strokes) in enumerate(marked, 1):
            stop_if_cancelled()
            sizes = (record.width, record.height), record.preview_size
            memories.append(
                self._memorise(self.features_in(record), strokes, sizes, classes, number)
            )
        memory = _join(memories)
        _require_two_classes(memory, infos)
        scores = TaughtHead(memory.features, memory.fit()).scores(self.features_in(shown), episodes)
        width, height = (shown.width, shown.height) if full_size else shown.preview_size
        return Segmentation(replace(shown, width=width, height=height), episodes, scores, infos)

    def order(self, candidates: Iterable[Record], taught: Iterable[Record] = ()) -> list[int]:
        """Return the indices of `candidates`, with the best to label next first."""
        summaries = [summary(self.features_in(each).patches) for each in candidates]
        known = [summary(self.features_in(each).patches) for each in taught]
        return choose(summaries, known, len(summaries))

    def features_in(self, record: Record) -> Features:
        """Return the features of a record from `embed`, and refuse any other record."""
        if record.model or record.model_version != self._base.manifest.model_version:
            raise InputError(
                "The id is not of a picture for teaching. Post the picture to /teach/pictures.",
                "not_for_teaching",
            )
        return record.features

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
        known = self.recall(name)[0].classes if append else ()
        with_classes(known, classes, colors)  # refuse bad classes before the backbone runs
        memory, pictures, notices = self._memorise_all(pairs, classes)
        with self._store.lock():  # so that two appends both count
            earlier, old = self.recall(name) if append else (None, None)
            infos = with_classes(earlier.classes if earlier else (), classes, colors)
            ids = {each.name: each.id for each in infos}
            memory = memory.renumbered([ids[each] for each in classes], len(infos))
            if earlier and old:
                old = old.renumbered([each.id for each in earlier.classes], len(infos))
                memory = Memory.joined([old, memory])
                pictures += earlier.provenance.get("pictures", 0)
            _require_two_classes(memory, infos)
            if not allow_unmarked_classes:
                _require_strokes(memory, infos[len(earlier.classes) if earlier else 0 :], classes)
            manifest = self._add(name, infos, memory, pictures)
        if len(memory.features) == MAX_PATCHES:
            message = f"The model keeps a sample of {MAX_PATCHES:,} of the marked patches."
            notices.append(Notice(code="memory_full", message=message))
        return Taught(name, manifest, notices)

    def _memorise_all(
        self, pairs: Iterable[Pair], classes: Sequence[str]
    ) -> tuple[Memory, int, list[Notice]]:
        """Return the pairs' joined memory, the number of marked pictures, and any notices."""
        memories: list[Memory] = []
        unmarked = []
        number = 0
        for number, (source, strokes) in enumerate(pairs, 1):
            try:
                picture = read_input(source, self._max_megapixels)
            except InputError as error:
                raise type(error)(f"Picture {number}: {error}", error.code) from error
            sizes = [(picture.width, picture.height)]
            memory = self._memorise(self.features(picture), strokes, sizes, classes, number)
            if len(memory.features):
                memories = [Memory.joined([*memories, memory])]
            else:
                unmarked.append(str(number))
        message = f"These pictures have no strokes, and were left out: {', '.join(unmarked)}."
        notices = [Notice(code="picture_unmarked", message=message)] if unmarked else []
        return _join(memories), number - len(unmarked), notices

    def _memorise(
        self,
        features: Features,
        source: PictureSource,
        sizes: Sequence[tuple[int, int]],
        classes: Sequence[str],
        number: int,
    ) -> Memory:
        what = f"The strokes file of picture {number}"
        strokes = read_strokes(source, sizes, what, self._max_megapixels)
        rows, cols, _ = features.patches.shape
        return Memory.of(features.patches, count_by_patch(strokes, (rows, cols), classes, what))

    def recall(self, name: str) -> tuple[Manifest, Memory]:
        """Read a taught model, and check that its features compare with this teacher's."""
        manifest, files = self._store.read_files(name)
        base = self._base.manifest
        if manifest.head != KIND or (manifest.backbone, manifest.preprocessing) != (
            base.backbone,
            base.preprocessing,
        ):
            raise InputError(
                f"The model {name!r} was not taught from strokes on {base.backbone.name}, so it "
                "has no memory of them. Name a taught model, or teach a new one.",
                "not_taught",
            )
        return manifest, Memory.from_bytes(files[MEMORY_FILE])

    def _add(
        self, name: str, classes: tuple[ClassInfo, ...], memory: Memory, pictures: int
    ) -> Manifest:
        base, base_files = self._store.read_files(self._base.name)
        files = {"backbone.onnx": base_files["backbone.onnx"], MEMORY_FILE: memory.to_bytes()}
        manifest = Manifest(
            format_version=FORMAT_VERSION,
            classes=classes,
            episodes=EPISODES,
            preprocessing=base.preprocessing,
            backbone=base.backbone,
            head=KIND,
            graphs={"backbone": base.graphs["backbone"]},
            data={MEMORY_FILE: sha256_of(files[MEMORY_FILE])},
            provenance={
                "pictures": pictures,
                "patches": len(memory.features),
                "camn": version("camn"),
            },
        )
        stop_if_cancelled()
        self._store.add(name, manifest, files)
        return manifest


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
    """Teach a model from a data set's `train` split, or from (picture, strokes) pairs and `classes`.

    Strokes are a label map of their picture's size: a path, a file's bytes, a Pillow image or a
    (height, width) integer array. A value is a position in `classes`, and 255 is unmarked.
    `append` adds to what `name` was taught, and matches classes by name. `base` is a loaded model
    whose backbone to use.
    """
    check_own_name(name, resolve_home(home))
    if isinstance(source, str | os.PathLike):
        source = Dataset(Path(source), max_megapixels, hold_out=False)
    if isinstance(source, Dataset) == (classes is not None) or isinstance(classes, str):
        raise InputError(
            "Expected a data set, which lists its own classes, or pairs with a list of classes.",
            "invalid_classes",
        )
    if not isinstance(source, Dataset):
        return Teacher(base, home, max_megapixels).teach(source, name, classes or (), append=append)
    checked = survey(source, reporter)
    taught = Teacher(base, home, max_megapixels).teach(
        map(source.read, reporter.track(checked.training, "Teaching")),
        name,
        source.classes,
        colors=checked.colors,
        append=append,
        allow_unmarked_classes=True,
    )
    notices = [
        Notice(code=code, message=note)
        for code, note in zip(checked.codes, checked.notes, strict=True)
        if not (append and code == "class_absent")
    ]
    return taught._replace(notices=notices + taught.notices)


def _join(memories: list[Memory]) -> Memory:
    if not memories:
        raise InputError(
            "No picture has any strokes. Mark at least two classes.", "too_few_classes"
        )
    return Memory.joined(memories)


def _require_two_classes(memory: Memory, classes: Sequence[ClassInfo]) -> None:
    marked = [repr(classes[each].name) for each in np.flatnonzero(memory.marked_classes)]
    if len(marked) < 2:
        raise InputError(
            f"Only {marked[0] if marked else 'no class'} has strokes. Mark at least two classes, "
            "with the background among them. The value 255 is unmarked, not a class.",
            "too_few_classes",
        )


def _require_strokes(memory: Memory, classes: Sequence[ClassInfo], given: Sequence[str]) -> None:
    for each in classes:
        if not memory.marked_classes[each.id]:
            raise InputError(
                f"The class {each.name!r} has no strokes. Mark it with the value "
                f"{given.index(each.name)} in some picture, or leave it out.",
                "class_without_strokes",
            )
