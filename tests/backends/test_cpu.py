"""The rewritten graphs against the stored ones."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PIL import Image
from skimage import data

from camn import InputError, ModelStore, Segmenter
from camn.backends.cpu import precision, rewrites
from camn.backends.cpu.backend import AdaptiveSession, CpuBackend
from camn.backends.cpu.quantisation import weight_codes
from camn.backends.cpu.rewrites import rewrite
from camn.backends.editor import MICROSOFT, GraphEditor
from camn.backends.sessions import Session
from camn.store.models import PRETRAINED
from camn.system.threads import at_work
from tests.tiny import scene

PHOTO = Image.fromarray(data.rocket())


def operators(data, weights):
    rewrite(graph := GraphEditor(data, weights))
    nodes = onnx.load_from_string(graph.serialised()).graph.node
    return Counter(node.op_type for node in nodes)


def error(found, expected):
    return np.linalg.norm(found.astype(float) - expected) / np.linalg.norm(expected.astype(float))


@pytest.fixture(scope="module")
def stored(real_home):
    """A subclass compares unequal, so it shares no rewritten backbone."""
    model = ModelStore(real_home).read("siftflow")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rewrites, "rewrite", lambda graph: None)
        plain = type("Unmodified", (CpuBackend,), {})(threads=1)
        return Segmenter("siftflow", model, plain)


@pytest.fixture(scope="module")
def int8(real_home):
    return Segmenter.load("siftflow", home=real_home, device="cpu", threads=2, cpu_precision="int8")


@pytest.mark.parametrize(
    "name", sorted({e.name for e in PRETRAINED.iterdir()} - {"siftflow-large"})
)
def test_every_rewrite_finds_its_pattern_in_the_built_in_models(name, real_home):
    _, files, weights = ModelStore(real_home).read(name)
    found = operators(files["backbone.onnx"], weights)
    assert (found["MultiHeadAttention"], found["Softmax"], found["EyeLike"]) == (12, 0, 2)
    if b"Tanh" in files["episode.onnx"]:
        assert operators(files["episode.onnx"], None)["Unsqueeze"] == 0


def test_attention_with_a_real_mask_is_left_alone(real_home):
    _, files, weights = ModelStore(real_home).read("siftflow")
    model = onnx.load_from_string(files["backbone.onnx"])
    (comparison,) = (node for node in model.graph.node if node.op_type == "GreaterOrEqual")
    model.graph.initializer.append(numpy_helper.from_array(np.array(5), "five"))
    comparison.input[1] = "five"
    assert operators(model.SerializeToString(), weights)["Softmax"] == 12


def test_in_float32_only_the_rounding_differs(stored, real_home):
    tuned = Segmenter.load("siftflow", home=real_home, device="cpu", cpu_precision="fp32")
    found, expected = tuned.segment(PHOTO), stored.segment(PHOTO)
    assert tuned.precision == "fp32"
    assert error(found.logits, expected.logits) < 1e-3
    attentions = (each.attention(expected.record).weights for each in (tuned, stored))
    assert error(*attentions) < 1e-4


def test_merged_patches_keep_the_labels(stored, int8):
    assert int8.encoder.merge_distance
    assert (int8.segment(PHOTO).labels == stored.segment(PHOTO).labels).mean() > 0.97


def test_int8_is_near_float32(stored, int8, monkeypatch):
    monkeypatch.setattr(int8.encoder, "merge_distance", 0)
    found, expected = int8.segment(PHOTO), stored.segment(PHOTO)
    assert int8.precision == "int8"
    assert 0.005 < error(found.record.features.patches, expected.record.features.patches) < 0.1
    assert (found.labels == expected.labels).mean() > 0.97


@pytest.mark.parametrize("color", ["black", "white"])
def test_a_blank_picture_gets_finite_scores(color, int8):
    assert np.isfinite(int8.segment(Image.new("RGB", (400, 100), color)).logits).all()


def test_side_by_side_runs_give_the_bits_of_runs_alone(int8, monkeypatch):
    alone = int8.segment(PHOTO).logits
    monkeypatch.setattr(Session, "run", spied(Session.run, used := []))
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(int8.segment, [PHOTO] * 3))
    assert Session in used
    assert all(np.array_equal(each.logits, alone) for each in together)


def test_a_pass_takes_one_thread_while_another_core_does_other_work(int8, monkeypatch):
    monkeypatch.setattr(Session, "run", spied(Session.run, used := []))
    pixels = int8.manifest.preprocessing(PHOTO)
    with at_work(), ThreadPoolExecutor(1) as pool:
        pool.submit(int8.encoder.extract, pixels).result()
    with at_work():
        int8.encoder.extract(pixels)
    assert used == [Session, AdaptiveSession]


def spied(method, kinds):
    return lambda self, **inputs: kinds.append(type(self)) or method(self, **inputs)


def test_the_largest_codes_do_not_saturate():
    """With plain 8-bit weights, AVX2's kernel gets these sums wrong."""
    weights = np.random.default_rng(0).uniform(-1, 1, (32, 65)).astype(np.float32)
    weights[0], weights[1], weights[2] = 1, -1, 0
    codes, scales = weight_codes(weights)
    assert np.abs(codes.T * scales[:, None] - weights).max() <= 1 / 126
    assert np.abs(codes[:-1:2].astype(int) + codes[1::2]).max() <= 128
    node = helper.make_node("MatMulIntegerToFloat", [*"xw11"], ["y"], domain=MICROSOFT)
    graph = helper.make_graph(
        [node],
        "product",
        [helper.make_tensor_value_info("x", onnx.TensorProto.UINT8, None)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(codes, "w"), numpy_helper.from_array(np.float32(1), "1")],
    )
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid(MICROSOFT, 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    (sums,) = Session(model.SerializeToString(), "cpu").run(x=np.full((8, 65), 255, np.uint8))
    np.testing.assert_array_equal(sums[0], 255 * codes.sum(0))


@pytest.mark.parametrize(
    ("extensions", "expected"), [(["X86_V3"], "int8"), (["ASIMDDP"], "int8"), (["X86_V2"], "fp32")]
)
def test_auto_follows_the_processor(extensions, expected, real_home, monkeypatch):
    monkeypatch.setattr(precision, "vector_extensions", lambda: extensions)
    assert Segmenter.load("siftflow", home=real_home, device="cpu", threads=1).precision == expected


def test_a_user_s_model_is_quantised_only_on_request(real_home, tmp_path, monkeypatch):
    (tmp_path / "backbones").symlink_to(real_home / "backbones")
    ModelStore(tmp_path).install(PRETRAINED / "siftflow", "mine")
    assert Segmenter.load("mine", home=tmp_path, device="cpu", threads=1).precision == "fp32"
    monkeypatch.setenv("CAMN_CPU_PRECISION", "int8")
    assert Segmenter.load("mine", home=tmp_path, device="cpu", threads=1).precision == "int8"


def test_a_convolutional_backbone_stays_in_float32(segmenter, tiny_home):
    asked, picture = Segmenter.load("tiny", home=tiny_home, cpu_precision="int8"), scene(0)[0]
    assert asked.precision == "fp32"
    assert np.array_equal(asked.segment(picture).logits, segmenter.segment(picture).logits)


def test_an_unknown_precision_is_refused(tiny_home):
    with pytest.raises(InputError, match="auto, fp32 or int8"):
        Segmenter.load("tiny", home=tiny_home, cpu_precision="int4")
