import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.redis_server import RedisServer
from camn import Segmenter
from camn.datasets import Dataset
from camn.shapes.store import IndexStore
from camn.store.models import ModelStore
from camn.training.export import export
from camn.training.run import train
from tests import tiny


def pytest_collection_modifyitems(items):
    """The longest files first, so that no worker is left alone with one at the end."""
    longest = ("test_siftflow.py", "test_install.py", "test_commands.py", "test_voc.py")
    items.sort(key=lambda item: item.path.name not in longest)


def missing(reason):
    """Skip a test for want of data or a program. CI has them all, so there it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def _own_settings(tmp_path_factory):
    """No test sees the developer's settings or writes to their CAMN_HOME."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("CAMN_")]:
            patch.delenv(name)
        patch.setenv("CAMN_HOME", str(tmp_path_factory.mktemp("default-home")))
        yield


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        missing(f"needs the data sets in {folder}")
    return folder


@pytest.fixture(scope="session")
def with_default_index(tmp_path_factory):
    """Give a CAMN_HOME the `default` index, which is generated once for all of them."""
    first = tmp_path_factory.mktemp("default-index")
    IndexStore(first).open("default")
    (generated,) = first.glob("built-in/*.index")

    def link(home):
        (home / "built-in").mkdir(exist_ok=True)
        (home / "built-in" / generated.name).symlink_to(generated)
        return home

    return link


@pytest.fixture(scope="session")
def default_index(with_default_index, tmp_path_factory):
    return IndexStore(with_default_index(tmp_path_factory.mktemp("home"))).open("default")


@pytest.fixture
def redis():
    if not shutil.which("redis-server"):
        missing("needs redis-server")
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome") or missing("needs chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture(scope="session")
def real_home(with_default_index, tmp_path_factory):
    """A CAMN_HOME with the shipped model, assembled from the real hub."""
    home = tmp_path_factory.mktemp("real-home")
    ModelStore(home).open("siftflow")
    return with_default_index(home)


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    return Dataset(tiny.make_dataset(tmp_path_factory.mktemp("scenes")))


@pytest.fixture(scope="session")
def checkpoint(dataset, tmp_path_factory):
    return train(dataset, "tiny", tiny.RECIPE, tiny.make_home(tmp_path_factory.mktemp("training")))


@pytest.fixture(scope="session")
def tiny_home(dataset, checkpoint, with_default_index, tmp_path_factory):
    """A CAMN_HOME with two trained models: `tiny`, and `plain`, which has no episodes."""
    home = tiny.make_home(tmp_path_factory.mktemp("home"))
    export(checkpoint, "tiny", home)
    plain = tiny.RECIPE.model_copy(update={"episodes": 0})
    export(train(dataset, "plain", plain, home), "plain", home)
    return with_default_index(home)


@pytest.fixture
def home(tiny_home, tmp_path):
    """A copy of `tiny_home` that a test may change."""
    return shutil.copytree(tiny_home, tmp_path / "home", symlinks=True)


@pytest.fixture
def head_of(tiny_home, tmp_path):
    """Take a model of `tiny_home` apart into a head, as the package ships one."""

    def make(name, folder=None):
        _, files = ModelStore(tiny_home).open(name)
        folder = folder or tmp_path / "heads" / name
        ignore = shutil.ignore_patterns("*.safetensors")
        shutil.copytree(files, folder, ignore=ignore, dirs_exist_ok=True)
        shutil.copy(files.parent / "manifest.json", folder)
        return folder

    return make


@pytest.fixture(scope="session")
def segmenter(tiny_home):
    return Segmenter.load("tiny", home=tiny_home)
