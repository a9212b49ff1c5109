"""The GPU's graphs and batching, on the CPU provider."""

import itertools
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from benchmarks.half_precision import RoundedBackend, stored_in_half
from camn import ModelStore, Segmenter, UnavailableError
from camn.backends import devices
from camn.backends.cpu.backend import CpuBackend
from camn.backends.cuda import backend
from camn.backends.cuda.backend import CudaBackend
from camn.backends.cuda.batcher import Batcher
from camn.backends.cuda.float16 import to_float16
from camn.backends.cuda.score_map import DeviceScoreMap
from camn.backends.cuda.session import as_input
from camn.backends.cuda.tensors import MapOnDevice
from camn.backends.gpu_health import GpuError
from camn.backends.sessions import Session
from camn.backends.upsampling import HostScoreMap
from camn_service.cli.diagnosis import compare, compare_under_load, generated_landscape
from tests.tiny import scene
from tests.waiting import wait_until


def on_device(home, name, kind=CudaBackend):
    stored = ModelStore(home).read(name)
    return Segmenter(name, stored, kind(device="cpu"))


def test_the_shipped_model_keeps_its_labels_in_float16(real_home):
    picture, half = generated_landscape(), on_device(real_home, "siftflow", RoundedBackend)
    full = Segmenter.load("siftflow", home=real_home, device="cpu", cpu_precision="fp32")
    found, expected = (each.segment(picture, refine="none", size=336) for each in (half, full))
    assert (found.labels == expected.labels).mean() > 0.995
    assert 0 < np.abs(found.logits - expected.logits).max() < 0.5
    weights = (each.attention(found.record).weights for each in (half, full))
    assert np.abs(np.subtract(*weights)).sum() < 0.02


def test_the_check_of_float16_sees_an_overflow():
    text = """<ir_version: 10, opset_import: ["" : 20]>
    g (float[N] x) => (float[N] y) { a = Exp(x) b = Sqrt(a) y = Log(b) }"""
    graph = onnx.parser.parse_model(text).SerializeToString()
    rounded = stored_in_half(to_float16(graph)).SerializeToString()
    (found,) = Session(rounded, "cpu").run(x=np.float32([2, 20]))
    assert found.tolist() == [pytest.approx(1, 0.01), np.inf]


def test_the_shipped_graphs_have_no_convolution_left(real_home):
    _, files, weights = ModelStore(real_home).read("siftflow")
    for name in ("backbone.onnx", "decoder.onnx"):
        assert "Conv" in {node.op_type for node in onnx.load_from_string(files[name]).graph.node}
        assert "Conv" not in {node.op_type for node in to_float16(files[name], weights).graph.node}


def test_the_weights_are_float16(tiny_home):
    _, files, weights = ModelStore(tiny_home).read("tiny")
    tensors = to_float16(files["backbone.onnx"], weights).graph.initializer
    kinds = {each.data_type for each in tensors if np.prod(each.dims) > 8}
    assert kinds == {onnx.TensorProto.FLOAT16}


@pytest.mark.parametrize("name", ["tiny", "plain"])
def test_batches_of_mixed_shapes_give_each_caller_its_own_labels(name, tiny_home, monkeypatch):
    half = on_device(tiny_home, name)
    pictures, sizes = [scene(seed, 96 if seed % 4 else 64)[0] for seed in range(16)], []

    def note(size):
        waiting = half.encoder.backbone.batcher._waiting
        wait_until(lambda: sizes or len(waiting) == len(pictures) - size)
        sizes.append(size)

    half.encoder.on_batch = note
    monkeypatch.delattr(DeviceScoreMap, "logits")  # they stay on the device
    with ThreadPoolExecutor(len(pictures)) as pool:
        results = list(pool.map(half.segment, pictures))
    assert (sum(sizes), max(sizes)) == (16, 8)
    full = Segmenter.load(name, home=tiny_home, device="cpu")
    for picture, result in zip(pictures, results, strict=True):
        expected = full.segment(picture)
        assert (result.labels == expected.labels).mean() >= 0.995
        assert [each.name for each in result.classes] == [each.name for each in expected.classes]


@pytest.mark.parametrize("size", [(1, 1), (300, 200), (1100, 513)])
def test_maps_finished_on_the_device_are_the_host_s(size, tiny_home):
    half = on_device(tiny_home, "tiny")
    device = half.head.answer(half.segment(scene(0, 96)[0]).record.features, 3)
    host = HostScoreMap(device.logits())
    assert (device.labels(*size) == host.labels(*size)).mean() > 0.9999
    assert np.abs(device.confidence(*size) - host.confidence(*size).astype(int)).max() <= 1


def test_the_temperature_is_applied_without_a_copy_to_the_host(tiny_home, monkeypatch):
    stored = ModelStore(tiny_home).read("tiny")
    warm = stored._replace(manifest=stored.manifest.model_copy(update={"temperature": 3}))
    half = Segmenter("warm", warm, CudaBackend(device="cpu"))
    full = Segmenter("warm", warm, CpuBackend(1))
    features = full.segment(scene(0, 96)[0]).record.features
    monkeypatch.delattr(CudaBackend, "download")
    found, expected = (each.head.answer(features, 3) for each in (half, full))
    np.testing.assert_allclose(found.logits(), expected.logits(), atol=0.05)
    np.testing.assert_allclose(
        np.int16(found.confidence(99, 70)), expected.confidence(99, 70), atol=2
    )


def test_a_large_picture_goes_through_the_episodes_in_chunks(segmenter, tiny_home, monkeypatch):
    half, queries = on_device(tiny_home, "tiny"), []
    episode = half.head._episode

    def note(**inputs):
        queries.append(inputs["reference"].shape()[1])
        return episode(**inputs)

    half.head._episode = note
    monkeypatch.setattr(CudaBackend, "chunk", 100)
    picture, _ = scene(3, 200, 200)
    found, expected = (each.segment(picture, size=200, episodes=1) for each in (half, segmenter))
    assert (max(queries), sum(queries)) == (100, found.record.features.extent.patches)
    assert (found.labels == expected.labels).mean() > 0.995


def test_the_feature_maps_stay_on_the_device(segmenter, tiny_home, monkeypatch):
    monkeypatch.delattr(MapOnDevice, "__array__")
    picture, _ = scene(0, 96)
    found, expected = (each.segment(picture) for each in (on_device(tiny_home, "tiny"), segmenter))
    assert (found.labels == expected.labels).mean() >= 0.995
    assert found.familiarity == pytest.approx(expected.familiarity, abs=0.01)


def test_a_head_s_graphs_run_in_batches_and_mix_no_answers(tiny_home, monkeypatch):
    sizes, together = [], backend.run_together

    def slow(session, device, items):
        sizes.append(len(items))
        time.sleep(0.02)  # so that other calls arrive meanwhile
        return together(session, device, items)

    monkeypatch.setattr(backend, "run_together", slow)
    half = on_device(tiny_home, "tiny")
    features = [half.segment(scene(seed, 96)[0]).record.features for seed in range(7)]
    alone = [half.head.answer(each, 3).logits() for each in features]
    sizes.clear()
    with ThreadPoolExecutor(len(features)) as pool:
        batched = list(pool.map(lambda each: half.head.answer(each, 3).logits(), features))
    assert max(sizes) >= 4
    np.testing.assert_allclose(batched, alone, atol=0.05)


def test_large_pictures_make_smaller_batches():
    sizes = []

    def run(batch):
        wait_until(lambda: sizes or len(batcher._waiting) + len(batch) == 5)
        return [list(each.values()) for each in batch]

    batcher = Batcher(run)
    with ThreadPoolExecutor(5) as pool:
        for _ in range(5):
            pool.submit(
                batcher, {"x": as_input(np.zeros((1, 3, 896, 896), np.uint8))}, sizes.append
            )
    assert (sum(sizes), max(sizes)) == (5, 2)


def test_a_batch_that_does_not_fit_runs_one_item_at_a_time():
    tried = []

    def run(batch):
        wait_until(lambda: tried or len(batcher._waiting) + len(batch) == 5)
        tried.append(len(batch))
        values = [each["x"].numpy().item() for each in batch]
        if len(batch) > 1 or values == [3]:
            raise GpuError("The GPU is full.", "gpu_full")
        return [values]

    batcher = Batcher(run)
    with ThreadPoolExecutor(5) as pool:
        calls = [pool.submit(batcher, {"x": as_input(np.full((1, 1), e))}) for e in range(5)]
    assert max(tried) > 1
    assert calls.pop(3).exception().code == "gpu_full"
    assert [each.result() for each in calls] == [[0], [1], [2], [4]]


def test_a_batch_is_padded_to_a_fixed_size_and_its_failure_is_its_own():
    shapes, release = [], threading.Event()

    def run(batch):
        joined = np.concatenate([each["x"].numpy() for each in batch])
        shapes.append(joined.shape)
        assert release.wait(60)
        if joined.shape[1] == 2:
            raise MemoryError
        return [[2 * each] for each in joined]

    batcher = Batcher(run)
    with ThreadPoolExecutor(4) as pool:
        doomed = pool.submit(batcher, {"x": as_input(np.zeros((1, 2)))})
        wait_until(lambda: shapes)
        others = [
            pool.submit(batcher, {"x": as_input(np.full((1, 1), number))}) for number in range(3)
        ]
        wait_until(lambda: len(batcher._waiting) == 3)
        release.set()
    assert isinstance(doomed.exception(), MemoryError)
    assert [each.result()[0].item() for each in others] == [0, 2, 4]
    assert shapes == [(1, 2), (4, 1)]


@pytest.mark.skipif(devices.has_cuda_build(), reason="has a GPU build")
@pytest.mark.parametrize("fault", ["there is no NVIDIA driver", None])
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_auto_warns_once_and_cuda_refuses(fault, tiny_home, monkeypatch, caplog):
    """With no fault of the driver, the provider itself fails to load."""
    monkeypatch.setattr(devices, "has_cuda_build", lambda: True)
    monkeypatch.setattr(devices, "cuda_fault", lambda: fault)
    with caplog.at_level(logging.WARNING):
        used = [Segmenter.load(name, home=tiny_home).device for name in ("tiny", "plain")]
    assert (used, len(caplog.records)) == (["cpu", "cpu"], 1)
    with pytest.raises(UnavailableError, match=f"{fault or 'cuDNN'}.*CAMN_DEVICE=cpu") as caught:
        Segmenter.load("tiny", home=tiny_home, device="cuda")
    assert str(caught.value).count("CUDA is not usable") == 1


def test_the_doctor_s_comparison_can_fail(segmenter, tiny_home, monkeypatch):
    half = on_device(tiny_home, "tiny")
    assert compare(half, segmenter, scene(0)[0])[0] == "ok"
    monkeypatch.setattr(DeviceScoreMap, "labels", lambda _, *size: np.zeros(size, np.uint8))
    assert compare(half, segmenter, scene(0)[0])[0] == "failed"


@pytest.mark.parametrize("spoilt", ["labels", "confidence"])
def test_the_doctor_sees_one_wrong_answer_under_load(spoilt, tiny_home, monkeypatch):
    half, (picture, _) = on_device(tiny_home, "tiny"), scene(0)
    assert compare_under_load(half, picture, 4)[0] == "ok"
    right, calls = getattr(DeviceScoreMap, spoilt), itertools.count()

    def once_wrong(scores, *size):
        answer = right(scores, *size)
        return answer // 2 if next(calls) == 20 else answer

    monkeypatch.setattr(DeviceScoreMap, spoilt, once_wrong)
    assert compare_under_load(half, picture, 4)[0] == "failed"


@pytest.mark.parametrize(
    ("status", "version", "message"), [(100, 13000, "finds no GPU"), (0, 12080, "is for CUDA 12")]
)
def test_the_driver_s_faults_are_named(status, version, message, monkeypatch):
    def get_version(reference):
        reference._obj.value = version

    driver = SimpleNamespace(cuInit=lambda _: status, cuDriverGetVersion=get_version)
    monkeypatch.setattr(devices, "has_cuda_build", lambda: True)
    monkeypatch.setattr(devices.ctypes, "CDLL", lambda _: driver)
    assert message in devices.cuda_fault.__wrapped__()
