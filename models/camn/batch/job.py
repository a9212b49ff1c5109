"""Label many pictures, a few at a time, so that one's decoding overlaps another's inference."""

import errno
import hashlib
import os
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from camn.batch.outputs import lacks_receipt, receipted_path, standing, write_marked
from camn.batch.sources import Source, Sources
from camn.errors import InputError
from camn.formats import cvat
from camn.formats.coco import write_coco
from camn.images.codecs import only_formats
from camn.images.decoding import MAX_MEGAPIXELS, Encoded, open_image
from camn.progress import SILENT, Reporter
from camn.segmentation.segmenter import Refine, Segmenter

Format = Literal["png", "overlay", "coco", "cvat"]
Outcome = Literal["labelled", "finished", "foreign", "failed"]

COLLECTED = {"coco": "annotations.json", "cvat": "cvat.zip"}
"""These formats are one file. It is collected from label maps that stay in OUT/.camn."""

_OWN_FAULTS = (errno.ENAMETOOLONG, errno.EISDIR, errno.ENOTDIR, errno.EEXIST)
"""These come from one output's name. A full or read-only disk would fail every picture."""


@dataclass
class Summary:
    counts: Counter[Outcome] = field(default_factory=Counter)
    failures: dict[Path, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Batch:
    segmenter: Segmenter
    out: Path
    format: Format = "png"
    episodes: int | None = None
    refine: Refine = "none"
    overwrite: bool = False
    max_megapixels: float = MAX_MEGAPIXELS

    def run(self, paths: Sequence[Path], workers: int = 2, reporter: Reporter = SILENT) -> Summary:
        """A picture that cannot be read is noted in the summary, and passed over."""
        episodes = self.segmenter.episodes_to_run(self.episodes)
        recipe = f"{self.segmenter.manifest.model_version} {episodes} {self.refine}"
        sources, summary = Sources(paths, self.out), Summary()
        total = sum(1 for _ in sources)
        if not total:
            raise InputError(f"There is no picture in {', '.join(map(str, paths))}.", "no_pictures")
        if self.format in COLLECTED:
            self._spare_own_collection()
        self.out.mkdir(parents=True, exist_ok=True)
        tasks = self._started(sources, recipe, workers)
        for _, (source, task) in zip(
            reporter.track(range(total), "Labelling"), tasks, strict=False
        ):
            try:
                outcome = task.result()
            except InputError as error:
                outcome, summary.failures[source.path] = "failed", str(error)
            except OSError as error:
                if error.errno not in _OWN_FAULTS:
                    raise
                cause = f"Cannot write {self._target(source)}: {error.strerror}."
                outcome, summary.failures[source.path] = "failed", cause
            if outcome == "foreign":
                reporter.say(f"Kept {self._target(source)}: camn did not write it.")
            summary.counts[outcome] += 1
        summary.failures |= sources.unlisted
        if self.format in COLLECTED:
            self._collect(each for each in sources if each.path not in summary.failures)
        return summary

    def _started(
        self, sources: Sources, recipe: str, workers: int
    ) -> Iterator[tuple[Source, Future[Outcome]]]:
        pool, ahead = ThreadPoolExecutor(workers), deque[tuple[Source, Future[Outcome]]]()
        try:
            for source in sources:
                ahead.append((source, pool.submit(self._label, source, recipe)))
                if len(ahead) > 2 * workers:
                    yield ahead.popleft()
            yield from ahead
        finally:
            pool.shutdown(cancel_futures=True)

    def _label(self, source: Source, recipe: str) -> Outcome:
        if self.format == "cvat" and not cvat.can_list(source.name):
            raise InputError("CVAT's list of pictures cannot hold this name. Rename the file.")
        data, target = Encoded.of(source.path).data, self._target(source)
        mark = f"{hashlib.sha256(data).hexdigest()[:32]} {recipe}"
        found = "due" if self.overwrite else standing(target, mark)
        if found != "due":
            return found
        limit = self.max_megapixels
        result = self.segmenter.segment(
            data, episodes=self.episodes, refine=self.refine, max_megapixels=limit
        )
        overlaid = self.format == "overlay"
        image = result.overlay(data, max_megapixels=limit) if overlaid else result.label_image()
        write_marked(target, image, mark)
        return "labelled"

    def _target(self, source: Source) -> Path:
        if self.format in COLLECTED:
            return self.out / ".camn" / f"{source.relative}.labels"
        return self.out / f"{source.name}{'.overlay' * (self.format == 'overlay')}.png"

    def _spare_own_collection(self) -> None:
        path = self.out / COLLECTED[self.format]
        if not self.overwrite and lacks_receipt(path):
            raise InputError(
                f"{path} is there already, and camn did not write it as it is. Move it, choose "
                "another --out, or replace it with --overwrite.",
                "output_exists",
            )

    def _collect(self, sources: Iterator[Source]) -> None:
        classes = self.segmenter.manifest.classes
        self._spare_own_collection()
        with receipted_path(self.out / COLLECTED[self.format]) as partial:
            if self.format == "cvat":
                cvat.write_cvat(
                    partial, classes, ((each.name, self._read(each)) for each in sources)
                )
            else:
                maps = ((os.fspath(each.relative), self._read(each)) for each in sources)
                with partial.open("w") as file:
                    write_coco(file, classes, maps)

    def _read(self, source: Source) -> NDArray[np.uint8]:
        with only_formats(["png"]), open_image(self._target(source), self.max_megapixels) as image:
            return np.asarray(image)
