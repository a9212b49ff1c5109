import numpy as np

import camn
from camn.evaluation.crf_choice import OFF, CrfChoice
from camn.training.checkpoint import Checkpoint
from tests import tiny


def choose(home, truth_of):
    segmenter = camn.Segmenter.load("tiny", home=home)
    choice = CrfChoice(segmenter, tiny.CLASSES)
    for seed in range(2):
        picture, truth = tiny.scene(seed, 128, 128)
        result = segmenter.segment(picture)
        choice.add(result, truth_of(result, truth))
    choice.store(camn.ModelStore(home), camn.Reporter())
    stored = camn.Segmenter.load("tiny", home=home)
    assert stored.fingerprint != segmenter.fingerprint
    return stored


def test_a_crf_that_helps_is_stored_and_used(home):
    segmenter = choose(home, lambda result, truth: truth)
    picture, truth = tiny.scene(5, 128, 128)
    plain, refined = (segmenter.segment(picture, refine=each) for each in ("none", "crf"))
    assert (refined.labels != truth).sum() < (plain.labels != truth).sum() / 2
    assert not refined.notices


def test_a_crf_that_loses_is_turned_off_and_says_so(home):
    segmenter = choose(home, lambda result, truth: result.labels)
    assert segmenter.manifest.crf == OFF
    picture, _ = tiny.scene(5, 128, 128)
    refined = segmenter.segment(picture, refine="crf")
    np.testing.assert_array_equal(refined.labels, segmenter.segment(picture).labels)
    assert [each.code for each in refined.notices] == ["crf_unused"]
    assert not segmenter.relabel(refined.record).notices


def test_training_stores_its_choice_in_the_model_and_the_checkpoint(fine, fine_home, wires):
    (path,) = fine_home.glob("checkpoints/*.pt")
    assert Checkpoint.load(path).crf == fine.manifest.crf is not None
    plain, refined = (camn.evaluate(fine, wires, "val", refine=each) for each in ("none", "crf"))
    assert refined.mean_iou >= plain.mean_iou
    assert (
        f"<b>{plain.boundary_iou:.1f}</b>boundary IoU"
        in (fine_home / "reports/fine.html").read_text()
    )
