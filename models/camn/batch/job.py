"""Label many pictures, a few at a time, so that one's decoding overlaps another's inference."""

import errno
import os
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from camn.batch import outputs
from camn.batch.sources import Source, Sources
from camn.errors import InputError
from camn.formats.registry import FormatName, LabelledPicture, OutputFormat, find_format
from camn.images.decoding import MAX_MEGAPIXELS, Encoded, open_image
from camn.images.decoding.codecs import only_formats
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
    """The number of pictures with each outcome, and the error message of each failure."""

    counts: Counter[Outcome] = field(default_factory=Counter)
    failures: dict[Path, str] = field(default_factory=dict)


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
            raise InputError(f"There is no picture in {', '.join(map(str, paths))}.", "no_pictures")
        self._check_collection(paths)
        if any(path.resolve() in self.out.resolve().parents for path in paths):
            reporter.say(f"{self.out} is for the outputs, so it is not searched for pictures.")
        self.out.mkdir(parents=True, exist_ok=True)
        for folder in {self.out, *(self._target(each).parent for each in sources)}:
            remove_partial_files(folder)

        summary = Summary(failures=dict(sources.unlisted))
        progress = reporter.track(range(len(sources)), "Labelling")
        tasks = self._submit(sources, options, settings, workers)
        for _, (source, task) in zip(progress, tasks, strict=False):
            try:
                outcome = task.result()
            except InputError as error:
                outcome = "failed"
                summary.failures[source.path] = str(error)
            if outcome == "foreign":
                reporter.say(f"Kept {self._target(source)}: camn did not write it.")
            summary.counts[outcome] += 1
        self._collect(paths, (each for each in sources if each.path not in summary.failures))
        return summary

    @property
    def _format(self) -> OutputFormat:
        return find_format(self.format)

    def _submit(
        self, sources: Sources, options: SegmentOptions, settings: str, workers: int
    ) -> Iterator[tuple[Source, Future[Outcome]]]:
        """Yield each picture's future in order, submitting at most 2 * `workers` ahead."""

        def label(source: Source) -> Outcome:
            target = self._target(source)
            if sources.is_input(target):
                raise InputError(f"Its output would replace {target}, which is an input.")
            try:
                return self._label(source, options, settings)
            except OSError as error:
                if error.errno not in _NAME_ERRORS:
                    raise
                raise InputError(f"Cannot write {target}: {error.strerror}.") from error

        pool = ThreadPoolExecutor(workers)
        in_flight = deque[tuple[Source, Future[Outcome]]]()
        try:
            for source in sources:
                in_flight.append((source, pool.submit(label, source)))
                if len(in_flight) > 2 * workers:
                    yield in_flight.popleft()
            yield from in_flight
        finally:
            pool.shutdown(cancel_futures=True)

    def _label(self, source: Source, options: SegmentOptions, settings: str) -> Outcome:
        self._format.check_name(source.name)
        data = Encoded.of(source.path).data
        target = self._target(source)
        origin = fingerprint(outputs.origin_of(source.path, self.out))
        mark = outputs.Mark(sha256_of(data)[:32], origin, settings)
        state = "due" if self.overwrite else outputs.output_state(target, mark)
        if state == "finished" or state == "foreign":
            return state
        if state == "taken" and not self._format.collect:
            raise InputError(f"{target} is the output of another picture. {_HOW_TO_REPLACE}")
        limit = self.max_megapixels
        result = self.segmenter.segment(data, **dict(options), max_megapixels=limit)
        outputs.write_marked(target, self._format.draw(result, data, limit), mark)
        return "labelled"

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

    def _collect(self, paths: Sequence[Path], sources: Iterator[Source]) -> None:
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
