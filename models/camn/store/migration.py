"""Read a model of format 1 or 2 as one of format 3. Its files on disk stay as they are."""

from collections.abc import Mapping
from pathlib import Path

from onnx import TensorProto, helper

from camn.backends.editor import GraphEditor, NoMatchError, feature_map


def split_encoder(files: Mapping[str, bytes], weights: Path) -> dict[str, bytes]:
    """Return a model's files with encoder.onnx cut into backbone.onnx and projection.onnx."""
    others = dict(files)
    encoder = GraphEditor(others.pop("encoder.onnx"), weights)
    pixels = {"pixels": feature_map("pixels", 3)}
    inputs, outputs = {}, {}
    for name in ("deep", "early"):
        mean = f"projection.standardise_{name}.mean"
        value = _feature_map_before(encoder, mean)
        inputs[value] = feature_map(name, encoder.constant(mean).size)
        outputs[value] = feature_map(name)
    features = {
        "patches": helper.make_tensor_value_info("patches", TensorProto.FLOAT, [None] * 3),
        "skip": feature_map("skip"),
        "guide": feature_map("guide", 3),
    }
    projection = GraphEditor(encoder.extract(inputs | pixels, features), weights)
    projection.inline_tensors()  # one of the head's may equal one of the backbone's by chance
    return others | {
        "backbone.onnx": encoder.extract(pixels, outputs),
        "projection.onnx": projection.serialised(),
    }


def _feature_map_before(encoder: GraphEditor, mean: str) -> str:
    """The head began by moving a feature map's channels last, and subtracting their mean."""
    for node in encoder.nodes("Sub"):
        if node.input[1] == mean:
            return str(encoder.producer(node.input[0], "Transpose").input[0])
    raise NoMatchError(f"encoder.onnx does not use {mean}")
