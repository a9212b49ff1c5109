import numpy as np
import pytest

import camn
from camn.evaluation.metrics import ConfusionMatrix
from camn.evaluation.temperature import TemperatureFit
from tests import tiny


def test_logits_that_are_twice_too_large_get_a_temperature_of_two():
    random = np.random.default_rng(0)
    fit = TemperatureFit()
    for _ in range(20):
        logits = random.normal(0, 2, (4, 30, 40)).astype(np.float32)
        truth = (logits + random.gumbel(size=logits.shape)).argmax(0).astype(np.uint8)
        truth[:5] = 255
        fit.add(2 * logits, truth.repeat(3, 0).repeat(3, 1))
    assert fit.temperature() == pytest.approx(2, abs=0.06)
    assert fit.temperature(applied=0.5) == pytest.approx(1, abs=0.03)


def test_the_calibration_error_is_the_mean_gap_of_the_bins():
    truth, predicted = np.uint8([[0, 0, 0, 0, 255]]), np.uint8([[0, 1, 0, 0, 1]])
    confusion = ConfusionMatrix("ab")
    confusion.add(truth, predicted)
    confusion.add_confidence(truth, predicted, np.uint8([[255, 255, 153, 153, 255]]))
    assert confusion.scores().calibration_error == pytest.approx((50 + 40) / 2)


@pytest.mark.parametrize("name", ["tiny", "fine"])
def test_a_temperature_changes_the_confidence_and_no_label(name, tiny_home, fine_home, tmp_path):
    manifest, files, weights = camn.ModelStore(fine_home if name == "fine" else tiny_home).read(
        name
    )
    results = []
    for temperature in (1, 2):
        changed = manifest.model_copy(update={"temperature": temperature, "crf": None})
        camn.ModelStore(tmp_path).add("m", changed, files, weights)
        model = camn.Segmenter.load("m", home=tmp_path)
        results.append([model.segment(tiny.wires(50)[0], refine=e) for e in ("none", "crf")])
    (cold, cold_refined), (warm, warm_refined) = results
    np.testing.assert_allclose(2 * warm.logits, cold.logits)
    assert warm.confidence.mean() < cold.confidence.mean()
    np.testing.assert_array_equal(warm_refined.labels, cold_refined.labels)
