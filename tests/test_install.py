"""A user's install: a wheel in a new environment, away from the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.server import running_server
from tests.tiny import decode, scene

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    (wheel,), python = folder.glob("*.whl"), str(folder / "venv/bin/python")
    subprocess.run([python, "-m", "pip", "install", "--no-compile", f"{wheel}[cpu]"], check=True)
    return python


@pytest.fixture
def folder(tmp_path):
    scene(0, 400, 300)[0].save(tmp_path / "photo.jpg")
    return tmp_path


def examples(language):
    pages = (ROOT / "README.md", ROOT / "docs/api.md")
    text = "".join(page.read_text() for page in pages)
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_serving_install_has_no_torch_and_says_how_to_train(python, dataset):
    command = [Path(python).with_name("camn"), "train", dataset.root, "--name", "a"]
    failed = subprocess.run(command, capture_output=True, text=True)
    assert failed.returncode == 2
    assert re.search(r"need torch, transformers.*\[cpu,train\]", failed.stderr)


def test_the_documented_requests_work(python, real_home, folder):
    with running_server({"CAMN_HOME": str(real_home)}, python) as server:
        script = "".join(block for block in examples("sh") if "curl" in block)
        script = script.replace("localhost:8000", server.client.base_url.netloc.decode())
        script = script.replace("curl ", "curl --fail ")
        subprocess.run(["bash", "-euo", "pipefail", "-c", script], cwd=folder, check=True)
    for name in ("overlay.png", "labels.png", "attention.png"):
        assert decode((folder / name).read_bytes()).size == (400, 300)


def test_the_documented_python_works(python, real_home, folder):
    env = os.environ | {"CAMN_HOME": str(real_home)}
    subprocess.run([python, "-c", "".join(examples("python"))], cwd=folder, env=env, check=True)
    assert decode((folder / "attention.png").read_bytes()).size == (400, 300)
