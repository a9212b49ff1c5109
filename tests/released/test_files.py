"""Files that the last release wrote give the answers that it gave. `record.py` made them."""

import tarfile
from pathlib import Path

import numpy as np
import pytest

import camn
from camn.training.export import export
from tests import drawings, tiny


@pytest.fixture
def root(tmp_path):
    """The archive, with the backbone's weights wherever the release had a copy of them."""
    with tarfile.open(Path(__file__).parent / "files.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    home = tmp_path / "home"
    copies = [folder / "backbone.safetensors" for folder in home.glob("models/*/*/")]
    copies.append(home / "downloads/tests--tiny/model.safetensors")
    for path in copies:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(tiny.WEIGHTS)
    return tmp_path


@pytest.fixture
def answers(root):
    with np.load(root / "answers.npz") as arrays:
        return dict(arrays)


def assert_close(found, expected):
    """Another processor rounds differently, and features are kept in float16."""
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_models_of_both_formats(root, answers):
    hub, own = (camn.Segmenter.load(name, home=root / "home") for name in ("hub", "own"))
    assert [each.manifest.format_version for each in (hub, own)] == [1, 2]
    assert [each.manifest.model_version for each in (hub, own)] == answers["versions"].tolist()
    result = hub.segment(root / "photos/a.png")
    assert_close(result.logits, answers["hub"])
    assert_close(own.segment(root / "photos/a.png").logits, answers["own"])
    np.testing.assert_allclose(hub.attention(result.record).weights, answers["attention"], 0.01)


def test_a_result_that_an_older_replica_stored(root, answers):
    record = camn.Record.from_bytes((root / "record.npz").read_bytes())
    segmenter = camn.Segmenter.load("hub", home=root / "home")
    assert_close(segmenter.relabel(record).logits, answers["hub"])


def test_a_checkpoint_exports_to_the_same_model(root, answers):
    (checkpoint,) = root.glob("home/checkpoints/hub-*.pt")
    export(checkpoint, "again", root / "home")
    result = camn.Segmenter.load("again", home=root / "home").segment(root / "photos/a.png")
    assert_close(result.logits, answers["hub"])


def test_an_index(root, answers):
    filled = camn.inpaint(
        drawings.disc(64), box=(44, 20, 16, 20), index="discs", home=root / "home"
    )
    np.testing.assert_array_equal(filled, answers["filled"])


@pytest.mark.parametrize("name", ["siftflow", "siftflow-fast", "voc"])
def test_the_built_in_models(name, root, answers, real_home):
    segmenter = camn.Segmenter.load(name, home=real_home, device="cpu", cpu_precision="fp32")
    assert segmenter.manifest.model_version == answers[f"{name} version"]
    assert_close(segmenter.segment(root / "photos/a.png").logits[:, ::8, ::8], answers[name])
