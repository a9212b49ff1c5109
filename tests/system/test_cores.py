import os

import pytest

from camn.system.cores import usable_cores, usable_memory

V1 = "sys/fs/cgroup/cpu/cpu.cfs_"


@pytest.mark.parametrize(
    ("group", "files", "cores"),
    [
        ("0::/", {"sys/fs/cgroup/cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"sys/fs/cgroup/cpu.max": "max 100000\n"}, 16),
        ("0::/", {"sys/fs/cgroup/cpu.max": "6400000 100000\n"}, 16),
        ("0::/a/b", {"sys/fs/cgroup/a/cpu.max": "3 1", "sys/fs/cgroup/a/b/cpu.max": "5 1"}, 3),
        ("3:cpu,cpuacct:/docker/1", {f"{V1}quota_us": "50000\n", f"{V1}period_us": "100000\n"}, 1),
        ("3:cpu,cpuacct:/", {f"{V1}quota_us": "-1\n", f"{V1}period_us": "100000\n"}, 16),
        ("", {}, 16),
    ],
)
def test_the_lowest_quota_binds(group, files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    for name, text in (files | {"proc/self/cgroup": group}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores


@pytest.mark.parametrize(
    ("group", "file"), [("0::/a", "a/memory.max"), ("4:memory:/", "memory/memory.limit_in_bytes")]
)
def test_a_cgroup_limits_the_memory(group, file, tmp_path):
    files = {"proc/self/cgroup": group, f"sys/fs/cgroup/{file}": "4096"}
    for name, text in (files | {"sys/fs/cgroup/memory.max": "max"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_memory(tmp_path) == 4096 < usable_memory()
