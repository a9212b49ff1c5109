"""A checkpoint to an installed model, if and only if ONNX answers as torch does."""

import hashlib
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

import camn
from camn.backends.cpu.backend import CpuGraphs
from camn.errors import ExportError
from camn.images.classes import class_colors
from camn.images.pictures import read_picture
from camn.network.backbones import find_backbone
from camn.network.episodic_head import Head
from camn.progress import SILENT, Reporter
from camn.segmentation.segmenter import Segmenter
from camn.store.hub import HubFile, OwnFile
from camn.store.manifest import BACKBONE_WEIGHTS, MANIFEST, ClassInfo, Graph, Manifest
from camn.store.models import ModelStore, check_own_name
from camn.system.files import sha256_of
from camn.training.checkpoint import Checkpoint
from camn.training.graphs import trace

LEAST_AGREEMENT = 0.999
"""The share of each picture's labels that must be equal."""
MOST_DRIFT = 0.02
"""The largest difference in a class probability, and total variation in an attention map."""

_PROBE_SIZES = ((256, 256), (400, 300), (180, 320), (640, 160))


def export(
    checkpoint_path: Path,
    name: str,
    home: Path,
    pictures: Sequence[Path] = (),
    reporter: Reporter = SILENT,
) -> Manifest:
    """Install the checkpoint as the model `name`.

    The comparison runs on generated pictures of four shapes, and on `pictures`.
    """
    check_own_name(name, home)
    checkpoint = Checkpoint.load(checkpoint_path)
    reporter.say("Exporting to ONNX.")
    with tempfile.TemporaryDirectory(prefix="camn-export-") as temporary:
        folder, head = Path(temporary), checkpoint.head()
        backbone, source = _write_backbone(checkpoint, home, folder / BACKBONE_WEIGHTS)
        graphs = trace(backbone, folder / BACKBONE_WEIGHTS, head, checkpoint.preprocessing)
        for graph, data in graphs.items():
            (folder / f"{graph}.onnx").write_bytes(data)
        manifest = _describe(checkpoint, source, graphs)
        segmenter = Segmenter(name, manifest, CpuGraphs(folder, manifest))
        probes = [*map(_probe, _PROBE_SIZES), *(read_picture(path).image for path in pictures)]
        agreement = min(
            _compare(segmenter, backbone, head, probe)
            for probe in reporter.track(probes, "Comparing ONNX with torch")
        )
        reporter.say(f"ONNX and torch agree on at least {agreement:.3%} of each picture's labels.")
        checked: dict[str, Any] = manifest.provenance | {"export_agreement": agreement}
        manifest = manifest.model_copy(update={"provenance": checked})
        (folder / MANIFEST).write_bytes(manifest.to_bytes())
        return ModelStore(home).install(folder, name)


def _write_backbone(
    checkpoint: Checkpoint, home: Path, path: Path
) -> tuple[nn.Module, HubFile | OwnFile]:
    spec = find_backbone(checkpoint.recipe.backbone, checkpoint.recipe.weights_sha256)
    backbone = spec.load(home)
    if checkpoint.tuned is None:
        shutil.copyfile(spec.weights.path(home), path)
        return backbone, spec.weights
    backbone.load_state_dict(checkpoint.tuned["weights"])
    save_file({name: each.contiguous() for name, each in backbone.state_dict().items()}, path)
    return backbone, OwnFile(name=f"{spec.weights.name}, fine-tuned", sha256=sha256_of(path))


def _describe(
    checkpoint: Checkpoint, backbone: HubFile | OwnFile, graphs: dict[Graph, bytes]
) -> Manifest:
    colors = checkpoint.colors or class_colors(checkpoint.classes)
    return Manifest(
        format_version=1 if isinstance(backbone, HubFile) else 2,
        classes=tuple(
            ClassInfo(id=index, name=each, color=colors[index])
            for index, each in enumerate(checkpoint.classes)
        ),
        episodes=checkpoint.recipe.episodes,
        preprocessing=checkpoint.preprocessing,
        backbone=backbone,
        graphs={graph: hashlib.sha256(data).hexdigest() for graph, data in graphs.items()},
        provenance=checkpoint.provenance
        | {
            "recipe": checkpoint.recipe.model_dump(),
            "epochs_done": checkpoint.epochs_done,
            "camn": camn.__version__,
        },
    )


def _probe(size: tuple[int, int]) -> Image.Image:
    """Smooth coloured blobs with some grain."""
    random = np.random.default_rng(size)
    blobs = Image.fromarray(random.integers(0, 256, (5, 5, 3), np.uint8))
    grain = Image.fromarray(random.integers(0, 256, (size[1], size[0], 3), np.uint8))
    return Image.blend(blobs.resize(size, Image.Resampling.BICUBIC), grain, 0.1)


@torch.no_grad()
def _compare(segmenter: Segmenter, backbone: nn.Module, head: Head, picture: Image.Image) -> float:
    """Return the share of equal labels, or raise.

    Probabilities and attention are compared too: labels alone would pass a broken graph on a
    picture that is all one class.
    """
    result = segmenter.segment(picture)
    pixels = torch.from_numpy(segmenter.manifest.preprocessing(picture))
    logits, attentions = head(*backbone(pixels), pixels)
    labels = functional.interpolate(logits, picture.size[::-1], mode="bilinear")[0].argmax(0)
    agreement = float((labels.numpy() == result.labels).mean())
    drifts = [(logits[0].softmax(0) - torch.from_numpy(result.logits).softmax(0)).abs().max()]
    for episode, expected in enumerate(attentions, 1):
        found = segmenter.attention(result.record, episode=episode)
        patch = found.row * found.weights.shape[1] + found.col
        drifts.append(
            (expected[0, patch] - torch.from_numpy(found.weights).ravel()).abs().sum() / 2
        )
    drift = float(torch.stack(drifts).max())
    if not (agreement >= LEAST_AGREEMENT and drift <= MOST_DRIFT):  # NaN fails too
        raise ExportError(
            f"On a {picture.width}x{picture.height} picture, ONNX and torch agree on "
            f"{agreement:.2%} of the labels (expected {LEAST_AGREEMENT:.1%}), and probabilities "
            f"differ by {drift:.3f} (expected at most {MOST_DRIFT}). Nothing was installed, and "
            "the checkpoint is unchanged. Check the versions of torch and onnxruntime."
        )
    return agreement
