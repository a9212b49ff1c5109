"""Convert a stored float32 graph to float16. Its inputs and outputs stay float32."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from camn.backends.cuda.convolutions import without_convolutions
from camn.backends.devices import CPU, onnxruntime
from camn.backends.editor import GraphEditor
from camn.system.files import scratch_folder

_FLOAT16_MAX = float(np.finfo(np.float16).max)


def to_float16(graph: bytes, weights: Path | None = None) -> onnx.ModelProto:
    """Return a serialised graph as a float16 model. `weights` is its external data file."""
    editor = GraphEditor(graph, weights)
    editor.inline_tensors()
    editor = GraphEditor(_fold_constants(editor.serialised()))
    without_convolutions(editor)
    model = onnx.load_from_string(editor.serialised())
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    # Clip first, or an attention mask's float32 minimum would overflow to -inf.
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            values = numpy_helper.to_array(tensor).clip(-_FLOAT16_MAX, _FLOAT16_MAX)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    half: onnx.ModelProto = convert_float_to_float16(model, keep_io_types=True)
    OnnxModel.graph_topological_sort(half.graph)  # the converter appends Casts out of order
    return half


def _fold_constants(graph: bytes) -> bytes:
    """Fold constants while they are float32. The basic level writes standard operators only."""
    runtime = onnxruntime()
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with scratch_folder() as folder:
        options.optimized_model_filepath = str(folder / "folded.onnx")
        runtime.InferenceSession(graph, options, providers=[CPU])
        return Path(options.optimized_model_filepath).read_bytes()
