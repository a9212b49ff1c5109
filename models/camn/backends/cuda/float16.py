"""A stored float32 graph to a float16 one with the same inputs and outputs."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from camn.backends.sessions import CPU, onnxruntime

_LARGEST = float(np.finfo(np.float16).max)


def to_half(path: Path) -> onnx.ModelProto:
    model = _folded(onnx.load(path))
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    for tensor in model.graph.initializer:  # an attention mask's lowest value would become -inf
        if tensor.data_type == onnx.TensorProto.FLOAT:
            values = numpy_helper.to_array(tensor).clip(-_LARGEST, _LARGEST)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    half: onnx.ModelProto = convert_float_to_float16(model, keep_io_types=True)
    OnnxModel.graph_topological_sort(half.graph)  # the converter appends its casts
    return half


def _folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """Fold constants while they are exact. The basic level writes standard operators only."""
    runtime = onnxruntime()
    options = runtime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory(prefix="camn-half-") as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        runtime.InferenceSession(model.SerializeToString(), options, providers=[CPU])
        return onnx.load(options.optimized_model_filepath)
