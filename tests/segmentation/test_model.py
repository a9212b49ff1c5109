"""One backbone under many heads."""

import gc
import weakref

import pytest

from camn import Segmenter, UnavailableError
from camn.backends.cpu.backend import CpuBackend
from camn.segmentation import model
from tests import tiny


@pytest.fixture
def loads(monkeypatch):
    """A weak reference to each backbone that is loaded, starting with none in memory."""
    real, loaded = CpuBackend.load_backbone, []

    def spy(*arguments):
        loaded.append(weakref.ref(backbone := real(*arguments)))
        return backbone

    monkeypatch.setattr(model, "_backbones", weakref.WeakValueDictionary())
    monkeypatch.setattr(CpuBackend, "load_backbone", spy)
    return loaded


def test_the_built_in_models_share_one_backbone_which_goes_with_the_last(real_home, loads):
    names = ("siftflow", "siftflow-fast", "voc")
    segmenters = [Segmenter.load(name, home=real_home, device="cpu") for name in names]
    assert len(loads) == 1
    del segmenters[:2]
    gc.collect()
    assert segmenters.pop().segment(tiny.scene(0)[0]).record.model == "voc"
    gc.collect()
    assert loads[0]() is None


def test_each_model_is_told_of_its_own_passes(tiny_home, loads):
    passes = {"tiny": [], "plain": []}
    first, _ = (
        Segmenter.load(name, home=tiny_home, device="cpu", on_batch=each.append)
        for name, each in passes.items()
    )
    first.segment(tiny.scene(0)[0])
    assert (len(loads), passes) == (1, {"tiny": [1], "plain": []})


@pytest.mark.parametrize(
    "error", [MemoryError(), OSError(24, "Too many open files"), RuntimeError("std::bad_alloc")]
)
def test_a_lack_of_resources_is_not_called_damage(error, tiny_home, monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr(CpuBackend, "load_graph", fail)
    with pytest.raises(UnavailableError) as caught:
        Segmenter.load("tiny", home=tiny_home, device="cpu")
    assert caught.value.code == "out_of_resources"
