"""Rewritten graphs on disk, and what a start imports."""

import subprocess
import sys

import pytest

from camn.backends.cpu.graph_cache import cached


def test_a_graph_is_made_once_unless_its_file_is_damaged(tmp_path):
    (stale := tmp_path / "00000000-a.graph").write_bytes(b"from another version of camn")
    assert cached(tmp_path, "a", lambda: b"first") == b"first"
    assert cached(tmp_path, "a", lambda: b"second") == b"first"
    (path,) = tmp_path.iterdir()
    assert path != stale
    path.write_bytes(path.read_bytes()[:-1])
    assert cached(tmp_path, "a", lambda: b"third") == b"third"
    assert cached(tmp_path, "b", lambda: b"other") == b"other"
    assert cached(path, "a", lambda: b"no folder") == b"no folder"


@pytest.mark.parametrize("name", ["siftflow", "everyday"])
def test_a_second_start_gives_the_same_logits_with_no_slow_import(name, real_home):
    script = f"""
import hashlib, sys
import camn, camn_service.cli, camn_service.http.app
from camn_service.settings import Settings
Settings().apply_thread_limit()
from PIL import Image
segmenter = camn.Segmenter.load({name!r}, home={str(real_home)!r})
result = segmenter.segment(Image.radial_gradient("L"), size=56)
slow = {{"numba", "onnx", "redis", "scipy"}}
print(hashlib.sha256(result.logits).hexdigest(), *slow & set(sys.modules))
"""
    first, second = (subprocess.check_output([sys.executable, "-c", script]).split() for _ in "12")
    assert second == first[:1]
