import io
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import camn
from camn.encoders.known_backbones import KNOWN_BACKBONES
from camn.heads import HEADS
from camn.system.fingerprints import sha256_of
from camn.training.network.backbones import BACKBONES, find_backbone
from tests import tiny
from tests.heads.test_heads import NearestMean, fitted  # noqa: F401
from tests.transfer.zips import model_file, unzipped, with_graph, with_manifest, zipped

PHOTO = tiny.scene(3)[0]


@pytest.fixture(autouse=True)
def _no_hub(monkeypatch):
    monkeypatch.setattr("camn.encoders.hub.download", lambda *_: pytest.fail("a download"))


@pytest.fixture(scope="module")
def members(tiny_home):
    return unzipped(model_file("tiny", tiny_home))


def assert_arrives(data, name, old_home, new_home):
    camn.add_model(io.BytesIO(data), "copy", home=new_home)
    old, new = camn.Segmenter.load(name, home=old_home), camn.Segmenter.load("copy", home=new_home)
    assert new.manifest == old.manifest
    np.testing.assert_array_equal(new.segment(PHOTO).logits, old.segment(PHOTO).logits)


def test_any_kind_of_head_reaches_an_empty_home(fitted, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setitem(HEADS, "nearest-mean", NearestMean)
    for name in ("tiny", "plain", "fitted"):
        assert_arrives(model_file(name, fitted), name, fitted, tmp_path / name)


def test_older_formats_and_an_own_backbone_reach_an_empty_home(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "released/b5e700c.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    old = tiny.make_home(tmp_path / "home")
    for name in ("hub", "own"):
        assert_arrives(model_file(name, old), name, old, tmp_path / name)
    assert len(list(tmp_path.glob("own/backbones/own/*.safetensors"))) == 1


def test_a_built_in_models_file_needs_no_backbone(tmp_path):
    names = unzipped(model_file("voc", tmp_path))
    assert set(names) == {"manifest.json", *camn.ModelStore(tmp_path).manifest("voc").files}


def test_the_known_backbones_are_those_that_training_offers():
    offered = {each.weights for each in BACKBONES.values()} - {tiny.SPEC.weights}
    offered.add(find_backbone("vgg16-fcn8s").weights)
    assert offered == set(KNOWN_BACKBONES.values())


def test_a_file_that_was_zipped_again_or_a_zipped_folder_works(members, home, tmp_path):
    again = {f"mine/{name}": data for name, data in members.items()}
    again |= {"__MACOSX/mine/._manifest.json": "", "notes.txt": "a"}
    assert_arrives(zipped(again), "tiny", home, tmp_path / "new")
    folder = shutil.make_archive(tmp_path / "folder", "zip", home / "models", "plain")
    assert camn.add_model(folder, "copy", home=home).episodes == 0


def faults(members):
    """Each faulty version of a model file, with what its error must say."""
    manifest = json.loads(members["manifest.json"])
    classes, backbone = manifest["classes"], manifest["backbone"]

    def changed(**fields):
        return with_manifest(members, **fields)

    def preprocessed(**fields):
        return changed(preprocessing=manifest["preprocessing"] | fields)

    def without(name, members=members):
        return {each: data for each, data in members.items() if each != name}

    yield "no files named manifest.json", without("manifest.json")
    yield "not JSON", members | {"manifest.json": "[" * 10**5}
    yield "Upgrade camn", changed(format_version=8)
    yield "Upgrade camn", changed(head="other")
    yield "Invalid JSON", changed(provenance={"text": "\ud800"})
    yield "lacks decoder.onnx", without("decoder.onnx")
    yield "decoder.onnx differs", members | {"decoder.onnx": b"other"}
    yield "backbone.safetensors differs", members | {"backbone.safetensors": b"other"}
    yield "wrong at 'data", changed(data={"../a": "0"})
    for name in ("manifest.json", "Backbone.safetensors", "decoder.onnx", "a" * 300):
        yield "taken or not valid", changed(data={name: "0"})
    yield "in order", changed(classes=classes[::-1])
    for message, name in (("2 classes named", "grass"), ("one line", "a\nb"), ("100", "a" * 101)):
        yield message, changed(classes=[classes[0] | {"name": name}, *classes[1:]])
    yield "2 classes, but scores", changed(classes=classes[:2])
    yield "episodes, over", changed(episodes=10**9)
    yield "grid over", preprocessed(grids=[[10**4, 10**4]])
    yield "tiles of 2048 px, over", changed(resolution={"size": 2048, "tile": 2048})
    yield "lacks 'detail.onnx'", changed(resolution=manifest["resolution"] | {"detail": True})
    yield "std", preprocessed(std=[0, 1, 1])
    yield "trial run", preprocessed(patch_size=1, grids=[[1, 1]])
    yield "not an ONNX graph", with_graph(members, "decoder", b"other")
    yield "trial run", with_graph(members, "episode", members["decoder.onnx"])
    episode = onnx.load_from_string(members["episode.onnx"])
    episode.graph.output[1].CopyFrom(episode.graph.input[0])  # only /attention would fail
    yield "trial run", with_graph(members, "episode", episode.SerializeToString())
    decoder = onnx.load_from_string(members["decoder.onnx"])
    decoder.graph.initializer[0].external_data.add(key="location", value="other")
    yield "outside the model", with_graph(members, "decoder", decoder.SerializeToString())
    elsewhere = changed(backbone=backbone | {"repository": "tests/other", "sha256": "0" * 64})
    yield "not one that camn downloads", without("backbone.safetensors", elsewhere)
    bomb = zipped({"a.npy": bytes(2**23)})
    yield "unpacks to", changed(data={"a.npz": sha256_of(bomb)}) | {"a.npz": bomb}


def test_a_faulty_file_is_refused_with_its_cause_and_changes_nothing(members, home):
    def contents():
        return {path: path.is_file() and sha256_of(path) for path in home.rglob("*")}

    before = contents()
    for message, faulty in faults(members):
        with pytest.raises(camn.InputError, match=message):
            camn.add_model(io.BytesIO(zipped(faulty)), "plain", home=home, max_unpacked_mb=4)
    assert contents() == before
