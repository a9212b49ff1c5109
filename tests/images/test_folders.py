import os

import pytest

from camn import InputError
from camn.images.folders import find_files


def test_each_folder_comes_once_and_under_its_own_name(tmp_path):
    for name in ("top/z/a.JPG", "top/z/._a.jpg", "top/z/a.txt", "top/.old/b.png", "far/c.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    top = tmp_path / "top"
    for link, target in {"latest": "z", "z/loop": "..", "one": "../far", "two": "../far"}.items():
        (top / link).symlink_to(target)
    assert find_files(top) == ([top / "one/c.png", top / "z/a.JPG"], [top / "z/a.txt"])


def test_a_folder_that_cannot_be_listed_is_named(tmp_path, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied", path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refuse)
        with pytest.raises(InputError, match=f"Cannot list {tmp_path}: Permission denied"):
            find_files(tmp_path)
