"""Scores and attention statistics of a model on a split, through HTTP."""

import io
import json
from dataclasses import dataclass
from pathlib import Path

import httpx2
import numpy as np
import typer
from numpy.typing import NDArray
from PIL import Image

from benchmarks.server import running_server
from camn.datasets import Dataset
from camn.evaluation.metrics import ConfusionMatrix, Scores
from camn.images.label_maps import UNLABELLED
from camn_service.cli.console import ConsoleReporter


@dataclass(frozen=True)
class Measures:
    """A model's scores and attention statistics, averaged over a split."""

    scores: dict[int, Scores]
    """By the number of episodes run."""
    top_to_bottom: float
    """The total variation between the top and bottom middle patches, in the last episode."""
    first_to_last: float
    """The total variation between the first and last episodes, for the top, centre and bottom."""
    on_own_class: float
    """The share of those three patches' attention that falls on their own true class."""
    own_class_area: float
    """What uniform attention would give for `on_own_class`."""


def measure(client: httpx2.Client, dataset: Dataset, split: str, every: int = 1) -> Measures:
    """Post every `every`th picture of the split to the server's default model."""
    models = client.get("/models").json()["models"]
    last = next(model["episodes"] for model in models if model["default"])
    confusions = {number: ConfusionMatrix(dataset.classes) for number in range(1, last + 1)}
    top_to_bottom = []
    first_to_last = []
    on_own_class = []
    own_class_area = []
    for sample in ConsoleReporter().track(dataset.split(split)[::every], f"Posting {split}"):
        _, truth = dataset.read(sample)
        answer = client.post("/segment?format=png", content=sample.picture_path.read_bytes())
        confusions[last].add(truth, _labels(answer))
        result_id = answer.headers["X-Result-Id"]
        for number in range(1, last):
            again = client.get(f"/results/{result_id}?format=png&episodes={number}")
            confusions[number].add(truth, _labels(again))

        height, width = truth.shape
        x = width // 2
        maps = []
        for y in (0, height // 2, height - 1):
            weights = _attention(client, result_id, x, y, last)
            maps.append(weights)
            first_to_last.append(_total_variation(_attention(client, result_id, x, y, 1), weights))
            if truth[y, x] != UNLABELLED:
                own = Image.fromarray((truth == truth[y, x]).astype(np.float32))
                share = np.asarray(own.resize(weights.shape[::-1], Image.Resampling.BOX))
                on_own_class.append(float((weights * share).sum()))
                own_class_area.append(float(share.mean()))
        top_to_bottom.append(_total_variation(maps[0], maps[-1]))
    return Measures(
        {number: confusion.scores() for number, confusion in confusions.items()},
        *(
            float(np.mean(values))
            for values in (top_to_bottom, first_to_last, on_own_class, own_class_area)
        ),
    )


def _labels(answer: httpx2.Response) -> NDArray[np.uint8]:
    return np.asarray(Image.open(io.BytesIO(answer.raise_for_status().content)))


def _attention(
    client: httpx2.Client, result_id: str, x: int, y: int, episode: int
) -> NDArray[np.float64]:
    answer = client.get(f"/attention?id={result_id}&x={x}&y={y}&episode={episode}&format=json")
    return np.array(answer.raise_for_status().json()["weights"])


def _total_variation(one: NDArray[np.float64], other: NDArray[np.float64]) -> float:
    return float(np.abs(one - other).sum() / 2)


def main(dataset: Path, split: str = "test", model: str = "siftflow") -> None:
    with running_server({"CAMN_DEFAULT_MODEL": model}) as server:
        measures = measure(server.client, Dataset(dataset), split)
    scores = {f"episodes={number}": str(each) for number, each in measures.scores.items()}
    print(json.dumps(vars(measures) | {"scores": scores}, indent=2))


if __name__ == "__main__":
    typer.run(main)
