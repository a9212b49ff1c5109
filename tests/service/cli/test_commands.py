import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from camn.store.models import ModelStore
from camn_service.cli import main
from tests import tiny

SMALL = {"CAMN_MAX_MEGAPIXELS": "0.003"}


def start(command, home, module="camn_service", **variables):
    return subprocess.Popen(
        [sys.executable, "-m", module, *command.split()],
        env={**os.environ, "CAMN_HOME": str(home), "CAMN_DEFAULT_MODEL": "tiny", **variables},
        cwd=Path(__file__).parents[3],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.fixture
def run(monkeypatch, capsys):
    """Run `camn` in this process, which has imported torch and compiled the CRFs already."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr("camn_service.telemetry.logs.configure_logging", lambda _: None)

    def run(command, home, **variables):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["camn", *command.split()])
            defaults = {"CAMN_HOME": str(home), "CAMN_DEFAULT_MODEL": "tiny"}
            for name, value in (defaults | variables).items():
                patch.setenv(name, value)
            with pytest.raises(SystemExit) as exit:
                main()
        return exit.value.code, *capsys.readouterr()

    return run


def assert_mistake(outcome, message):
    status, out, err = outcome
    assert (status, out) == (2, "")
    assert message in err
    assert "Traceback" not in err


def test_train_survives_a_kill_then_export_and_evaluate_work(
    run, dataset, segmenter, tmp_path, monkeypatch
):
    home = tiny.make_home(tmp_path)
    command = f"train {dataset.root} --name mine --backbone tiny --size 48 --epochs 20"
    with start(command, home, "tests.tiny") as process:
        next(line for line in process.stderr if line.startswith("Epoch 2/20: loss"))
        process.kill()
    assert "mine" not in ModelStore(home).names()

    status, out, err = run(command, home)
    assert status == 0, err
    assert "Resuming after epoch" in err
    assert "Epoch 1/20" not in err
    version = ModelStore(home).manifest("mine").model_version
    assert version in out
    assert "red <ball>" in out
    assert str(home / "reports/mine.html") in out

    manifest, files, _ = ModelStore(home).read("mine")
    assert manifest.graphs["backbone"] == segmenter.manifest.graphs["backbone"]  # traced alike
    graphs = {name.removesuffix(".onnx"): data for name, data in files.items() if ".onnx" in name}
    monkeypatch.setattr("camn.training.export.trace_backbone", lambda *_: graphs["backbone"])
    monkeypatch.setattr("camn.training.export.trace_head", lambda *_: graphs)  # tracing is slow
    (checkpoint,) = home.glob("checkpoints/*.pt")
    assert version in run(f"export {checkpoint} --name copy", home)[1]
    scores = json.loads(run(f"evaluate {dataset.root} --split val --model copy --json", home)[1])
    means = {"pixel_accuracy", "class_accuracy", "mean_iou", "boundary_iou", "calibration_error"}
    assert set(scores) == {*means, "per_class", "notices"}
    assert scores["mean_iou"] > 85


def test_index_build_and_inpaint_need_no_server(run, dataset, tmp_path):
    status, out, err = run(f"index build {dataset.root}/labels --name scenes", tmp_path)
    assert (status, "20 pictures" in out, "Indexing" in err) == (0, True, True)
    truth = tiny.scene(99)[1]
    Image.fromarray(np.where(np.indices(truth.shape)[1] // 8 == 6, 2, truth)).save(
        tmp_path / "in.png"
    )
    command = (
        f"inpaint {tmp_path}/in.png --box 48,0,8,64 --index scenes --out {tmp_path}/new/out.png"
    )
    assert "Filled 512 pixels" in run(f"{command} --dimensions auto", tmp_path)[1]
    assert (truth != tiny.decode((tmp_path / "new/out.png").read_bytes())).sum() <= 8


def test_clean_reports_each_file_and_inpaint_takes_a_photo(run, tiny_home, tmp_path):
    photo, labels = tiny.scene(99)
    labels = np.where(np.indices(labels.shape)[1] // 4 == 6, np.uint8(255), labels)
    labels[2, 2] = 9
    for folder in ("in", "photos"):
        (tmp_path / folder).mkdir()
    Image.fromarray(labels).save(tmp_path / "in/[a].png")
    photo.save(tmp_path / "photos/[a].png")
    (tmp_path / "in/b.png").write_text("words")
    command = f"clean {tmp_path}/in --out {tmp_path}/out --photos {tmp_path}/photos --min-area 2"
    status, out, err = run(command, tiny_home)
    assert (status, "b.png" in err) == (1, True)
    assert (
        "[a].png: 256 px filled, 1 region removed (1 px)\n1 cleaned, 0 finished before, 1 f" in out
    )
    (file,) = json.loads(run(f"{command} --json", tiny_home)[1])["files"]
    assert (file["outcome"], file["filled_pixels"]) == ("finished", 256)
    options = f"--value 255 --photo {file['photo']} --out {tmp_path}/one.png"
    assert run(f"inpaint {file['path']} {options}", tiny_home)[0] == 0
    one, cleaned = (Path(each).read_bytes() for each in (tmp_path / "one.png", file["output"]))
    assert np.argwhere(np.asarray(tiny.decode(one)) != tiny.decode(cleaned)).tolist() == [[2, 2]]


def test_segment_lists_the_unfamiliar_pictures(run, tiny_home, tmp_path):
    tiny.scene(99)[0].save(tmp_path / "usual.png")
    Image.new("RGB", (64, 64), "yellow").save(odd := tmp_path / "odd.png")
    status, out, err = run(f"segment {tmp_path} --out {tmp_path}/labels --json", tiny_home)
    assert (status, json.loads(out)["unfamiliar"]) == (0, [str(odd)])
    assert f"Unfamiliar to tiny: {odd}" in err


def test_evaluate_prints_class_names_as_text(run, dataset, tiny_home):
    assert "red <ball>" in run(f"evaluate {dataset.root} --split val", tiny_home)[1]


@pytest.mark.parametrize(
    ("command", "variables", "message"),
    [
        ("train absent --name a", {}, "absent does not exist"),
        ("train {data} --name siftflow", {}, "built-in"),
        ("train {data} --name a --episodes -1", {}, "--episodes is -1"),
        ("train {data} --name a --with {data} --class-map absent.toml", {}, "Cannot read absent"),
        ("export absent.pt --name a", {}, "no such file"),
        ("evaluate {data} --split test", {}, "no split 'test'"),
        ("evaluate {data} --split val", SMALL, "over the limit of 0.003 megapixels"),
        ("train {data} --name a --backbone tiny", SMALL, "over the limit of 0.003 megapixels"),
        ("doctor --picture {data}/images/0.png", SMALL, "over the limit of 0.003 megapixels"),
        ("inpaint a.png --out a.png --dimensions many", {}, "--dimensions is 'many'"),
        ("serve --port 0", {"CAMN_MAX_UPLOAD_MB": "lots"}, "CAMN_MAX_UPLOAD_MB is 'lots'"),
        ("inpaint absent.png --box 1,1,2,2 --out a.png", {}, "Cannot read absent.png"),
        ("inpaint {data}/images/1.png --box 1,1,2,2 --out a.png", {}, "/segment"),
        ("inpaint {data}/labels/1.png --box 1,1,2,2 --out a.jpg", {}, "name a .png"),
        ("index build {data}/images --name a", {}, "images/0.png: The picture looks like a photo"),
        ("serve --port 0", {"CAMN_DEFAULT_MODEL": "absent"}, "CAMN_DEFAULT_MODEL is wrong"),
        pytest.param(
            "serve --port 0",
            {"CAMN_DEVICE": "cuda"},
            "CUDA is not usable",
            marks=pytest.mark.skipif(onnxruntime.get_device() != "CPU", reason="has a GPU build"),
        ),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(
    command, variables, message, run, dataset, tiny_home
):
    assert_mistake(run(command.format(data=dataset.root), tiny_home, **variables), message)


def test_a_port_in_use_is_named(tiny_home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with start(f"serve --port {port}", tiny_home) as process:
            output = process.communicate(timeout=300)
    assert_mistake((process.returncode, *output), f"port {port}")


def test_sigterm_leaves_no_unpacked_zip(dataset, tiny_home, tmp_path):
    archive = shutil.make_archive(tmp_path / "data", "zip", dataset.root)
    (scratch := tmp_path / "tmp").mkdir()
    (home := tmp_path / "home").joinpath("models/tiny").mkdir(parents=True)
    os.mkfifo(manifest := home / "models/tiny/manifest.json")  # reading it holds the command up
    command = f"evaluate {archive} --split val"
    with start(command, home, TMPDIR=str(scratch)) as process, manifest.open("w"):
        assert list(scratch.rglob("classes.txt"))
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    assert list(scratch.iterdir()) == []
