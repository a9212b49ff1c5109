"""Count the usable CPU cores. Thread pools default to the host's count, and ignore CPU quotas."""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def usable_cores(root: Path = Path("/")) -> int:
    """Return the cores in the CPU affinity mask, or the cgroup's quota, rounded up, if lower."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min([allowed or 1, *(math.ceil(quota) for quota in _quotas(root))]))


def _quotas(root: Path) -> Iterator[float]:
    """Yield the CPU quotas, in cores, of the process's cgroup and its ancestors, which all apply.

    A container sees its own cgroup at the root of the mount.
    """
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        own = PurePosixPath(group.lstrip("/"))
        for path in (own, *own.parents):
            if not controllers:  # cgroup v2
                words = _read(root / "sys/fs/cgroup" / path / "cpu.max").split()
            elif "cpu" in controllers.split(","):
                folder = root / "sys/fs/cgroup/cpu" / path
                words = [_read(folder / f"cpu.cfs_{part}_us") for part in ("quota", "period")]
            else:
                break
            if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
                yield int(words[0]) / int(words[1])


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
