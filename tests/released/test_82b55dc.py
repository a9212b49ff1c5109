"""Files that release 82b55dc wrote give the answers that it gave. `record.py` made them."""

import shutil
import tarfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from skimage.data import chelsea

import camn
from camn.system.fingerprints import sha256_of
from tests import tiny
from tests.drawings import waves
from tests.released import record

SAME_LABELS = 0.999
"""Another processor rounds differently, which flips a few pixels where two classes tie."""


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("82b55dc")
    with tarfile.open(Path(__file__).parent / "82b55dc.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def root(unpacked, real_home, tmp_path):
    """A copy of the archive, with the backbones' weights where the release had them."""
    root = shutil.copytree(unpacked, tmp_path / "root")
    (backbones := root / "home/backbones").mkdir()
    (backbones / f"{tiny.SPEC.weights.sha256}.safetensors").write_bytes(tiny.WEIGHTS)
    for path in real_home.glob("backbones/*.safetensors"):
        (backbones / path.name).hardlink_to(path)
    return root


@pytest.fixture
def home(root):
    return root / "home"


def recorded(root, name):
    with np.load(root / f"answers/{name}.npz") as arrays:
        return dict(arrays)


def assert_same(found, expected):
    for key in ("labels", "refined labels"):
        assert (found[key] == expected[key]).mean() >= SAME_LABELS, key
    for key, tolerance in {
        "logits": 0.02,  # features are kept in float16
        "refined logits": 0.1,
        "confidence": 2,
        "attention": 0.01 * expected["attention"].max(),
        "familiarity": 0.01,
    }.items():
        np.testing.assert_allclose(np.float64(found[key]), expected[key], 0, tolerance, err_msg=key)
    assert found["notices"] == expected["notices"]


def answers(root, name):
    return record.answers_of(record.load(name, root / "home"), root / "photos/a.png")


@pytest.mark.parametrize("name", ["trained", "taught"])
def test_a_model_with_tiles_and_a_detail_decoder(name, root):
    found, expected = answers(root, name), recorded(root, name)
    assert found["version"] == expected["version"]
    assert_same(found, expected)


def test_the_built_in_model_that_was_not_trained_again(unpacked, real_home):
    found = record.answers_of(record.load("voc", real_home), chelsea())
    assert found["version"] == recorded(unpacked, "voc")["version"]
    assert_same(found, recorded(unpacked, "voc"))


def test_an_index(home):
    """The hashes are the release's, for the two fills that use the index and not the network."""
    fill = partial(camn.inpaint, waves(96), box=(30, 36, 24, 20), index="waves", home=home)
    assert sha256_of(fill(weight=0).labels.tobytes()).startswith("cf68093ce1aa4f9e")
    assert sha256_of(fill(method="paper").labels.tobytes()).startswith("ef5c2b36d672ba5c")


def test_a_checkpoint_exports_to_the_same_model(root, home):
    (checkpoint,) = home.glob("checkpoints/trained-*.pt")
    camn.export(checkpoint, "again", home)
    assert_same(answers(root, "again"), recorded(root, "trained"))


class Epochs(camn.Reporter):
    """Notes the epochs that run."""

    def __init__(self):
        self.run = []

    def track(self, items, description):
        if description.startswith(("Epoch", "Detail")):
            self.run.append(description)
        return items


class ExportReachedError(Exception):
    pass


def test_an_unfinished_run_resumes_and_ends_as_the_unbroken_one(root, home, monkeypatch):
    def stop(*_):  # the test above covers the export, which is slow
        raise ExportReachedError

    monkeypatch.setattr("camn.training.pipeline.export", stop)
    epochs, wires = Epochs(), camn.Dataset(root / "wires")
    with pytest.raises(ExportReachedError):
        camn.train_and_install(wires, "unfinished", record.RECIPE, home, "cpu", reporter=epochs)
    assert epochs.run == ["Detail 6/6"]
    unbroken, resumed = map(torch.load, sorted(home.glob("checkpoints/*.pt")))
    torch.testing.assert_close(resumed["weights"], unbroken["weights"], rtol=0, atol=0)
    found, expected = (each["detail"]["weights"] for each in (resumed, unbroken))
    torch.testing.assert_close(found, expected, rtol=0.01, atol=0.002)


def append(root, name):
    """Teach one more picture, in which only a yellow square is marked, as the class `name`."""
    picture, truth = tiny.wires(21)
    picture.paste((250, 240, 30), (140, 4, 188, 44))
    strokes = np.full_like(truth, 255)
    strokes[6:42, 142:186] = 0
    taught = camn.teach([(picture, strokes)], "taught", [name], append=True, home=root / "home")
    segmenter = record.load("taught", root / "home")
    ids = [each.name for each in taught.manifest.classes]
    assert (segmenter.segment(picture).labels[strokes == 0] == ids.index(name)).mean() > 0.9
    return taught, segmenter.segment(root / "photos/a.png").labels


def test_teaching_appends_to_the_taught_model_and_keeps_its_examples(root, home):
    before = camn.ModelStore(home).manifest("taught")
    taught, labels = append(root, "grass")
    assert (taught.pictures, taught.manifest.resolution) == (4, before.resolution)
    assert tiny.wire_iou(labels, recorded(root, "taught")["labels"]) > 0.9


def test_the_released_model_becomes_the_first_version_and_can_be_restored(root, home):
    expected = recorded(root, "taught")
    (only,) = camn.ModelStore(home).versions("taught")
    append(root, "grass")
    assert camn.ModelStore(home).versions("taught")[1:] == [only]
    assert_same(answers(root, f"taught@{expected['version']}"), expected)
    camn.ModelStore(home).restore("taught")
    assert answers(root, "taught")["version"] == expected["version"]
    assert_same(answers(root, "taught"), expected)


def test_appending_a_new_class_alone_keeps_the_thin_lines(root):
    _, labels = append(root, "sun")
    assert tiny.wire_iou(labels, recorded(root, "taught")["labels"]) > 0.9


@pytest.mark.parametrize("name", ["trained", "taught"])
def test_a_model_is_saved_and_added_again(name, root, home):
    camn.save_model(name, file := root / "saved.zip", home=home)
    shutil.rmtree(home / "models")
    camn.add_model(file, "copy", home=home, threads=1)
    found, expected = answers(root, "copy"), recorded(root, name)
    assert found["version"] == expected["version"]
    assert_same(found, expected)


@pytest.mark.parametrize(
    ("kind", "outcomes"), [("png", ["foreign", "foreign"]), ("coco", ["labelled", "finished"])]
)
def test_old_outputs_are_made_again_only_if_a_hash_shows_them_unedited(kind, outcomes, root, home):
    job = camn.LabellingJob(record.load("trained", home), root / "labels", kind)
    assert [job.run([root / "photos"]).counts for _ in outcomes] == [{n: 1} for n in outcomes]
