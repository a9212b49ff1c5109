"""The second shipped model."""

import shutil

import pytest

from camn import Segmenter
from camn.datasets import Dataset
from camn.evaluation.scoring import evaluate


def test_it_scores_on_val_with_the_backbone_that_siftflow_fetched(
    shared_data, real_home, tmp_path, monkeypatch
):
    shutil.copytree(real_home / "downloads", tmp_path / "downloads")
    monkeypatch.setattr("camn.store.hub._hub_download", lambda *_: pytest.fail("a second download"))
    segmenter = Segmenter.load("voc", home=tmp_path, threads=1)
    assert evaluate(segmenter, Dataset(shared_data / "voc-subset"), "val").mean_iou >= 73
