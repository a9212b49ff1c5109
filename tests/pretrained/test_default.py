"""What labels a picture when no model is named."""

import json
from unittest import mock

from PIL import Image
from skimage.data import astronaut, chelsea, rocket
from typer.testing import CliRunner

import camn
from camn.heads.objects.unet import UNet
from camn_service.cli import app


def test_the_library_and_the_commands_see_a_cat(real_home, tmp_path):
    assert camn.Segmenter.load(home=real_home).segment(chelsea()).classes[0].name == "cat"
    Image.fromarray(chelsea()).save(tmp_path / "a.png")
    command = ["segment", str(tmp_path / "a.png"), "--out", str(tmp_path), "--format", "geojson"]
    CliRunner().invoke(app, command, env={"CAMN_HOME": str(real_home)})
    largest = json.loads((tmp_path / "a.geojson").read_text())["features"][0]
    assert largest["properties"]["name"] == "cat"


def test_the_variable_chooses_the_library_s_model_too(tiny_home, monkeypatch):
    monkeypatch.setenv("CAMN_DEFAULT_MODEL", "plain")
    assert camn.Segmenter.load(home=tiny_home).name == "plain"


def test_the_object_decoder_runs_only_for_a_class_that_it_parts(real_home):
    segmenter = camn.Segmenter.load(home=real_home)
    with mock.patch.object(UNet, "__call__", autospec=True, side_effect=UNet.__call__) as network:
        assert "sky" in [each.name for each in segmenter.segment(rocket()[:200]).classes]
        network.assert_not_called()
        assert "person" in [each.name for each in segmenter.segment(astronaut()).classes]
        network.assert_called()
