"""python -m benchmarks.label_studio PROGRAM PHOTOS: pre-label a project of a real Label Studio."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import shapely
import typer
from label_studio_sdk.converter.brush import decode_rle

from benchmarks.photos import pixels_of, spread_over
from benchmarks.redis_server import free_port
from benchmarks.server import new_client, running_server, wait_until_ready

USER, PASSWORD, TOKEN, KEY = "user@example.com", "a-long-password", "0123456789" * 4, "camn-key"
IDS = {"Person": [15], "Animal": [3, 8, 10, 12, 13, 17]}
_LABELS = (
    '<Label value="Person"/><Label value="Animal" predicted_values="bird,cat,cow,dog,horse,sheep"/>'
)
CONFIG = f"""<View><Image name="image" value="$image"/>
<BrushLabels name="brush" toName="image">{_LABELS}</BrushLabels>
<PolygonLabels name="outline" toName="image">{_LABELS}</PolygonLabels></View>"""


@contextmanager
def running_studio(program: Path) -> Iterator[httpx2.Client]:
    """Yield a client of a new Label Studio, which reports to nobody."""
    port = free_port()
    quiet = {"COLLECT_ANALYTICS": "false", "LATEST_VERSION_CHECK": "false", "SENTRY_DSN": ""}
    with tempfile.TemporaryDirectory() as folder, new_client(f"http://127.0.0.1:{port}") as client:
        command = [str(program), "start", "--no-browser", f"--port={port}", f"--data-dir={folder}"]
        command += ["--internal-host=127.0.0.1", f"--username={USER}", f"--password={PASSWORD}"]
        command += [f"--user-token={TOKEN}", "--enable-legacy-api-token"]
        env = os.environ | quiet | {"FRONTEND_SENTRY_DSN": "", "no_proxy": "127.0.0.1"}
        env |= {"ML_BLOCK_LOCAL_IP": "false", "SSRF_PROTECTION_ENABLED": "false"}  # see the docs
        with (log := Path(folder, "log")).open("wb") as output:
            process = subprocess.Popen(command, env=env, stdout=output, stderr=output)
        try:
            wait_until_ready(lambda: client.get("/health").is_success, process, log)
            client.headers["Authorization"] = f"Token {TOKEN}"
            yield client
        finally:
            process.terminate()
            process.wait()


def prelabelled(studio: httpx2.Client, backend: str, photos: list[Path]) -> list[Any]:
    """Make a project as a user would, and return each photo's stored predictions."""

    def post(path: str, **how: Any) -> Any:
        return studio.post(path, **how).raise_for_status().json()

    project = post("/api/projects", json={"title": "Photos", "label_config": CONFIG})["id"]
    for each in photos:
        post(f"/api/projects/{project}/import", files={"file": (each.name, each.read_bytes())})
    login = {"auth_method": "BASIC_AUTH", "basic_auth_user": "any", "basic_auth_pass": KEY}
    post("/api/ml", json={"project": project, "url": backend, **login})
    action = {"project": project, "id": "retrieve_tasks_predictions"}
    post("/api/dm/actions", params=action, json={"selectedItems": {"all": True, "excluded": []}})
    found = studio.get("/api/predictions", params={"project": project}).json()
    return [each["result"] for each in sorted(found, key=lambda each: each["task"])]


def main(program: Path, photos: Path) -> None:
    """PROGRAM is `label-studio`, in an environment of its own. PHOTOS are PASCAL VOC's."""
    paths = spread_over(photos, 12)
    with running_studio(program) as studio:
        personal = studio.post("/api/token/").raise_for_status().json()["token"]
        for kind, token in {"legacy": TOKEN, "personal": personal}.items():
            settings = {"CAMN_LABEL_STUDIO_URL": str(studio.base_url), "CAMN_API_KEYS": KEY}
            with running_server(settings | {"CAMN_LABEL_STUDIO_TOKEN": token}) as server:
                backend = str(server.client.base_url.join("/label-studio/models/voc"))
                scores: dict[str, list[float]] = {"brushlabels": [], "polygonlabels": []}
                for path, regions in zip(paths, prelabelled(studio, backend, paths), strict=True):
                    answer = server.client.post(
                        "/segment?model=voc&format=png",
                        content=path.read_bytes(),
                        headers={"X-API-Key": KEY},
                    )
                    labels = pixels_of(answer.content)
                    for tag, own in scores.items():
                        own += [_agreement(regions, tag, name, labels) for name in IDS]
                logged = token in server.log.read_text()
            least = ", ".join(f"{tag} {100 * min(own):.2f}%" for tag, own in scores.items())
            print(f"With a {kind} token, the least agreement is: {least}. Token logged: {logged}.")


def _agreement(regions: list[Any], tag: str, name: str, labels: Any) -> float:
    """Return the share of pixels on which a label's regions and the label map agree."""
    drawn = np.zeros(labels.shape, bool)
    for value in (each["value"] for each in regions if each["value"].get(tag) == [name]):
        if "rle" in value:
            drawn |= np.reshape(decode_rle(value["rle"]), (*labels.shape, 4))[..., 3] > 0
        else:
            polygon = shapely.Polygon(np.multiply(value["points"], labels.shape[::-1]) / 100)
            drawn |= shapely.contains_xy(polygon, *np.indices(labels.shape)[::-1] + 0.5)
    return float((drawn == np.isin(labels, IDS[name])).mean())


if __name__ == "__main__":
    typer.run(main)
