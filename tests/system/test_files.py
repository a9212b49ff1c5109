import tempfile

from camn.system.files import atomic_path, remove_partial_files, scratch_folder


def test_only_abandoned_partial_files_are_removed(tmp_path):
    (tmp_path / "x").mkdir()
    for name in ("x/.a.png.0123abcd.partial", "x/.notes.partial", "x/a.png"):
        (tmp_path / name).touch()
    with atomic_path(tmp_path / "b.png") as partial:
        partial.write_text("whole")
        remove_partial_files(tmp_path, recursive=True)
    assert {each.name for each in tmp_path.rglob("*.*")} == {".notes.partial", "a.png", "b.png"}


def test_only_abandoned_scratch_folders_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "camn-scratch-killed/images").mkdir(parents=True)
    with scratch_folder() as first:
        (first / "a").touch()
        with scratch_folder() as second:
            assert set(tmp_path.iterdir()) == {first, second}
    assert list(tmp_path.iterdir()) == []
