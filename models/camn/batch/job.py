"""Label many pictures, a few at a time, so that one's decoding overlaps another's inference."""

import errno
import os
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from camn.batch import outputs
from camn.batch.sources import Source, Sources
from camn.errors import InputError
from camn.formats.registry import FormatName, LabelledPicture, OutputFormat, find_format
from camn.images.decoding import MAX_MEGAPIXELS, Encoded, Frame, is_tiff, open_image, tiff_frames
from camn.images.decoding.codecs import only_formats
from camn.notices import Notice, Tally, files_skipped
from camn.progress import SILENT, Reporter
from camn.segmentation.options import Refine, SegmentOptions
from camn.segmentation.segmenter import Segmenter
from camn.system.files import remove_partial_files
from camn.system.fingerprints import fingerprint, sha256_of

Outcome = Literal["labelled", "finished", "foreign", "failed"]
"""`labelled` in this run; skipped as already `finished`; `foreign` file kept; or `failed`."""

_NAME_ERRORS = (errno.ENAMETOOLONG, errno.EISDIR, errno.ENOTDIR, errno.EEXIST)
"""Errors caused by one output's path, which fail only that picture.

Others stop the job, since a full or read-only disk would fail every picture.
"""
_HOW_TO_REPLACE = "Move it, choose another --out, or replace it with --overwrite."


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
    format: FormatName = "png"
    episodes: int | None = None
    refine: Refine = "none"
    overwrite: bool = False
    max_megapixels: float = MAX_MEGAPIXELS

    @property
    def output(self) -> Path:
        """The result's path: the single file of a format such as COCO, else the folder `out`."""
        return self.out / self._format.file_name if self._format.collect else self.out

    def run(self, paths: Sequence[Path], workers: int = 2, reporter: Reporter = SILENT) -> Summary:
        """Label the pictures whose outputs are missing or stale.

        A picture that fails is recorded in the summary, and the job continues.
        """
        episodes = self.segmenter.episodes_to_run(self.episodes)
        options = SegmentOptions.checked(episodes=episodes or None, refine=self.refine)
        per_picture_format = "png" if self._format.collect else self.format
        settings = fingerprint(self.segmenter.fingerprint, options, per_picture_format)
        sources = Sources(paths, self.out, find_format(per_picture_format).file_name)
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
        tasks = self._submit(sources, options, settings, workers)
        for _, (source, task) in zip(progress, tasks, strict=False):
            try:
                pages = task.result()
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
        return find_format(self.format)

    def _submit(
        self, sources: Sources, options: SegmentOptions, settings: str, workers: int
    ) -> Iterator[tuple[Source, Future[list[_Page]]]]:
        """Yield each picture's future in order, submitting at most 2 * `workers` ahead."""
        pool = ThreadPoolExecutor(workers)
        in_flight = deque[tuple[Source, Future[list[_Page]]]]()
        try:
            for source in sources:
                in_flight.append(
                    (source, pool.submit(self._label_file, source, sources, options, settings))
                )
                if len(in_flight) > 2 * workers:
                    yield in_flight.popleft()
            yield from in_flight
        finally:
            pool.shutdown(cancel_futures=True)

    def _label_file(
        self, source: Source, sources: Sources, options: SegmentOptions, settings: str
    ) -> list[_Page]:
        """Label a picture, or each page of a TIFF stack."""
        self._format.check_name(source.name)
        file = Encoded(Encoded.of(source.path).data, "The file")
        origin = fingerprint(outputs.origin_of(source.path, self.out))
        mark = outputs.Mark(sha256_of(file.data)[:32], origin, settings)
        frames: Sequence[Frame | bytes] = tiff_frames(file) if is_tiff(file.data) else [file.data]
        pages = []
        for number, frame in enumerate(frames, 1):
            page = source.page(number)
            target = self._target(page)
            if sources.is_input(target):
                raise InputError(f"Its output would replace {target}, which is an input.")
            if number > 1 and sources.has_namesake(page):
                raise InputError(f"Another picture has the name of its page {number}. Rename one.")
            try:
                pages.append(self._label(page, frame, mark, options))
            except OSError as error:
                if error.errno not in _NAME_ERRORS:
                    raise
                raise InputError(f"Cannot write {target}: {error.strerror}.") from error
        return pages

    def _label(
        self, page: Source, frame: Frame | bytes, mark: outputs.Mark, options: SegmentOptions
    ) -> _Page:
        target = self._target(page)
        state = "due" if self.overwrite else outputs.output_state(target, mark)
        if state == "finished" or state == "foreign":
            return _Page(page, state)
        if state == "taken" and not self._format.collect:
            raise InputError(f"{target} is the output of another picture. {_HOW_TO_REPLACE}")
        limit = self.max_megapixels
        result = self.segmenter.segment(frame, **dict(options), max_megapixels=limit)
        outputs.write_marked(target, self._format.draw(result, frame, limit), mark)
        return _Page(page, "labelled", result.notices)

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
            f"{self.output} is there already, and {fault}. {_HOW_TO_REPLACE}", "output_exists"
        )

    def _collect(self, paths: Sequence[Path], sources: Sequence[Source]) -> None:
        if self._format.collect is None:
            return
        self._check_collection(paths)
        pictures = (
            LabelledPicture(os.fspath(each.relative), each.name, self._read_labels(each))
            for each in sources
        )
        with outputs.receipted_path(self.output, paths) as partial, partial.open("wb") as file:
            self._format.collect(file, self.segmenter.manifest.classes, pictures)

    def _read_labels(self, source: Source) -> NDArray[np.uint8]:
        with only_formats(["png"]), open_image(self._target(source), self.max_megapixels) as image:
            return np.asarray(image)
