"""`camn train` on the same labels, with its defaults but for the resolution."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import camn
from benchmarks.teaching.cases import WHOLE, Labelled, write_dataset
from camn.system.fingerprints import fingerprint


def train_once(classes: Sequence[str], labelled: Sequence[Labelled], home: Path) -> str:
    """Return the name of a model trained on these labels. One that is in `home` is reused."""
    contents = [(picture.image.tobytes(), ids.tobytes()) for picture, ids in labelled]
    name = f"benchmark-{fingerprint(classes, contents)}"
    if name not in camn.ModelStore(home).names():
        with tempfile.TemporaryDirectory() as folder:
            dataset = write_dataset(Path(folder), classes, labelled)
            camn.train_and_install(dataset, name, camn.Recipe.checked(**WHOLE), home)
    return name
