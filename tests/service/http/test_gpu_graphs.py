"""Every route over the GPU's graphs, run on the CPU provider."""

import numpy as np

from camn.backends.cuda.backend import CudaBackend
from tests.tiny import decode, encode, scene

PHOTO = encode(scene(0, 600, 90)[0])


def pictures(client):
    result_id = client.post("/segment", content=PHOTO).json()["id"]
    queries = (
        "format=png",
        "format=png&refine=crf",
        "format=confidence&episodes=1",
        "format=overlay",
    )
    answers = [client.get(f"/results/{result_id}?{query}") for query in queries]
    answers.append(client.get(f"/attention?id={result_id}"))
    answers.append(client.post(f"/inpaint?id={result_id}&box=0,0,9,9&format=png"))
    return [np.asarray(decode(each.content).convert("RGB"), int) for each in answers]


def test_the_answers_are_those_of_the_float32_graphs(make_client, monkeypatch):
    expected = pictures(make_client(device="cpu"))
    monkeypatch.setattr(
        "camn.backends.cpu.backend.CpuBackend", lambda *_: CudaBackend(device="cpu")
    )
    assert make_client(device="cpu").app.state.service.models.get(None).precision == "fp16"
    for found, wanted in zip(pictures(make_client(device="cpu")), expected, strict=True):
        assert (np.abs(found - wanted) <= 4).mean() > 0.995
