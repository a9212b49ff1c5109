import numpy as np
import pytest

from tests.tiny import decode, encode, scene

PICTURE = scene(300, 300, 200)[0]


@pytest.fixture
def ask(client):
    result_id = client.post("/segment", content=encode(PICTURE)).json()["id"]
    return lambda **query: client.get("/attention", params={"id": result_id, **query})


def test_json_is_the_networks_alpha(ask, segmenter):
    record = segmenter.segment(PICTURE).record
    for episode in (1, 2, 3):
        body = ask(x=290, y=10, episode=episode, format="json").json()
        weights = np.array(body.pop("weights"))
        assert body == {"episode": episode, "episodes": 3, "rows": 5, "cols": 8, "row": 0, "col": 7}
        assert weights.sum() == pytest.approx(1, abs=1e-5)
        expected = segmenter.attention(record, 290, 10, episode=episode).weights
        np.testing.assert_allclose(weights, expected, atol=1e-6)


def test_the_defaults_are_the_centre_the_last_episode_and_an_overlay(ask):
    assert ask().content == ask(x=150, y=100, episode=3, format="overlay").content


def test_the_heatmap_is_bright_where_the_patch_looked(ask):
    heatmap = decode(ask(x=290, y=190, format="heatmap").content)
    assert (heatmap.mode, heatmap.size) == ("L", (300, 200))
    assert np.asarray(heatmap)[160:].mean() > 3 * np.asarray(heatmap)[:40].mean()


def test_the_overlay_frames_the_reference_patch(ask):
    ys, xs = np.nonzero((np.asarray(decode(ask(x=80, y=130).content)) == (0, 255, 255)).all(2))
    assert (xs.min(), xs.max(), ys.min(), ys.max()) == (75, 112, 120, 160)


@pytest.mark.parametrize(
    ("query", "message"),
    [({"x": 300}, "0 to 299"), ({"y": -1}, "'y' is '-1'"), ({"episode": 4}, "1 to 3")],
)
def test_options_out_of_range_are_refused(query, message, ask):
    answer = ask(**query)
    assert answer.status_code == 422
    assert message in answer.json()["error"]


def test_a_model_with_no_episodes_has_no_attention(client):
    result_id = client.post("/segment?model=plain", content=encode(PICTURE)).json()["id"]
    answer = client.get(f"/attention?id={result_id}")
    assert (answer.status_code, answer.json()["code"]) == (422, "no_attention")
