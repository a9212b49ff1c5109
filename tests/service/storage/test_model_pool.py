"""Models that change under a running server."""

import errno
import hashlib
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from camn.store.models import ModelStore
from tests.tiny import encode, scene
from tests.waiting import wait_until

PHOTO = encode(scene(0)[0])


@pytest.fixture
def client(make_client, home):
    return make_client(home=home)


def served(client, name="mine"):
    body = client.post(f"/segment?model={name}", content=PHOTO).json()
    return body.get("code") or body["model_version"]


def damaged(client):
    return {each["name"]: each["error"] for each in client.get("/models").json()["damaged"]}


def test_every_answer_comes_from_a_whole_version_while_it_is_replaced(client, home, head_of):
    store, heads = ModelStore(home), [head_of("tiny"), head_of("plain")]
    versions = [store.install(head, "mine").model_version for head in heads]
    with ThreadPoolExecutor(1) as pool:
        replacing = pool.submit(lambda: [store.install(head, "mine") for head in heads * 15])
        seen = {served(client)}
        while not replacing.done():
            seen.add(served(client))
    assert len(replacing.result()) == 30
    assert seen <= set(versions)
    assert (served(client), damaged(client)) == (versions[1], {})
    shutil.rmtree(home / "models/mine")
    assert served(client) == "unknown_model"


def test_the_old_version_serves_until_a_copy_is_whole(client, home, head_of):
    old = ModelStore(home).install(head_of("tiny"), "mine").model_version
    assert served(client) == old
    shutil.copy(home / "models/plain/manifest.json", home / "models/mine")
    assert served(client) == old
    assert "is missing or differs" in damaged(client)["mine"]
    assert "camn_damaged_models 1.0" in client.get("/metrics").text
    shutil.copytree(home / "models/plain", home / "models/mine", dirs_exist_ok=True)
    assert served(client) == served(client, "plain") != old
    assert damaged(client) == {}


def test_emptying_a_loaded_model_s_files_changes_no_answer(client, home):
    before = client.post("/segment?format=confidence", content=PHOTO).content
    for path in home.glob("models/tiny/*/*"):
        path.write_bytes(b"")
    assert client.post("/segment?format=confidence", content=PHOTO).content == before
    assert list(damaged(client)) == ["tiny"]


def test_a_graph_that_onnxruntime_refuses_and_a_broken_manifest_are_reported(client, home):
    shutil.copytree(home / "models/plain", home / "models/mine")
    (home / "models/plain/manifest.json").write_text("{")
    (folder,), path = home.glob("models/mine/*/"), home / "models/mine/manifest.json"
    manifest = json.loads(path.read_text())
    manifest["graphs"]["decoder"] = hashlib.sha256(b"no graph").hexdigest()
    path.write_text(json.dumps(manifest))
    (folder / "decoder.onnx").write_bytes(b"no graph")
    folder.rename(folder.with_name(ModelStore(home).manifest("mine").model_version))
    assert served(client) == served(client, "plain") == "model_damaged"
    assert "onnxruntime cannot load" in damaged(client)["mine"]
    assert set(damaged(client)) == {"mine", "plain"}
    assert client.post("/segment", content=PHOTO).status_code == 200


@pytest.mark.parametrize(
    ("target", "error"),
    [
        ("camn.backends.cpu.backend.CpuBackend.load_graph", MemoryError()),
        ("camn.backends.cpu.backend.CpuBackend.load_graph", RuntimeError("anything else")),
        ("pathlib.Path.read_bytes", OSError(errno.EMFILE, "Too many open files")),
    ],
)
def test_one_failed_load_does_not_condemn_a_model(target, error, client, monkeypatch):
    wait_until(lambda: client.get("/readyz").is_success)
    with monkeypatch.context() as patch:
        patch.setattr(target, Mock(side_effect=error))
        code = served(client, "plain")
    assert code == ("model_damaged" if isinstance(error, RuntimeError) else "out_of_resources")
    assert client.post("/segment?model=plain", content=PHOTO).status_code == 200
    assert damaged(client) == {}


def test_readiness_follows_the_default_model(client, home):
    wait_until(lambda: client.get("/readyz").is_success)
    (home / "models/tiny").rename(home / "away")
    answer = client.get("/readyz")
    assert (answer.status_code, answer.json()["code"]) == (503, "not_ready")
    assert "There is no model 'tiny'" in answer.json()["error"]
    (home / "away").rename(home / "models/tiny")
    assert client.get("/readyz").status_code == 200


def test_new_colours_are_served_under_the_same_version(client, home):
    before = client.post("/segment", content=PHOTO).json()
    path = home / "models/tiny/manifest.json"
    path.write_text(path.read_text().replace("#7ec8f8", "#123456"))
    after = client.get(f"/results/{before['id']}").json()
    assert after["model_version"] == before["model_version"]
    assert "#123456" in [each["color"] for each in after["classes"]]


def test_the_least_recently_used_model_makes_room(make_client, home, head_of):
    for name in "abc":
        ModelStore(home).install(head_of("plain"), name)

    def used(client, names):
        wait_until(lambda: client.get("/readyz").is_success)
        versions = {served(client, name) for name in names}
        assert len(versions) == 1
        return float(
            re.search(r"(?m)^camn_model_memory_bytes (.*)", client.get("/metrics").text)[1]
        )

    room_for_two = used(make_client(home=home), "ab")
    client = make_client(home=home, model_memory_mb=room_for_two / 2**20)
    assert used(client, "abac") == room_for_two
    pool = client.app.state.service.models
    unloaded = [pool.loading_bytes(name, pool.manifest(name)) > 0 for name in ("tiny", *"abc")]
    assert unloaded == [False, False, True, False]
    ModelStore(home).remove("a")
    assert used(client, "c") < room_for_two


def test_indexes_share_that_budget_and_survive_being_written_over(make_client, home):
    (default,) = home.glob("built-in/*.index")
    (home / "indexes").mkdir(exist_ok=True)
    for name in "ab":
        shutil.copy(default, home / f"indexes/{name}.index")
    indexes = make_client(home=home, model_memory_mb=1).app.state.service.indexes
    first, _ = indexes.open("a"), indexes.open("b")
    assert [indexes.loading_bytes(name) > 0 for name in "ab"] == [True, False]
    (home / "indexes/a.index").write_bytes(b"")
    assert first.arrays.atlas.sum() == indexes.open("default").arrays.atlas.sum()
