"""Formats and options are the same in the library, over HTTP and on the command line."""

import inspect
import io
import zipfile

import pytest
import typer
from fastapi.testclient import TestClient
from typer.testing import CliRunner

import camn
from camn_service.cli import app
from camn_service.http.app import create_app
from camn_service.settings import Settings
from tests.tiny import decode, encode, scene

PHOTO = encode(scene(0, 90, 60)[0])


@pytest.fixture(scope="module")
def client(tiny_home):
    with TestClient(create_app(Settings(home=tiny_home, default_model="tiny"))) as client:
        yield client


def content(data):
    """Without a PNG's text chunk or a zip's dates."""
    if data.startswith(b"PK"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        return {name: archive.read(name) for name in archive.namelist()}
    return data if data.startswith(b"{") else decode(data).convert("RGB").tobytes()


@pytest.mark.parametrize("name", camn.OUTPUT_FORMATS)
def test_all_three_give_the_same_file(name, client, segmenter, tiny_home, tmp_path):
    expected = segmenter.segment(PHOTO, episodes=1).encode(name, PHOTO, file_name="a.png")
    answer = client.post(f"/segment?format={name}&episodes=1", files={"image": ("a.png", PHOTO)})
    assert answer.headers["content-type"] == camn.OUTPUT_FORMATS[name].media_type
    (tmp_path / "a.png").write_bytes(PHOTO)
    command = f"segment {tmp_path}/a.png --out {tmp_path}/out --format {name} --episodes 1"
    CliRunner().invoke(app, f"{command} --model tiny", env={"CAMN_HOME": str(tiny_home)})
    (written,) = (tmp_path / "out").glob("[!.]*")
    assert content(answer.content) == content(written.read_bytes()) == content(expected)


@pytest.mark.parametrize("file_name", ["../../up.png", "/etc/up.png", "..\\up.png"])
def test_an_upload_s_name_is_no_path_in_a_zip(file_name, segmenter):
    names = content(segmenter.segment(PHOTO).encode("cvat", file_name=file_name))
    assert "SegmentationClass/up.png" in names


def test_an_unknown_format_is_refused(segmenter):
    with pytest.raises(camn.InputError, match="Choose from: png, overlay"):
        segmenter.segment(PHOTO).encode("gif")


@pytest.mark.parametrize(
    ("options", "function", "name"),
    [
        (camn.SegmentOptions, camn.Segmenter.segment, "segment"),
        (camn.InpaintOptions, camn.inpaint, "inpaint"),
    ],
)
def test_all_three_take_every_option(options, function, name, client):
    route = client.get("/openapi.json").json()["paths"][f"/{name}"]["post"]["parameters"]
    flags = typer.main.get_command(app).commands[name].params
    described = {field: each.description for field, each in options.model_fields.items()}.items()
    assert described <= {each["name"]: each["description"] for each in route}.items()
    assert described <= {each.name: each.help for each in flags}.items()
    assert options.model_fields.keys() <= inspect.signature(function).parameters.keys()
