import json
import threading
import weakref

import numpy as np
import pytest
from typer.testing import CliRunner

from camn import InputError, Segmenter
from camn.batch.job import Batch
from camn.batch.sources import Sources
from camn.segmentation.model import Graphs
from camn_service.cli import app
from tests.tiny import decode, encode, scene


def make(root, *names):
    """Each picture has a width of its own, which its output shows."""
    for number, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(encode(scene(number, 60 + number)[0]))
    return root


def widths(out):
    return {
        path.relative_to(out).as_posix(): decode(path.read_bytes()).width
        for path in out.rglob("*.png")
    }


@pytest.fixture
def batch(segmenter, tmp_path):
    return Batch(segmenter, tmp_path / "out")


def test_every_picture_gets_an_output_of_its_own(batch, segmenter, tmp_path):
    names = (
        "a.jpg",
        "a.png",
        "a.jpg.png",
        "b.JPG",
        "x/b.jpg",
        "x/y/c.d.webp",
        ".hidden/a.jpg",
        "._b.jpg",
        "notes.txt",
    )
    photos = make(tmp_path / "in", *names)
    (photos / "x/loop").symlink_to(photos)
    assert batch.run([photos, photos / "x", photos / "a.jpg"]).counts == {"labelled": 6}
    expected = ("a.jpg.png", "a.png.png", "a.jpg.png.png", "b.png", "x/b.png", "x/y/c.d.png")
    assert widths(batch.out) == {name: 60 + number for number, name in enumerate(expected)}
    found = decode((batch.out / "b.png").read_bytes())
    assert np.array_equal(found, segmenter.segment(photos / "b.JPG").labels)


def test_paths_from_several_folders_keep_what_tells_them_apart(tmp_path):
    make(tmp_path, "p/img/a.jpg", "q/img/a.jpg", "q/img/a.dat", "r/a.jpg")
    paths = [tmp_path / each for each in ("p/img", "q/img", "q/img/a.dat", "r/a.jpg")]
    names = [each.name for each in Sources(paths, tmp_path / "out")]
    assert names == ["p/img/a", "q/img/a.dat", "q/img/a.jpg", "r/a"]


def test_a_rerun_does_only_what_changed_and_keeps_the_user_s_corrections(
    batch, tiny_home, tmp_path
):
    photos = make(tmp_path / "in", "same.jpg", "changed.jpg", "cut.jpg", "corrected.jpg")
    batch.run([photos])
    before = (batch.out / "same.png").stat().st_ino
    (photos / "changed.jpg").write_bytes(encode(scene(9, 99)[0]))
    (batch.out / "cut.png").write_bytes((batch.out / "cut.png").read_bytes()[:-20])
    (batch.out / "corrected.png").write_bytes(encode(scene(9, 11)[0]))
    assert batch.run([photos]).counts == {"finished": 1, "labelled": 2, "foreign": 1}
    assert (batch.out / "same.png").stat().st_ino == before
    assert widths(batch.out) == {
        "same.png": 60,
        "changed.png": 99,
        "cut.png": 62,
        "corrected.png": 11,
    }
    other = Segmenter.load("plain", home=tiny_home)
    assert Batch(other, batch.out).run([photos]).counts == {"labelled": 3, "foreign": 1}
    assert Batch(other, batch.out, overwrite=True).run([photos]).counts == {"labelled": 4}


@pytest.mark.parametrize(("kind", "name"), [("coco", "annotations.json"), ("cvat", "cvat.zip")])
def test_a_collected_file_is_replaced_only_if_camn_wrote_it(kind, name, segmenter, tmp_path):
    batch, path = Batch(segmenter, tmp_path / "out", kind), tmp_path / "out" / name
    batch.run([make(tmp_path / "in", "a.png")])
    first = path.read_bytes()
    batch.run([make(tmp_path / "in", "a.png", "b.png")])
    assert len(path.read_bytes()) > len(first)
    path.write_text("corrected")
    with pytest.raises(InputError, match="--overwrite"):
        batch.run([tmp_path / "in"])
    assert path.read_text() == "corrected"
    Batch(segmenter, tmp_path / "out", kind, overwrite=True).run([tmp_path / "in"])
    assert len(path.read_bytes()) > len(first)


def test_no_output_takes_a_picture_s_place_or_is_labelled_in_its_turn(segmenter, tmp_path):
    photos = make(tmp_path / "in", "a.png")
    for _ in range(2):
        assert Batch(segmenter, photos / "out", "overlay").run([photos]).counts.total() == 1
    Batch(segmenter, photos, overwrite=True).run([photos / "a.png"])
    assert set(widths(photos)) == {"a.png", "a.png.png", "out/a.overlay.png"}
    assert decode((photos / "a.png").read_bytes()).mode == "RGB"
    for out, paths in [(photos, [photos]), (tmp_path, [photos, make(tmp_path / "b", "b.png")])]:
        with pytest.raises(InputError, match="among the pictures"):
            Batch(segmenter, out).run(paths)


def test_two_are_at_work_at_once_and_no_result_is_kept(batch, tmp_path, monkeypatch):
    photos = make(tmp_path / "in", *(f"{number}.png" for number in range(30)))
    pair, real, alive, most = threading.Barrier(2), Graphs.encode, [], []

    def encode_in_pairs(self, pixels):
        pair.wait(60)
        features = real(self, pixels)
        alive.append(weakref.ref(features.patches))
        most.append(sum(each() is not None for each in alive))
        return features

    monkeypatch.setattr(Graphs, "encode", encode_in_pairs)
    assert batch.run([photos], workers=2).counts == {"labelled": 30}
    assert max(most) <= 2


def test_the_command_lists_what_failed_and_says_so_in_its_status(tiny_home, tmp_path, monkeypatch):
    monkeypatch.setattr("PIL.Image.MAX_IMAGE_PIXELS", None)
    photos = make(tmp_path / "in", "a.png", "blocked.png", "z.png")
    (photos / "[bold]cut.png").write_bytes((photos / "a.png").read_bytes()[:200])
    (photos / "gone.png").symlink_to("absent")
    (tmp_path / "out/blocked.png").mkdir(parents=True)

    def run(*arguments):
        command = [
            "segment",
            *map(str, arguments),
            "--out",
            str(tmp_path / "out"),
            "--model",
            "tiny",
        ]
        return CliRunner().invoke(app, command, env={"CAMN_HOME": str(tiny_home)})

    done = run(photos, "--json")
    report = json.loads(done.stdout)
    assert (done.exit_code, report["labelled"], len(report["failed"])) == (1, 2, 3)
    assert "[bold]cut.png: The file is cut short" in done.stderr
    assert "Labelling: 0/5" in done.stderr
    done = run(photos / "a.png", photos / "z.png")
    assert (done.exit_code, done.stdout[:31]) == (0, "0 labelled, 2 finished before, ")
    for arguments, message in [
        ([tmp_path / "absent"], "not exist"),
        ([photos, "--episodes", 9], "1 to 3"),
    ]:
        assert message in str(run(*arguments).exception)


def test_the_accepted_formats_do_not_apply_to_camn_s_own_files(segmenter, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMN_FORMATS", "jpeg")
    scene(0)[0].save(make(tmp_path / "in", "a.png") / "b.jpg")
    summary = Batch(segmenter, tmp_path / "out", "coco").run([tmp_path / "in"])
    assert summary.counts == {"labelled": 1, "failed": 1}
    assert "b.jpg" in (tmp_path / "out/annotations.json").read_text()
