"""A long run of every kind of request, good and bad, with the server's memory watched."""

import random
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import httpx2

from benchmarks.photos import TWELVE_MEGAPIXELS, camera_file
from benchmarks.server import Server

_KINDS = {"segment": 25, "result": 20, "attention": 25, "inpaint": 15, "bad": 10, "status": 5}
_CLIENTS = 4
_RECENT = 20


class Mixed(NamedTuple):
    """The number of responses by (request kind, status), and the server's memory over time."""

    statuses: Counter[tuple[str, int]]
    resident_mb: list[float]
    """The server's resident size after each request."""


def varied_uploads(photos: Sequence[Path]) -> list[bytes]:
    """Return encoded photos from 64 px to 12 megapixels, with aspect ratios from 1:4 to 4:1."""
    rng = random.Random(0)
    uploads = [camera_file(photos[0], TWELVE_MEGAPIXELS)]
    for photo in photos[1:]:
        side = 64 * 40 ** rng.random()
        stretch = 2 ** rng.triangular(-1, 1)
        size = round(side * stretch), round(side / stretch)
        uploads.append(camera_file(photo, size, rng.choice(["JPEG", "JPEG", "PNG", "WEBP"])))
    return uploads


def mixed(server: Server, uploads: Sequence[bytes], count: int) -> Mixed:
    """Send `count` random requests of all kinds, from concurrent clients."""
    client = server.client
    found = Mixed(Counter(), [])
    ids = [client.post("/segment", content=uploads[-1]).json()["id"]]

    def send(kind: str, rng: random.Random) -> httpx2.Response:
        upload = rng.choice(uploads)
        result_id = rng.choice(ids[-_RECENT:])
        chosen = rng.choice(["json", "png", "overlay", "confidence"])
        match kind:
            case "segment":
                answer = client.post(f"/segment?format={chosen}", content=upload)
                ids.extend(answer.headers.get_list("x-result-id"))
                return answer
            case "result":
                return client.get(f"/results/{result_id}?format={chosen}&episodes=1")
            case "attention":
                return client.get(f"/attention?id={result_id}&x={rng.randrange(30)}")
            case "inpaint":
                box = f"{rng.randrange(30)},{rng.randrange(30)},{rng.randrange(5, 200)},60"
                return client.post(f"/inpaint?id={result_id}&box={box}")
            case "bad":
                route = rng.choice(["/segment", "/inpaint?box=1,1,9,9"])
                cut = upload[: rng.randrange(len(upload) // 2)]
                return client.post(route, content=rng.choice([cut, rng.randbytes(5000)]))
        return client.get(rng.choice(["/models", "/indexes", "/metrics", "/readyz"]))

    def one(seed: int) -> tuple[str, int]:
        rng = random.Random(seed)
        (kind,) = rng.choices(list(_KINDS), list(_KINDS.values()))
        status = send(kind, rng).status_code
        found.resident_mb.append(server.memory_mb("VmRSS"))
        return kind, status

    with ThreadPoolExecutor(_CLIENTS) as pool:
        found.statuses.update(pool.map(one, range(count)))
    return found
