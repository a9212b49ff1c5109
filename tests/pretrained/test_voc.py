"""The second shipped model."""

from camn import Segmenter
from camn.datasets import Dataset
from camn.evaluation.scoring import evaluate


def test_it_scores_on_val(shared_data, real_home):
    segmenter = Segmenter.load("voc", home=real_home, threads=1)
    assert evaluate(segmenter, Dataset(shared_data / "voc-subset"), "val").mean_iou >= 73
