import pytest
import torch
from torch.nn import functional

from camn.training import losses

PIXEL_LOSSES = [losses.lovasz, lambda *pair: losses.cross_entropy(*pair, torch.ones(3))]


@pytest.mark.parametrize("loss", PIXEL_LOSSES)
@pytest.mark.parametrize("labels", [[0, 255, 2, 255], [255] * 4])
def test_only_labelled_pixels_get_a_gradient(loss, labels):
    logits, labels = torch.randn(4, 3, requires_grad=True), torch.tensor(labels)
    value = loss(logits, labels)
    value.backward()
    assert value.isfinite()
    assert torch.equal(logits.grad.ne(0).any(1), labels != 255)


def test_lovasz_of_certain_answers_is_one_minus_mean_iou():
    logits = 50.0 * functional.one_hot(torch.tensor([0, 0, 1, 1, 1]), 3)
    value = losses.lovasz(logits, torch.tensor([0, 0, 0, 1, 1]))
    assert value == pytest.approx(1 - 2 / 3)


def test_rare_classes_weigh_more_and_absent_ones_stay_finite():
    weights = losses.class_weights(torch.tensor([900, 100, 0]), 0.5)
    assert weights[1] / weights[0] == pytest.approx(3)
    assert 0.9 * weights[0] + 0.1 * weights[1] == pytest.approx(1)
    assert weights.isfinite().all()


def test_class_shares_leave_unlabelled_pixels_out():
    labels = torch.tensor([[[0, 0, 1, 255], [0, 1, 255, 255]]])
    assert losses.class_shares(labels, 2, 2).tolist() == [[[0.75, 0.25], [0, 0.25]]]


def test_attention_loss_wants_an_even_spread_over_the_own_class():
    shares = torch.tensor([[[1.0, 0], [1, 0], [0, 1], [0, 0]]])
    even = torch.tensor([[[0.5, 0.5, 0, 0], [0.5, 0.5, 0, 0], [0, 0, 1, 0], [1, 0, 0, 0]]])
    assert losses.attention_loss([even], shares, shares) == pytest.approx(0, abs=1e-6)
    for other in (torch.full((1, 4, 4), 0.25), torch.eye(4)[None]):
        assert losses.attention_loss([other], shares, shares) > 0.5


def test_a_set_is_content_with_any_of_its_classes():
    sets = torch.tensor([[True, True, False]])
    labels = torch.tensor([0, 3, 3, 255])
    inside, outside = (50.0 * functional.one_hot(torch.tensor([0, 0, n, 2]), 3) for n in (1, 2))
    assert losses.cross_entropy(inside, labels, torch.ones(3), sets) == pytest.approx(0, abs=1e-6)
    assert losses.cross_entropy(outside, labels, torch.ones(3), sets) > 5
    even = losses.cross_entropy(torch.zeros(1, 3), labels[1:2], torch.ones(3), sets)
    assert even.exp() == pytest.approx(3 / 2)
    assert losses.lovasz(inside, labels, sets) == pytest.approx(0, abs=1e-6)
    assert losses.lovasz(outside, torch.tensor([255, 255, 3, 2]), sets) == pytest.approx(0.5)
