import copy
import dataclasses
from pathlib import Path

import pytest
import torch

from camn import InputError, Segmenter
from camn.errors import ExportError
from camn.network.backbones import find_backbone
from camn.store.models import ModelStore, check_own_name
from camn.training import export as exporting
from camn.training.checkpoint import Checkpoint, build_head
from camn.training.recipe import Recipe
from tests import tiny


def test_what_a_model_needs_travels_with_it(segmenter):
    manifest = segmenter.manifest
    assert manifest.format_version == 1
    assert [each.name for each in manifest.classes] == tiny.CLASSES
    assert len({each.color for each in manifest.classes}) == 3
    assert manifest.preprocessing == tiny.SPEC.preprocessing(tiny.RECIPE.size)
    assert manifest.provenance["recipe"] == tiny.RECIPE.model_dump() | {"views": 4}
    assert manifest.provenance["export_agreement"] >= 0.999


def test_the_real_backbone_exports_without_its_weights_or_any_path(checkpoint, real_home, home):
    recipe = Recipe(size=84, episodes=1, width=16)
    spec = find_backbone(recipe.backbone)
    spec.weights.path(home).parent.mkdir()
    spec.weights.path(home).hardlink_to(spec.weights.path(real_home))
    torch.manual_seed(0)
    dataclasses.replace(
        Checkpoint.load(checkpoint),
        recipe=recipe,
        preprocessing=spec.preprocessing(recipe.size),
        weights=build_head(recipe, 3).state_dict(),
    ).save(home / "real.pt")
    exporting.export(home / "real.pt", "real", home)
    graphs = b"".join(path.read_bytes() for path in home.glob("models/real/*/*.onnx"))
    assert 10_000 < len(graphs) < 2_000_000
    assert b"site-packages" not in graphs
    assert bytes(Path(exporting.__file__).parent) not in graphs


@pytest.mark.parametrize("part", ["decoder.classify_fine.weight", "memory.episode.score_weights"])
def test_graphs_that_differ_from_torch_are_not_installed(part, checkpoint, home, monkeypatch):
    trace = exporting.trace

    def faulty(backbone, weights, head, preprocessing):
        head = copy.deepcopy(head)
        head.state_dict()[part].neg_()
        return trace(backbone, weights, head, preprocessing)

    monkeypatch.setattr(exporting, "trace", faulty)
    before = sorted(home.rglob("*")), ModelStore(home).manifest("tiny")
    with pytest.raises(ExportError, match="Nothing was installed"):
        exporting.export(checkpoint, "tiny", home)
    assert (sorted(home.rglob("*")), Segmenter.load("tiny", home=home).manifest) == before


@pytest.mark.parametrize("name", ["siftflow", "SiftFlow", "../up", "", "a/b", ".hidden"])
def test_reserved_and_unsafe_names_are_refused(name, checkpoint, home):
    with pytest.raises(InputError, match=r"built-in|not a valid name"):
        exporting.export(checkpoint, name, home)


def test_a_name_that_the_user_had_before_it_was_reserved_can_be_retrained(home):
    with pytest.raises(InputError, match="built-in"):
        check_own_name("voc", home)
    (home / "models/tiny").rename(home / "models/voc")
    check_own_name("voc", home)
