import dataclasses
from pathlib import Path

import onnx
import pytest
import torch
from onnx import numpy_helper

from camn import InputError, Segmenter
from camn.backends.cpu.backend import CpuBackend
from camn.errors import ExportError
from camn.store.models import ModelStore, check_own_name
from camn.training import export as exporting
from camn.training.checkpoint import Checkpoint, build_head
from camn.training.graphs import trace_backbone
from camn.training.network.backbones import find_backbone
from camn.training.recipe import Recipe
from tests import tiny
from tests.backends.test_cpu import operators


def test_what_a_model_needs_travels_with_it(segmenter):
    manifest = segmenter.manifest
    assert manifest.format_version == 7
    assert [each.name for each in manifest.classes] == tiny.CLASSES
    assert len({each.color for each in manifest.classes}) == 3
    assert manifest.preprocessing == tiny.SPEC.preprocessing(tiny.RECIPE.size)
    assert manifest.provenance["recipe"] == tiny.RECIPE.model_dump() | {"views": 4}
    assert manifest.provenance["export_agreement"] >= 0.999


def test_the_real_backbone_exports_without_its_weights_or_any_path(checkpoint, real_home, home):
    recipe = Recipe(size=84, episodes=1, width=16)
    spec = find_backbone(recipe.backbone)
    spec.weights.path(home).hardlink_to(spec.weights.path(real_home))
    torch.manual_seed(0)
    dataclasses.replace(
        Checkpoint.load(checkpoint),
        recipe=recipe,
        preprocessing=spec.preprocessing(recipe.size),
        weights=build_head(recipe, 3).state_dict(),
        familiarity=None,
    ).save(home / "real.pt")
    exporting.export(home / "real.pt", "real", home)
    graphs = b"".join(path.read_bytes() for path in home.glob("models/real/*/*.onnx"))
    assert 10_000 < len(graphs) < 2_000_000
    assert b"site-packages" not in graphs
    assert bytes(Path(exporting.__file__).parent) not in graphs
    real, built_in = (ModelStore(home).manifest(name) for name in ("real", "siftflow"))
    assert real.graphs["backbone"] == built_in.graphs["backbone"]


def test_a_transformer_traces_to_a_graph_that_the_cpu_back_end_can_rewrite(real_home, monkeypatch):
    """As for a fine-tuned one. Two of its blocks are enough."""
    spec = find_backbone("dinov2-small")
    backbone = spec.load(real_home)
    del backbone.model.encoder.layer[2:]
    monkeypatch.setattr(backbone, "forward", lambda p: (out := backbone.model(p)[0][:, None], -out))
    weights, preprocessing = spec.weights.fetch(real_home), spec.preprocessing(84)
    graph = trace_backbone(backbone, weights, preprocessing)
    assert len(graph) < 100_000
    assert operators(graph, weights)["MultiHeadAttention"] == 2
    pixels = preprocessing(tiny.scene(0)[0])
    found = CpuBackend(1).load_backbone(graph, weights).run(pixels, print).deep
    torch.testing.assert_close(
        torch.from_numpy(found), backbone(torch.from_numpy(pixels))[0], atol=1e-3, rtol=1e-3
    )


@pytest.fixture
def traced(tiny_home, monkeypatch):
    """The graphs of `tiny` by name. An export takes these, and does not trace them again."""
    files = ModelStore(tiny_home).read("tiny").files
    graphs = {name.removesuffix(".onnx"): data for name, data in files.items() if ".onnx" in name}
    monkeypatch.setattr(exporting, "trace_backbone", lambda *_: graphs["backbone"])
    monkeypatch.setattr(exporting, "trace_head", lambda *_: graphs)
    return graphs


def test_both_sides_see_the_same_pixels_of_a_large_picture(traced, checkpoint, home, tmp_path):
    """Reduced, 1100x1855 rounds to just over the working area, and must not be reduced again."""
    tiny.scene(0, 1100, 1855)[0].save(tmp_path / "tall.bmp")
    manifest = exporting.export(checkpoint, "again", home, [tmp_path / "tall.bmp"])
    assert manifest.provenance["export_agreement"] >= 0.999


@pytest.mark.parametrize(
    "part", [("decoder", "classify_fine.weight"), ("episode", "score_weights")]
)
def test_graphs_that_differ_from_torch_are_not_installed(part, traced, checkpoint, home):
    graph, name = part
    model = onnx.load_from_string(traced[graph])
    (tensor,) = (each for each in model.graph.initializer if each.name.endswith(name))
    tensor.CopyFrom(numpy_helper.from_array(-numpy_helper.to_array(tensor), tensor.name))
    traced[graph] = model.SerializeToString()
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
