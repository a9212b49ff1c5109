"""Token merging in the real backbone."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from skimage import data

from camn import ModelStore, Segmenter
from camn.backends.cpu.merging import add_merging
from camn.backends.cpu.rewrites import rewrite
from camn.backends.editor import GraphEditor
from camn.backends.sessions import Session
from camn.encoders.encoder import DINOV2_SMALL, Encoder
from camn.encoders.sam2 import SAM2_TINY

PHOTO = Image.fromarray(data.rocket())


def session_of(weights, merges):
    rewrite(graph := GraphEditor(DINOV2_SMALL.graph, weights))
    if merges:
        assert add_merging(graph)
    graph.inline_tensors()
    return Session(graph.serialised(), "cpu", 1)


@pytest.fixture(scope="module")
def weights(real_home):
    return DINOV2_SMALL.weights.fetch(real_home)


@pytest.fixture(scope="module")
def plain(weights):
    session = session_of(weights, merges=False)
    return lambda pixels: session.run(pixels=pixels)[0]


@pytest.fixture(scope="module")
def merged(weights):
    """In float32, so that only the merging differs."""
    session = session_of(weights, merges=True)
    return lambda pixels, distance: session.run(
        pixels=pixels, merge_distance=np.array(distance, np.float32)
    )[0]


def tokens_in(deep):
    return np.unique(deep[0].reshape(deep.shape[1], -1), axis=1).shape[1]


def cosines(one, other):
    return (one * other).sum(1) / np.linalg.norm(one, axis=1) / np.linalg.norm(other, axis=1)


@pytest.mark.parametrize("grid", [(1, 1), (1, 2), (3, 3), (12, 17)])
def test_at_distance_0_only_the_rounding_differs(grid, plain, merged):
    pixels = DINOV2_SMALL.preprocessing(PHOTO, grid)
    np.testing.assert_allclose(merged(pixels, 0), plain(pixels), atol=2e-3)


@pytest.mark.parametrize("grid", [(1, 1), (1, 2), (5, 4)])
def test_every_patch_has_features_however_many_merge(grid, merged):
    deep = merged(DINOV2_SMALL.preprocessing(Image.new("RGB", (9, 9)), grid), 1)
    assert deep.shape[2:] == grid
    assert np.isfinite(deep).all()


def test_a_sky_merges_and_a_small_thing_in_it_does_not(plain, merged):
    sky = Image.new("RGB", (238, 238), (120, 170, 230))
    sky.paste(Image.fromarray(data.chelsea()).resize((14, 14)), (5 * 14, 8 * 14))
    pixels = DINOV2_SMALL.preprocessing(sky, (17, 17))
    deep = merged(pixels, 0.2)
    assert tokens_in(deep) < 17**2 / 3
    assert (deep == deep[..., 8:9, 5:6]).all(1).sum() == 1
    assert cosines(deep, plain(pixels))[0, 8, 5] > 0.8


def test_a_busy_photo_keeps_more_tokens_than_a_plain_one(merged):
    busy, open_sky = (
        tokens_in(merged(DINOV2_SMALL.preprocessing(each, (17, 17)), 0.2))
        for each in (Image.fromarray(data.astronaut()), PHOTO)
    )
    assert open_sky < busy < 17**2


def test_a_token_counts_for_all_of_its_patches(plain, merged, weights, monkeypatch):
    pixels = DINOV2_SMALL.preprocessing(PHOTO, (17, 17))
    monkeypatch.setattr(
        "camn.backends.cpu.merging._weighted_attention", lambda graph, node, _: graph.add_copy(node)
    )
    unweighted, _ = session_of(weights, merges=True).run(
        pixels=pixels, merge_distance=np.array(0.2, np.float32)
    )
    exact = plain(pixels)
    assert cosines(merged(pixels, 0.2), exact).mean() > cosines(unweighted, exact).mean()


def test_another_transformer_is_left_alone():
    graph = GraphEditor(SAM2_TINY.graph)
    before = graph.serialised()
    assert not add_merging(graph)
    assert graph.serialised() == before


def test_models_that_merge_and_others_share_one_backbone(real_home):
    options = {"home": real_home, "device": "cpu", "threads": 2, "cpu_precision": "int8"}
    merging, whole = Segmenter.load("siftflow", **options).encoder, Encoder.load(**options)
    assert merging.backbone is whole.backbone
    pixels = DINOV2_SMALL.preprocessing(PHOTO, (17, 17))
    with ThreadPoolExecutor(2) as pool:
        counts = list(pool.map(lambda each: tokens_in(each.extract(pixels)[0]), [merging, whole]))
    assert counts[0] < counts[1] == 17**2


def test_float32_merges_nothing(real_home):
    segmenter = Segmenter.load("siftflow", home=real_home, device="cpu", cpu_precision="fp32")
    embedding = segmenter.encoder.encode(PHOTO)
    assert tokens_in(embedding.maps.deep) == np.prod(embedding.plan.grid)


def test_the_distance_is_part_of_a_model_s_fingerprint(real_home):
    manifest = ModelStore(real_home).manifest("siftflow")
    assert manifest.model_copy(update={"merge_distance": 0}).fingerprint != manifest.fingerprint
