"""Turn a checkpoint into an installed model, if ONNX gives the same answers as torch."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

from safetensors.torch import save_file
from torch import nn

from camn.backends.cpu.backend import CpuBackend
from camn.crf.settings import CrfSettings
from camn.encoders.resolution import Resolution
from camn.encoders.weights import BACKBONE_WEIGHTS, HubFile, OwnFile
from camn.heads.familiarity import FAMILIARITY_FILE
from camn.heads.objects.decoder import OBJECTS_FILE
from camn.images.classes import ClassInfo, class_colors
from camn.images.decoding import MAX_MEGAPIXELS
from camn.images.pictures import read_input
from camn.progress import SILENT, Reporter
from camn.segmentation.segmenter import Segmenter
from camn.store.manifest import FORMAT_VERSION, Manifest
from camn.store.models import PRETRAINED, ModelStore, StoredModel, check_own_name
from camn.system.cores import usable_cores
from camn.system.files import scratch_folder
from camn.system.fingerprints import sha256_of
from camn.training.agreement import compare, synthetic_pictures
from camn.training.checkpoint import Checkpoint
from camn.training.graphs import trace_backbone, trace_detail, trace_head
from camn.training.network.backbones import find_backbone


def export(
    checkpoint_path: Path,
    name: str,
    home: Path,
    pictures: Sequence[Path] = (),
    reporter: Reporter = SILENT,
    max_megapixels: float = MAX_MEGAPIXELS,
    learn_objects: Callable[[Segmenter], bytes | None] | None = None,
) -> Manifest:
    """Export the checkpoint to ONNX, verify it, and install it as the model `name`.

    ONNX is compared with torch on synthetic pictures of four shapes, and on `pictures`.
    `learn_objects` fits an object decoder to the exported model, if the checkpoint has none.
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
        if detail := checkpoint.detail_decoder():
            graphs["detail"] = trace_detail(detail)
        files = {f"{graph}.onnx": data for graph, data in graphs.items()}
        if checkpoint.familiarity:
            files[FAMILIARITY_FILE] = checkpoint.familiarity
        manifest = _build_manifest(checkpoint, source, graphs)
        stored = StoredModel(manifest, files, weights)
        segmenter = Segmenter(name, stored, CpuBackend(usable_cores()))
        segmenter.default_refine = "none"  # torch's labels are unrefined
        test_pictures = synthetic_pictures()
        read = partial(read_input, max_megapixels=max_megapixels, rendering=manifest.rendering)
        test_pictures += [read(path).image for path in pictures]
        agreement = min(
            compare(segmenter, backbone, head, detail, picture)
            for picture in reporter.track(test_pictures, "Comparing ONNX with torch")
        )
        reporter.say(f"ONNX and torch agree on at least {agreement:.3%} of each picture's labels.")
        provenance = manifest.provenance | {"export_agreement": agreement}
        manifest = manifest.model_copy(update={"provenance": provenance})
        objects = checkpoint.objects
        if learn_objects and not objects and (objects := learn_objects(segmenter)):
            replace(checkpoint, objects=objects).save(checkpoint_path)
        if objects:
            files[OBJECTS_FILE] = objects
            data = manifest.data | {OBJECTS_FILE: sha256_of(objects)}
            manifest = manifest.model_copy(update={"data": data})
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
    resolution = checkpoint.resolution or Resolution.whole(checkpoint.preprocessing)
    resolution = resolution.model_copy(update={"detail": "detail" in graphs})
    return Manifest(
        format_version=FORMAT_VERSION,
        classes=tuple(
            ClassInfo(id=index, name=each, color=colors[index])
            for index, each in enumerate(checkpoint.classes)
        ),
        episodes=checkpoint.recipe.episodes,
        preprocessing=checkpoint.preprocessing,
        resolution=resolution,
        rendering=checkpoint.rendering,
        crf=checkpoint.crf or (CrfSettings() if resolution.is_fine else None),
        refine=checkpoint.refine,
        temperature=checkpoint.temperature,
        int8=checkpoint.int8,
        merge_distance=checkpoint.merge_distance,
        backbone=backbone,
        graphs={graph: sha256_of(data) for graph, data in graphs.items()},
        data={FAMILIARITY_FILE: sha256_of(known)} if (known := checkpoint.familiarity) else {},
        provenance=checkpoint.provenance
        | {
            "recipe": checkpoint.recipe.model_dump(),
            "epochs_done": checkpoint.epochs_done,
            "camn": version("camn"),
        },
    )
