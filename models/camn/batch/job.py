"""Label many pictures, a few at a time, so that one's decoding overlaps another's inference."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from camn.batch import outputs
from camn.batch.options import GEOTIFF, BatchFormatName, BatchOptions
from camn.batch.outputs import HOW_TO_REPLACE
from camn.batch.sources import Source, Sources
from camn.errors import InputError, TooLargeError, UnavailableError
from camn.formats.registry import LabelledPicture, OutputFormat, find_format
from camn.images.decoding import MAX_MEGAPIXELS, Encoded, Frame, is_tiff, open_image, tiff_frames
from camn.images.decoding.codecs import only_formats
from camn.images.decoding.header import read_header
from camn.images.decoding.sources import check_size
from camn.notices import Notice, Tally, files_skipped
from camn.progress import SILENT, Reporter
from camn.segmentation.options import Refine, SegmentOptions
from camn.segmentation.segmenter import Segmenter
from camn.system.files import remove_partial_files
from camn.system.fingerprints import fingerprint, sha256_of
from camn.system.threads import submitted

Outcome = Literal["labelled", "finished", "foreign", "failed"]
"""`labelled` in this run; skipped as already `finished`; `foreign` file kept; or `failed`."""


@dataclass
class Summary:
    """The number of pictures with each outcome, and the error message of each failure.

    Each page of a stack counts as a picture.
    """

    counts: Counter[Outcome] = field(default_factory=Counter)
    failures: dict[Path, str] = field(default_factory=dict)
    skipped: int = 0
    """The number of files that were passed over for want of a picture's suffix."""
    notices: list[Notice] = field(default_factory=list)


class _Page(NamedTuple):
    source: Source
    outcome: Outcome
    notices: Sequence[Notice] = ()


@dataclass(frozen=True)
class LabellingJob:
    """Labels files and folders into the folder `out`, as `camn segment` does."""

    segmenter: Segmenter
    out: Path
    format: BatchFormatName = "png"
    episodes: int | None = None
    refine: Refine = "none"
    overwrite: bool = False
    max_megapixels: float = MAX_MEGAPIXELS
    size: int | None = None

    @property
    def output(self) -> Path:
        """The result's path: the single file of a format such as COCO, else the folder `out`."""
        return self.out / self._format.file_name if self._format.collect else self.out

    def run(self, paths: Sequence[Path], workers: int = 2, reporter: Reporter = SILENT) -> Summary:
        """Label the pictures whose outputs are missing or stale.

        A picture that fails is recorded in the summary, and the job continues.
        """
        episodes = self.segmenter.episodes_to_run(self.episodes)
        options = BatchOptions.checked(
            episodes=episodes or None, refine=self.refine, size=self.size
        )
        if self._format is not GEOTIFF:
            SegmentOptions.checked(**dict(options))
        elif find_spec("rasterio") is None:
            raise UnavailableError(
                "The format geotiff needs rasterio. Install camn with its `geo` extra: "
                "pip install '.[cpu,geo]' in its checkout.",
                "missing_extra",
            )
        per_picture_format = "png" if self._format.collect else self.format
        settings = fingerprint(self.segmenter.fingerprint, options, per_picture_format)
        sources = Sources(paths, self.out, _find_format(per_picture_format).file_name)
        if not sources:
            reporter.notify(files_skipped(sources.skipped))
            raise InputError(f"There is no picture in {', '.join(map(str, paths))}.", "no_pictures")
        self._check_collection(paths)
        if any(path.resolve() in self.out.resolve().parents for path in paths):
            reporter.say(f"{self.out} is for the outputs, so it is not searched for pictures.")
        self.out.mkdir(parents=True, exist_ok=True)
        for folder in {self.out, *(self._target(each).parent for each in sources)}:
            remove_partial_files(folder)

        summary = Summary(failures=dict(sources.unlisted), skipped=len(sources.skipped))
        tally = Tally()
        done: list[Source] = []
        progress = reporter.track(range(len(sources)), "Labelling")
        tasks = self._tasks(sources, options, settings, workers, reporter)
        for _, source, task in zip(progress, sources, tasks, strict=False):
            try:
                pages = task()
            except InputError as error:
                summary.counts["failed"] += 1
                summary.failures[source.path] = str(error)
                continue
            tally.add(source.path, pages[0].notices)
            for page in pages:
                if page.outcome == "foreign":
                    reporter.say(f"Kept {self._target(page.source)}: camn did not write it.")
                summary.counts[page.outcome] += 1
                done += [page.source] if self._format.collect else []
        summary.notices = files_skipped(sources.skipped) + tally.notices
        reporter.notify(summary.notices)
        self._collect(paths, done)
        return summary

    @property
    def _format(self) -> OutputFormat:
        return _find_format(self.format)

    def _tasks(
        self,
        sources: Sources,
        options: BatchOptions,
        settings: str,
        workers: int,
        reporter: Reporter,
    ) -> Iterator[Callable[[], list[_Page]]]:
        """Yield a function for each source, in order, which waits for its pages.

        The workers share the pictures, or with `geotiff` one picture's windows.
        """
        if self._format is GEOTIFF:
            for each in sources:
                yield partial(
                    self._label_raster, each, sources, options, settings, workers, reporter
                )
            return
        label = partial(self._label_file, sources=sources, options=options, settings=settings)
        for future in submitted(label, sources, workers):
            yield future.result

    def _label_raster(
        self,
        source: Source,
        sources: Sources,
        options: BatchOptions,
        settings: str,
        workers: int,
        reporter: Reporter,
    ) -> list[_Page]:
        from camn.batch.geotiff import label_to_geotiff  # needs an extra

        def write(target: Path) -> Sequence[Notice]:
            limit = self.max_megapixels
            return label_to_geotiff(
                self.segmenter, source.path, target, mark, options, limit, workers, reporter
            )

        if not os.access(source.path, os.R_OK) or not source.path.is_file():
            Encoded.of(source.path)  # raises the error that other formats give
        mark = self._mark(source, source.path, settings)
        return [self._produce(source, sources, mark, write)]

    def _label_file(
        self, source: Source, sources: Sources, options: BatchOptions, settings: str
    ) -> list[_Page]:
        """Label a picture, or each page of a TIFF stack."""
        self._format.check_name(source.name)
        self._check_size(source.path)
        file = Encoded(Encoded.of(source.path).data, "The file")
        mark = self._mark(source, file.data, settings)
        frames: Sequence[Frame | bytes] = tiff_frames(file) if is_tiff(file.data) else [file.data]
        pages = []
        for number, frame in enumerate(frames, 1):
            page = source.page(number)
            if number > 1 and sources.has_namesake(page):
                raise InputError(f"Another picture has the name of its page {number}. Rename one.")
            write = partial(self._write_frame, frame, mark, options)
            pages.append(self._produce(page, sources, mark, write))
        return pages

    def _check_size(self, path: Path) -> None:
        """Refuse a TIFF over the limit from its header, since it may be larger than memory."""
        with suppress(OSError), path.open("rb") as file:
            if is_tiff(file.read(4)):
                try:
                    check_size(*read_header(file).size, self.max_megapixels)
                except TooLargeError as error:
                    hint = "Or label it by windows, with --format geotiff."
                    raise TooLargeError(f"{error} {hint}", error.code) from error

    def _write_frame(
        self, frame: Frame | bytes, mark: outputs.Mark, options: BatchOptions, target: Path
    ) -> Sequence[Notice]:
        limit = self.max_megapixels
        result = self.segmenter.segment(frame, **dict(options), max_megapixels=limit)
        outputs.write_marked(target, self._format.draw(result, frame, limit), mark)
        return result.notices

    def _mark(self, source: Source, content: Path | bytes, settings: str) -> outputs.Mark:
        origin = fingerprint(outputs.origin_of(source.path, self.out))
        return outputs.Mark(sha256_of(content)[:32], origin, settings)

    def _produce(
        self,
        page: Source,
        sources: Sources,
        mark: outputs.Mark,
        write: Callable[[Path], Sequence[Notice]],
    ) -> _Page:
        """Call `write` with the page's target, unless that is finished or must be kept."""
        target = self._target(page)
        if sources.is_input(target):
            raise InputError(f"Its output would replace {target}, which is an input.")
        with outputs.blaming_name(target):
            state = "due" if self.overwrite else outputs.output_state(target, mark)
            if state == "finished" or state == "foreign":
                return _Page(page, state)
            if state == "taken" and not self._format.collect:
                raise InputError(f"{target} is the output of another picture. {HOW_TO_REPLACE}")
            return _Page(page, "labelled", write(target))

    def _target(self, source: Source) -> Path:
        if self._format.collect:
            return self.out / outputs.WORK_FOLDER / f"{source.relative}.labels"
        return self.out / f"{source.name}{self._format.file_name}"

    def _check_collection(self, paths: Sequence[Path]) -> None:
        """Refuse to overwrite a single-file output that is the user's, or has other inputs."""
        if self.overwrite or not self._format.collect:
            return
        if outputs.lacks_receipt(self.output):
            fault = "camn did not write it, or it has been edited since"
        elif dropped := outputs.dropped_inputs(self.output, paths):
            fault = f"it holds the labels of {dropped[0]}, which this run leaves out"
        else:
            return
        raise InputError(
            f"{self.output} is there already, and {fault}. {HOW_TO_REPLACE}", "output_exists"
        )

    def _collect(self, paths: Sequence[Path], sources: Sequence[Source]) -> None:
        if self._format.collect is None:
            return
        self._check_collection(paths)
        pictures = (
            LabelledPicture(os.fspath(each.relative), each.name, self._read_labels(each))
            for each in sources
        )
        with outputs.receipted_path(self.output, paths) as path, path.open("wb") as file:
            self._format.collect(file, self.segmenter.manifest.classes, pictures)

    def _read_labels(self, source: Source) -> NDArray[np.uint8]:
        with only_formats(["png"]), open_image(self._target(source), self.max_megapixels) as image:
            return np.asarray(image)


def _find_format(name: str) -> OutputFormat:
    return GEOTIFF if name == "geotiff" else find_format(name)
