"""Labels that are stored as one mask a picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from camn.datasets.class_lists import Legend
from camn.datasets.codings import choose_coding, two_classes
from camn.datasets.codings.swatches import HARD_EDGES, Census, Coding, Swatch, read_swatches
from camn.datasets.labels import Mask, Sample, check_same_size
from camn.datasets.lists import all_of, invalid
from camn.errors import InputError
from camn.images.holes import hole_in
from camn.images.label_maps import UNLABELLED
from camn.images.rasters import read_raster
from camn.notices import Notice, about
from camn.progress import SILENT, Reporter


@dataclass
class MaskFiles:
    """Reads masks by the one coding that fits all of `files`, which are paths below `root`."""

    root: Path
    files: Sequence[str]
    legend: Legend | None
    max_megapixels: float
    chosen_coding: str | None = None
    is_voc: bool = False
    _coding: Coding | None = None

    def coding(self, reporter: Reporter = SILENT) -> Coding:
        """See `Labels.coding`."""
        if self._coding is None and self.chosen_coding == "binary":
            self._coding = two_classes.coding_of(self.legend, {}, ("dark", "bright"))
        elif self._coding is None:
            as_ids = self.chosen_coding == "ids"
            self._coding = choose_coding(self.legend, self._census(reporter), self.is_voc, as_ids)
        return self._coding

    def read(self, sample: Sample, size: tuple[int, int]) -> tuple[Mask, Sequence[Notice]]:
        """See `Labels.read`."""
        path = sample.labels_path
        raster = read_raster(path, self.max_megapixels)
        check_same_size(path, raster.size, size)
        coding = self.coding()
        notices = about("Its mask", raster.notices)
        if self.chosen_coding == "binary":
            return Mask(hole_in(raster).astype(np.uint8), coding.legend.colors), notices
        mask = read_swatches(raster, path)
        ids = np.zeros(256, np.uint8)
        for index, swatch in reversed(mask.table.items()):
            if swatch not in coding.ids:
                y, x = divmod(int((mask.indices == index).argmax()), raster.size[0])
                raise invalid(f"{path} has {self._undeclared(swatch, f'at x={x}, y={y}')}")
            ids[index] = coding.ids[swatch]
        return Mask(ids[mask.indices], coding.legend.colors), notices

    def _census(self, reporter: Reporter) -> Census:
        census = Census()
        faults = []
        for file in reporter.track(self.files, "Reading the masks"):
            path = self.root / file
            try:
                census.add(path, read_swatches(read_raster(path, self.max_megapixels), path))
            except InputError as error:  # it is raised again if a split needs this mask
                faults.append(str(error))
        if not census.pixels and (faults or not self.legend):
            raise all_of(faults or [f"No picture in {self.root} has a mask."])
        return census

    def _undeclared(self, swatch: Swatch, where: str) -> str:
        """Describe a value that is no class's, and how to mend that."""
        legend = self.coding().legend
        declares_colors = bool(self.legend and self.legend.colors)
        is_id = swatch.kind == "grey" and not any(
            each.kind == "grey" and each.number != id_ for each, id_ in self.coding().ids.items()
        )
        if swatch.color and (swatch.kind == "color" or (declares_colors and not is_id)):
            rgb = ",".join(map(str, swatch.rgb))
            if not declares_colors and not self.is_voc:
                return (
                    f"colours but no palette, such as {rgb} {where}, and {legend.source} does not "
                    "say which class has which. Add a labelmap.txt with lines name:R,G,B::"
                )
            source = legend.source if declares_colors else "PASCAL VOC's colour map"
            source = "labelmap.txt" if source == "classes.txt" else source
            return (
                f"the colour {rgb} ({swatch.color}) {where}, which {source} does not declare. Add "
                f"a line name:{rgb}:: to labelmap.txt, or repaint those pixels."
            )
        last = len(legend.names) - 1
        declared = f"the values {legend.values}" if legend.values else f"ids 0 to {last}"
        return (
            f"the id {swatch.number:g} {where}, but {legend.source} declares {declared}. If the "
            "list lacks a class, add it in its place: the background is often the first. If the "
            "values are not 0, 1, 2 and so on, start each line with its value: `128 leaf`. "
            f"{UNLABELLED} is unlabelled. {HARD_EDGES}"
        )
