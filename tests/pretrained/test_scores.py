"""The built-in models keep their scores. `benchmarks.accuracy` scores the whole splits."""

import pytest

from camn import Dataset, Segmenter, evaluate
from camn.evaluation.metrics import ConfusionMatrix


@pytest.mark.parametrize(
    ("name", "folder", "split", "pixel_accuracy", "mean_iou"),
    [
        ("siftflow", "siftflow", "test", 92.99, 60.6),
        ("siftflow-fast", "siftflow", "test", 93.45, 60.6),
        ("voc", "voc-subset", "val", 94.26, 76.3),
        ("everyday", "everyday", "val", 69.73, 43.9),
    ],
)
def test_every_fifth_picture(name, folder, split, pixel_accuracy, mean_iou, shared_data, real_home):
    """The figures are float32's. The margins allow for int8, which varies with the processor."""
    segmenter = Segmenter.load(name, home=real_home, threads=1)
    dataset = Dataset(shared_data / folder)
    confusion = ConfusionMatrix(dataset.classes)
    for sample in dataset.split(split)[::5]:
        confusion.add(dataset.read(sample)[1], segmenter.segment(sample.picture_path).labels)
    assert confusion.scores().pixel_accuracy >= pixel_accuracy - 0.5
    assert confusion.scores().mean_iou >= mean_iou - 2.5


def test_siftflow_beats_the_paper_at_140_px(shared_data, real_home):
    segmenter = Segmenter.load("siftflow", home=real_home, threads=1)
    scores = evaluate(segmenter, Dataset(shared_data / "siftflow"), "test", size=140)
    assert scores.pixel_accuracy > 86.20
    assert scores.mean_iou > 45.22
