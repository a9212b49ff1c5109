"""What a first request for a second built-in model adds to a server, in memory and on disk."""

import statistics
import tempfile
from pathlib import Path

import typer

from benchmarks.server import Server, processor, running_server

_REQUESTS_BEFORE = 3


def main(photo: Path, first: str = "siftflow", second: str = "voc", rounds: int = 3) -> None:
    """Each round starts a server in an empty CAMN_HOME, and so fetches the backbone. Linux only."""
    print(processor())
    added = []
    for _ in range(rounds):
        with (
            tempfile.TemporaryDirectory() as home,
            running_server({"CAMN_HOME": home, "CAMN_DEFAULT_MODEL": first}) as server,
        ):
            for _ in range(_REQUESTS_BEFORE):
                before = _after_request(server, Path(home), photo, first)
            after = _after_request(server, Path(home), photo, second)
        added.append([new - old for old, new in zip(before, after, strict=True)])
        for what, old, new in zip(("memory", "disk"), before, after, strict=True):
            print(f"{what}: {old:.0f} MB before, {new:.0f} MB after")
    memory, disk = map(statistics.median, zip(*added, strict=True))
    print(f"{second} adds {memory:.0f} MB of memory and {disk:.0f} MB on disk")


def _after_request(server: Server, home: Path, photo: Path, model: str) -> tuple[float, float]:
    """Return the resident size and the size of all files in the home, in MB."""
    server.client.post(f"/segment?model={model}", content=photo.read_bytes()).raise_for_status()
    files = sum(path.stat().st_size for path in home.rglob("*") if path.is_file())
    return server.memory_mb("VmRSS"), files / 1e6


if __name__ == "__main__":
    typer.run(main)
