"""Turn a checkpoint into an installed model, if ONNX gives the same answers as torch."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

from camn.backends.cpu.backend import CpuBackend
from camn.errors import ExportError
from camn.images.classes import ClassInfo, class_colors
from camn.images.decoding import MAX_MEGAPIXELS
from camn.images.pictures import Picture, read_input
from camn.network.backbones import find_backbone
from camn.network.episodic_head import TrainableHead
from camn.progress import SILENT, Reporter
from camn.segmentation.model import LoadedModel
from camn.segmentation.segmenter import Segmenter
from camn.store.backbones import BACKBONE_WEIGHTS, HubFile, OwnFile
from camn.store.manifest import FORMAT_VERSION, Manifest
from camn.store.models import PRETRAINED, ModelStore, StoredModel, check_own_name
from camn.system.cores import usable_cores
from camn.system.files import scratch_folder
from camn.system.fingerprints import sha256_of
from camn.training.checkpoint import Checkpoint
from camn.training.graphs import trace_backbone, trace_head

LEAST_AGREEMENT = 0.999
"""The minimum fraction of each picture's labels on which ONNX and torch must agree."""
MOST_DRIFT = 0.02
"""Tolerance for a class probability's difference, and an attention map's total variation."""

_SYNTHETIC_SIZES = ((256, 256), (400, 300), (180, 320), (640, 160))


def export(
    checkpoint_path: Path,
    name: str,
    home: Path,
    pictures: Sequence[Path] = (),
    reporter: Reporter = SILENT,
    max_megapixels: float = MAX_MEGAPIXELS,
) -> Manifest:
    """Export the checkpoint to ONNX, verify it, and install it as the model `name`.

    ONNX is compared with torch on synthetic pictures of four shapes, and on `pictures`.
    """
    check_own_name(name, home)
    checkpoint = Checkpoint.load(checkpoint_path)
    reporter.say("Exporting to ONNX.")
    with scratch_folder() as scratch:
        head = checkpoint.head()
        backbone, source, weights = _load_backbone(checkpoint, home, scratch)
        graphs = {
            "backbone": _built_in_graph(checkpoint.recipe.backbone, source)
            or trace_backbone(backbone, weights, checkpoint.preprocessing),
            **trace_head(head, checkpoint.preprocessing),
        }
        files = {f"{graph}.onnx": data for graph, data in graphs.items()}
        manifest = _build_manifest(checkpoint, source, graphs)
        model = LoadedModel(StoredModel(manifest, files, weights), CpuBackend(usable_cores()))
        test_pictures = [_synthetic_picture(size) for size in _SYNTHETIC_SIZES]
        test_pictures += [read_input(path, max_megapixels).image for path in pictures]
        agreement = min(
            _compare(Segmenter(name, manifest, model), backbone, head, picture)
            for picture in reporter.track(test_pictures, "Comparing ONNX with torch")
        )
        reporter.say(f"ONNX and torch agree on at least {agreement:.3%} of each picture's labels.")
        provenance = manifest.provenance | {"export_agreement": agreement}
        manifest = manifest.model_copy(update={"provenance": provenance})
        ModelStore(home).add(name, manifest, files, weights)
        return manifest


def _load_backbone(
    checkpoint: Checkpoint, home: Path, scratch: Path
) -> tuple[nn.Module, HubFile | OwnFile, Path]:
    """Return the torch module, its entry for the manifest, and its safetensors file."""
    spec = find_backbone(checkpoint.recipe.backbone, checkpoint.recipe.weights_sha256)
    backbone = spec.load(home)
    if checkpoint.tuned is None:
        return backbone, spec.weights, spec.weights.fetch(home)
    backbone.load_state_dict(checkpoint.tuned["weights"])
    path = scratch / BACKBONE_WEIGHTS
    save_file({name: each.contiguous() for name, each in backbone.state_dict().items()}, path)
    return backbone, OwnFile(name=f"{spec.weights.name}, fine-tuned", sha256=sha256_of(path)), path


def _built_in_graph(name: str, weights: HubFile | OwnFile) -> bytes | None:
    """Return a built-in model's graph of this backbone, if there is one.

    Another version of transformers may trace to different bytes, and the two models would then
    not share one loaded backbone.
    """
    for path in sorted(PRETRAINED.glob("*/backbone.onnx")):
        manifest = Manifest.read(path.parent)
        if manifest.backbone == weights and find_backbone(name) is find_backbone(weights.name):
            return path.read_bytes()
    return None


def _build_manifest(
    checkpoint: Checkpoint, backbone: HubFile | OwnFile, graphs: dict[str, bytes]
) -> Manifest:
    colors = checkpoint.colors or class_colors(checkpoint.classes)
    return Manifest(
        format_version=FORMAT_VERSION,
        classes=tuple(
            ClassInfo(id=index, name=each, color=colors[index])
            for index, each in enumerate(checkpoint.classes)
        ),
        episodes=checkpoint.recipe.episodes,
        preprocessing=checkpoint.preprocessing,
        backbone=backbone,
        graphs={graph: sha256_of(data) for graph, data in graphs.items()},
        provenance=checkpoint.provenance
        | {
            "recipe": checkpoint.recipe.model_dump(),
            "epochs_done": checkpoint.epochs_done,
            "camn": version("camn"),
        },
    )


def _synthetic_picture(size: tuple[int, int]) -> Image.Image:
    """Return smooth coloured blobs with some noise."""
    random = np.random.default_rng(size)
    blobs = Image.fromarray(random.integers(0, 256, (5, 5, 3), np.uint8))
    grain = Image.fromarray(random.integers(0, 256, (size[1], size[0], 3), np.uint8))
    return Image.blend(blobs.resize(size, Image.Resampling.BICUBIC), grain, 0.1)


@torch.no_grad()
def _compare(
    segmenter: Segmenter, backbone: nn.Module, head: TrainableHead, picture: Image.Image
) -> float:
    """Return the fraction of labels on which ONNX and torch agree, or raise ExportError.

    Probabilities and attention are compared too: labels alone would pass a broken graph on a
    picture that is all one class.
    """
    result = segmenter.segment(Picture(picture, *picture.size))  # a Picture is not downscaled again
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
