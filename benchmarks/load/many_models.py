"""Many models, used in turn, against CAMN_MODEL_MEMORY_MB."""

from pathlib import Path

import camn
from benchmarks.server import Server


def copy_models(home: Path, count: int) -> list[str]:
    """Install copies of the built-in `voc`, and return their names."""
    store = camn.ModelStore(home)
    names = [f"copy-{number}" for number in range(count)]
    for name in names:
        store.install(Path(camn.__file__).parent / "pretrained/voc", name)
    return names


def in_turn(server: Server, names: list[str], photo: bytes) -> tuple[float, float]:
    """Use each model twice. Return the most MiB that models took: as counted, and as measured.

    The measure is the growth in resident size, plus the count for what was loaded at the start.
    """
    server.client.post("/segment", content=photo).raise_for_status()
    rest = server.memory_mb("VmRSS") * 1e6 - server.metric("camn_model_memory_bytes")
    counted = []
    measured = []
    for name in names * 2:
        answer = server.client.post(f"/segment?model={name}", content=photo).raise_for_status()
        server.client.delete(f"/results/{answer.json()['id']}")
        counted.append(server.metric("camn_model_memory_bytes"))
        measured.append(server.memory_mb("VmRSS") * 1e6 - rest)
    return max(counted) / 2**20, max(measured) / 2**20
