"""The ML backend, beside a stand-in for Label Studio. `benchmarks.label_studio` uses a real one."""

import json
import logging
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import shapely
from hypothesis import given
from label_studio_sdk.converter import brush

from camn_service.label_studio.predictions import brush_rle
from tests.images.files import seeded, seeds
from tests.tiny import encode, scene

PHOTO = encode(scene(0, 150, 100)[0])
TOKEN = "secret-token"
CONFIG = """<View><Image name="picture" value="$photo"/>
  <BrushLabels name="brush" toName="picture">
    <Label value="Sky"/><Label value="Ground" predicted_values="grass, red &lt;ball>"/>
  </BrushLabels>
  <PolygonLabels name="outline" toName="picture"><Label value="RED_&lt;ball>"/></PolygonLabels>
</View>"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.headers["Authorization"] not in (f"Token {TOKEN}", "Bearer fresh"):
            self.answer(401)
        elif self.path.startswith("/to?"):
            self.answer(302, Location=self.path.removeprefix("/to?"))
        elif self.path == "/slow":
            self.server.finished.wait()
        else:
            self.answer(200, {"/large": bytes(2**21), "/text": b"words"}.get(self.path, PHOTO))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.answer(200 if body == {"refresh": "a.b.c"} else 401, b'{"access": "fresh"}')

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for each in headers.items():
            self.send_header(*each)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body)


@contextmanager
def stand_in():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.finished = [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.finished.set()
            server.shutdown()


@pytest.fixture
def studio():
    with stand_in() as server:
        yield server


@pytest.fixture
def backend(make_client, studio):
    usual = {"label_studio_url": studio.url, "label_studio_token": TOKEN}
    return lambda **settings: make_client(**usual | settings)


def predict(client, *references, path="/label-studio"):
    tasks = [{"id": n, "data": {"photo": each}} for n, each in enumerate(references)]
    answer = client.post(f"{path}/predict", json={"tasks": tasks, "label_config": CONFIG})
    return answer.raise_for_status().json()["results"]


def decoded(rle, shape):
    return np.reshape(brush.decode_rle(rle), (*shape, 4))[..., 3] == 255


@given(seeds)
@seeded(max_examples=25)
def test_the_sdk_decodes_the_brush_code(random):
    blocks = random.random(random.integers(1, 12, 2)) < random.choice([0, 0.1, 0.5, 1])
    mask = np.kron(blocks, np.ones(random.integers(1, 30, 2), bool))
    theirs = brush.mask2rle(mask * np.uint8(255))
    np.testing.assert_array_equal(decoded(brush_rle(mask), mask.shape), mask)
    assert brush_rle(mask)[:6] == theirs[:6]


def test_predictions_have_the_project_s_own_labels(backend, segmenter):
    client, labels = backend(), segmenter.segment(PHOTO).labels
    assert client.get("/label-studio/health").json()["status"] == "UP"
    version = client.post("/label-studio/setup", json={"schema": CONFIG}).json()["model_version"]
    (found,) = predict(client, "/data/upload/1/a.png")
    sky, ground, *_, ball = found["result"]
    assert found["model_version"] == version
    assert [each["value"]["brushlabels"] for each in (sky, ground)] == [["Sky"], ["Ground"]]
    np.testing.assert_array_equal(decoded(ground["value"]["rle"], labels.shape), labels > 0)
    assert (ball["from_name"], ball["value"]["polygonlabels"]) == ("outline", ["RED_<ball>"])
    outline = shapely.Polygon(np.multiply(ball["value"]["points"], [1.5, 1]))
    inside = shapely.contains_xy(outline, *np.indices(labels.shape)[::-1] + 0.5)
    assert (inside != (labels == 2)).sum() < 0.15 * inside.sum()
    (other,) = predict(client, "/a.png", path="/label-studio/models/plain")
    assert other["model_version"].startswith("plain ")


def test_only_the_configured_server_is_asked_and_each_task_gets_an_entry(backend, studio, caplog):
    caplog.set_level(logging.DEBUG)
    with stand_in() as other:
        cases = {
            f"{other.url}/a.png": "foreign_picture",
            f"{other.url.removeprefix('http:')}/a.png": "foreign_picture",
            f"/to?{other.url}/a.png": "foreign_picture",
            "s3://bucket/a.png": "foreign_picture",
            "/to?/to?/to?/to?/a.png": "picture_unreachable",
            "/slow": "picture_unreachable",
            "/large": "upload_too_large",
            "/text": "unsupported_format",
            None: "missing_picture",
        }
        client = backend(max_upload_mb=1, upload_timeout_s=3)
        setup = {"schema": CONFIG, "hostname": other.url, "access_token": TOKEN}
        client.post("/label-studio/setup", json=setup).raise_for_status()
        refused = client.post("/label-studio/setup", json={"access_token": TOKEN})
        *failed, good = predict(client, *cases, f"{studio.url}/to?/a.png")
    assert [each["model_version"] for each in failed] == [f"failed: {c}" for c in cases.values()]
    assert good["result"]
    assert (other.asked, refused.status_code) == ([], 422)
    assert TOKEN not in caplog.text + refused.text + json.dumps(failed)


def test_a_personal_access_token_is_exchanged_and_a_wrong_one_is_named(backend):
    assert predict(backend(label_studio_token="a.b.c"), "/a.png")[0]["result"]
    (found,) = predict(backend(label_studio_token="wrong"), "/a.png")
    assert "Check CAMN_LABEL_STUDIO_TOKEN" in found["error"]


def test_the_key_may_come_as_a_basic_password_here_alone(backend):
    client = backend(api_keys="key")
    assert client.get("/label-studio/health", auth=("any", "key")).status_code == 200
    assert client.get("/label-studio/health", auth=("key", "wrong")).status_code == 401
    assert client.get("/models", auth=("any", "key")).status_code == 401


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("<View>", "is not XML"),
        ("<!DOCTYPE a><View/>", "has a DOCTYPE"),
        ("<View/>", "has no BrushLabels or PolygonLabels"),
        (CONFIG.replace("Label value", "Choice value"), "The classes are: sky, grass"),
    ],
)
def test_a_configuration_that_cannot_work_is_refused_at_setup(config, message, client):
    answer = client.post("/label-studio/setup", json={"schema": config})
    assert answer.status_code == 422
    assert message in answer.json()["error"]


def test_setup_parses_in_the_queue_and_has_limits(backend, monkeypatch):
    def setup(controls):
        config = f'<View><Image name="p" value="$p"/>{controls}</View>'
        return client.post("/label-studio/setup", json={"schema": config})

    client, threads = backend(), []
    start, end = '<BrushLabels name="b" toName="p"><Label value="sky"/>', "</BrushLabels>"
    assert setup((start + end) * 32).status_code == 200
    assert "over the limit of 32" in setup((start + end) * 33).json()["error"]
    assert "nests" in setup(start * 2 + end * 2).json()["error"]
    monkeypatch.setattr(
        "camn_service.http.routes.label_studio.controls_in",
        lambda *_: threads.append(threading.current_thread().name),
    )
    setup("")
    assert threads[0].startswith("work")
