import os

import pytest

from camn import Recipe
from camn.system import fingerprints
from camn.system.fingerprints import fingerprint, sha256_of
from tests.waiting import wait_until


def test_content_decides_and_parts_do_not_run_together():
    assert fingerprint({"a": 1, "b": b"2"}, Recipe()) == fingerprint({"b": b"2", "a": 1}, Recipe())
    different = [("ab", "c"), ("a", "bc"), (1,), ("1",), (b"1",), (Recipe(),), (Recipe(seed=1),)]
    assert len({fingerprint(*parts) for parts in different}) == len(different)


def test_a_path_is_no_content(tmp_path):
    with pytest.raises(TypeError):
        fingerprint(tmp_path)


def test_an_unchanged_file_is_read_once_and_a_backdated_change_is_seen(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprints, "_TIMESTAMP_RESOLUTION_NS", 0)
    (path := tmp_path / "a").write_bytes(b"old")
    before, reads = path.stat(), fingerprints._hash_file.cache_info().misses
    assert sha256_of(path) == sha256_of(path) == sha256_of(b"old")
    assert fingerprints._hash_file.cache_info().misses == reads + 1
    wait_until(lambda: path.write_bytes(b"new") and path.stat().st_ctime_ns != before.st_ctime_ns)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert sha256_of(path) == sha256_of(b"new")
