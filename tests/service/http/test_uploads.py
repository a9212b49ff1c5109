"""Files from other programs."""

import csv

import numpy as np
import png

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
