"""Files from other programs, and a disk that cannot hold them."""

import csv
from pathlib import Path

import numpy as np
import png
import pytest

from camn.images.pictures import read_picture
from tests.tiny import decode, encode, scene


def test_each_gets_a_map_of_its_displayed_size(client, shared_data):
    rows = list(csv.DictReader((shared_data / "uploads/expected.csv").read_text().splitlines()))
    assert rows
    for row in rows:
        data = (shared_data / "uploads" / row["image"]).read_bytes()
        answer = client.post("/segment?format=png", files={"image": ("a.txt", data, "text/plain")})
        assert answer.status_code == 200, row
        assert decode(answer.content).size == (int(row["width"]), int(row["height"])), row


def test_pngsuite_looks_as_it_does_to_another_decoder(shared_data):
    paths = list(shared_data.glob("uploads/pngsuite/*"))
    assert paths
    for path in paths:
        reader = png.Reader(bytes=path.read_bytes())
        reader.preamble()
        reader.sbit = None  # every stored bit is shown
        width, height, rows, info = reader.asRGBA()
        rgba = np.reshape(list(rows), (height, width, 4)) / (2 ** info["bitdepth"] - 1)
        on_white = 255 * (rgba[..., :3] * rgba[..., 3:] + 1 - rgba[..., 3:])
        assert np.abs(read_picture(path).image - on_white).max() <= 2, path.name


def test_a_forms_empty_file_inputs_are_not_files(client):
    """Swagger UI sends one as an empty field, and a browser as a file with no name."""
    result = client.post("/segment", content=encode(scene(0)[0])).json()["id"]
    empty = {"image": (None, b""), "mask": ("", b"", "application/octet-stream")}
    assert client.post(f"/inpaint?id={result}&classes=2", files=empty).status_code == 200
    named = client.post("/segment", files={"image": ("photo.jpg", b"")})
    assert named.json()["code"] == "empty_file"


def test_a_part_with_an_open_quote_is_refused(client):
    body = b'--a\r\nContent-Disposition: form-data; name="image\r\n\r\nx\r\n--a--\r\n'
    assert client.post("/segment", content=body).json()["code"] == "invalid_multipart"


@pytest.mark.parametrize("field", ["content", "files"])
@pytest.mark.parametrize("code", ["disk_full", "disk_unavailable"])
def test_a_temporary_folder_that_fails_is_named(code, field, client, monkeypatch, tmp_path):
    if code == "disk_full":
        opened = Path("/dev/full").open
        monkeypatch.setattr("tempfile.TemporaryFile", lambda **_: opened("r+b"))
    else:
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    large = encode(scene(0, 600, 600)[0], "BMP")
    answer = client.post("/segment", **{field: large if field == "content" else {"image": large}})
    assert (answer.status_code, answer.json()["code"], "TMPDIR" in answer.text) == (503, code, True)
