"""`camn train` with no options on 100 SIFT Flow pictures, in an empty CAMN_HOME."""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import typer

from benchmarks.commands import scores_of
from benchmarks.server import processor
from camn.datasets import Dataset


def copy_part(dataset: Dataset, count: int, target: Path) -> None:
    """Copy `count` evenly spaced training samples to a new data set with no splits."""
    samples = dataset.split("train")
    for folder in ("images", "labels"):
        (target / folder).mkdir(parents=True)
    shutil.copy(dataset.root / "classes.txt", target)
    for index in np.linspace(0, len(samples) - 1, count, dtype=int):
        shutil.copy(samples[index].picture_path, target / "images")
        shutil.copy(samples[index].labels_path, target / "labels")


def main(dataset: Path, pictures: int = 100, keep: Path | None = None) -> None:
    """With --keep, the copied pictures and the CAMN_HOME stay in that new folder."""
    with tempfile.TemporaryDirectory() as scratch:
        part, home = ((keep or Path(scratch)) / each for each in ("part", "home"))
        copy_part(Dataset(dataset), pictures, part)
        start = time.perf_counter()
        held_out = scores_of(home, "train", part, "--name", "part")
        seconds = time.perf_counter() - start
        print(f"{processor()}: {seconds:.0f} s\nits held-out pictures: {held_out}", flush=True)
        whole = scores_of(home, "evaluate", dataset, "--split", "val", "--model", "part")
        print(f"the whole val split: {whole}")


if __name__ == "__main__":
    typer.run(main)
