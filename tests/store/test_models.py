import shutil

import pytest

from camn import NotFoundError, Segmenter, UnavailableError
from camn.store import models as store
from camn.store.models import ModelStore


def test_an_upgrade_replaces_the_assembled_copy(home, head_of, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "PRETRAINED", tmp_path / "pretrained")
    head_of("tiny", tmp_path / "pretrained/shipped")
    assert "shipped" in ModelStore(home).names()
    _, old = ModelStore(home).open("shipped")
    head_of("plain", tmp_path / "pretrained/shipped")
    assert Segmenter.load("shipped", home=home).manifest.episodes == 0
    assert not old.exists()


def test_a_new_built_in_name_leaves_a_users_model_alone(home, head_of, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "PRETRAINED", head_of("plain", tmp_path / "pretrained/tiny").parent)
    assert Segmenter.load("tiny", home=home).manifest.episodes == 3


def test_a_built_in_model_mends_what_a_kill_left(home, head_of, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "PRETRAINED", head_of("tiny", tmp_path / "pretrained/m").parent)
    _, folder = ModelStore(home).open("m")
    whole = {path: path.read_bytes() for path in folder.iterdir()}
    (folder / "backbone.safetensors").rename(folder / ".backbone.safetensors.1.partial")
    (folder / "decoder.onnx").write_bytes(b"half")
    ModelStore(home).open("m")
    assert {path: path.read_bytes() for path in folder.iterdir()} == whole


def test_a_failed_install_keeps_the_old_model(home, head_of):
    head = head_of("plain")
    (head / "decoder.onnx").unlink()
    with pytest.raises(UnavailableError):
        ModelStore(home).install(head, "tiny")
    assert Segmenter.load("tiny", home=home).manifest.episodes == 3


def test_a_model_folder_works_alone_in_another_home(tiny_home, tmp_path, segmenter):
    shutil.copytree(tiny_home / "models/tiny", tmp_path / "models/moved")
    assert Segmenter.load("moved", home=tmp_path).manifest == segmenter.manifest


def test_a_damaged_file_is_named(home):
    (path,) = home.glob("models/tiny/*/episode.onnx")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(UnavailableError, match=r"episode\.onnx"):
        ModelStore(home).open("tiny")


@pytest.mark.parametrize(
    ("text", "message"), [("{", "not a readable"), ('{"format_version": 9}', "Upgrade camn")]
)
def test_an_unreadable_manifest_hides_no_other_model(text, message, home):
    (home / "models/tiny/manifest.json").write_text(text)
    with pytest.raises(UnavailableError, match=message):
        ModelStore(home).open("tiny")
    assert list(ModelStore(home).manifests()) == ["plain", "siftflow", "siftflow-fast", "voc"]


@pytest.mark.parametrize("name", ["absent", "../models/tiny", "tiny/", "\0"])
def test_a_model_is_a_name_never_a_path(name, tiny_home):
    with pytest.raises(NotFoundError, match="plain, siftflow, siftflow-fast, tiny"):
        ModelStore(tiny_home).open(name)
