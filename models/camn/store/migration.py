"""Migrate a model of format 1 or 2 to format 3 in memory. Its files on disk are not modified."""

from collections.abc import Mapping
from pathlib import Path

from onnx import TensorProto, helper

from camn.backends.editor import GraphEditor, NoMatchError, feature_map


def split_encoder(files: Mapping[str, bytes], weights: Path) -> dict[str, bytes]:
    """Return a model's files with encoder.onnx cut into backbone.onnx and projection.onnx."""
    others = dict(files)
    encoder = GraphEditor(others.pop("encoder.onnx"), weights)
    pixels = {"pixels": feature_map("pixels", 3)}
    inputs = {}
    outputs = {}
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
    projection.inline_tensors()  # a head tensor is external if it equals a backbone tensor
    return others | {
        "backbone.onnx": encoder.extract(pixels, outputs),
        "projection.onnx": projection.serialised(),
    }


def _feature_map_before(encoder: GraphEditor, mean: str) -> str:
    """Return the name of the feature map that is transposed and has `mean` subtracted."""
    for node in encoder.nodes("Sub"):
        if node.input[1] == mean:
            return str(encoder.producer(node.input[0], "Transpose").input[0])
    raise NoMatchError(f"encoder.onnx does not use {mean}")
