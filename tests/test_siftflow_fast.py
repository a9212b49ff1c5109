"""The quick shipped model, and the peer that the speed benchmark compares with."""

import numpy as np
from PIL import Image
from skimage import data

from benchmarks.photos import pixels_of
from benchmarks.speed.peer import running_peer
from camn import Segmenter
from camn.datasets import Dataset
from camn.runtime.evaluation import evaluate
from camn.runtime.store import ModelStore
from tests.tiny import encode


def test_it_beats_the_paper_on_the_test_split(shared_data, real_home):
    segmenter = Segmenter.load("siftflow-fast", home=real_home, threads=1)
    scores = evaluate(segmenter, Dataset(shared_data / "siftflow"), "test")
    assert scores.pixel_accuracy > 86.20
    assert scores.mean_iou > 45.22


def test_it_has_siftflow_s_ids_and_colours(tmp_path):
    store = ModelStore(tmp_path)
    assert store.manifest("siftflow-fast").classes == store.manifest("siftflow").classes


def test_the_peer_gives_the_labels_of_the_float32_model(real_home, monkeypatch):
    monkeypatch.setenv("CAMN_HOME", str(real_home))
    photo = encode(Image.fromarray(data.rocket()))
    expected = Segmenter.load("siftflow-fast", device="cpu", cpu_precision="fp32").segment(photo)
    with running_peer("siftflow-fast", "cpu", workers=1, threads=1) as peer:
        answer = peer.client.post("/segment", files={"image": photo}).raise_for_status()
    assert len(np.unique(expected.labels)) > 1
    assert (pixels_of(answer.content) == expected.labels).mean() > 0.999
