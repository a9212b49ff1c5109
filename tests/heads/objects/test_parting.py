import numpy as np
import pytest

from camn.heads.objects.parting import FlowParting, Rules
from camn.images.runs import number_regions
from camn.teaching.objects.scenes import Labelled, Scene
from tests import tiny


def parting_for(labels, objects, min_area=0, is_parted=True):
    """A parting with the true flows."""
    pixels = np.zeros((*labels.shape, 3), np.uint8)
    scene = Scene.of(Labelled(pixels, labels, objects), np.zeros((2, 1, 1), np.float32), 1)
    rules = Rules(np.array([False, is_parted]), np.array([0, min_area], np.float32))
    return FlowParting(scene.targets[:2].astype(np.float32), rules)


def count(labels, parts):
    return len(np.unique(number_regions(256 * parts + labels)[0][labels == 1]))


@pytest.mark.parametrize("zoom", [1, 5])
def test_true_flows_give_the_true_objects_at_any_size(zoom):
    _, labels, objects = tiny.cells(0)
    large = labels.repeat(zoom, 0).repeat(zoom, 1)
    found, parts = parting_for(labels, objects).part(large)
    np.testing.assert_array_equal(found, large)
    pairs = np.unique([objects.ravel(), parts[::zoom, ::zoom].ravel()], axis=1)
    assert pairs.shape[1] == objects.max() + 1 == len(np.unique(parts))


def test_a_class_that_is_not_parted_stays_whole():
    _, labels, objects = tiny.cells(0)
    assert count(*parting_for(labels, objects, is_parted=False).part(labels)) == 9


def test_a_speck_takes_the_class_around_it_and_no_data_stays():
    _, labels, objects = tiny.cells(0)
    labels[-1] = 255
    speckled = labels.copy()
    speckled[:2, :2] = 1
    found, parts = parting_for(labels, objects, min_area=10).part(speckled)
    np.testing.assert_array_equal(found, labels)
    assert count(found, parts) == objects.max()
