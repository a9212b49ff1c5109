"""The fastest peers: camn's own server and head, with the backbone on another runtime.

    python -m benchmarks.speed.runtimes RUNTIME FILE serve --port 8000

Each is prepared as its own guide says, for one input size, and runs one picture on each core.
"""

import queue
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from numpy.typing import NDArray

from camn.backends.cpu.backend import CpuBackend
from camn.backends.protocol import Backbone, FeatureMaps, OnBatch
from camn.backends.sessions import Session
from camn.system.cores import usable_cores
from camn_service.cli import main

ONNXRUNTIME = "onnxruntime's int8"
OPENVINO = "OpenVINO's int8"

_TRIAL_SIDE = 64

Pixels = NDArray[np.float32]
Run = Callable[[Pixels], Sequence[Pixels]]


def prepare(model: str, pictures: Sequence[Pixels], folder: Path) -> dict[str, Path]:
    """Quantise a model's backbone for each runtime, and return the files. NNCF needs `pictures`."""
    import onnx
    import torch
    from onnxruntime.quantization import QuantType, quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    from benchmarks.speed.peer import torch_network
    from camn.system.home import resolve_home

    exported, fused = folder / "float32.onnx", folder / "fused.onnx"
    files = {ONNXRUNTIME: folder / "int8.onnx", OPENVINO: folder / "int8.xml"}
    _, backbone, _ = torch_network(model, resolve_home())
    example = torch.from_numpy(pictures[0])
    torch.onnx.export(backbone, (example,), exported, input_names=["pixels"], verbose=False)
    optimize_model(str(exported), "vit", opt_level=1).save_model_to_file(str(fused))
    quantize_dynamic(
        fused,
        files[ONNXRUNTIME],
        op_types_to_quantize=["MatMul", "Attention"],
        per_channel=True,
        reduce_range=True,  # as its guide asks on AVX2, whose sums would saturate
        weight_type=QuantType.QInt8,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )
    openvino = _openvino()
    import nncf

    converted = openvino.convert_model(backbone, example_input=example, input=example.shape)
    quantised = nncf.quantize(
        converted,
        nncf.Dataset(pictures),
        model_type=nncf.ModelType.TRANSFORMER,
        subset_size=len(pictures),
    )
    openvino.save_model(quantised, files[OPENVINO], compress_to_fp16=False)
    return files


def load(runtime: str, file: Path) -> Run:
    """Return a thread-safe function from (1, 3, height, width) pixels to the two feature maps."""
    if runtime == ONNXRUNTIME:
        session = Session(file.read_bytes(), "cpu", threads=1)
        return lambda pixels: session.run(pixels=pixels)
    settings = {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": usable_cores()}
    compiled = _openvino().compile_model(file, "CPU", settings)
    idle: queue.Queue[Any] = queue.Queue()
    for _ in range(usable_cores()):
        idle.put(compiled.create_infer_request())

    def run(pixels: Pixels) -> Sequence[Pixels]:
        request = idle.get()
        try:
            return list(request.infer([pixels], share_inputs=True).values())
        finally:
            idle.put(request)

    return run


@dataclass(eq=False)
class _Backbone:
    peer: Run
    own: Backbone
    """For the server's small trial picture, since the peer takes only one size."""
    precision: str = "int8"

    def run(self, pixels: Pixels, on_batch: OnBatch, merge_distance: float = 0) -> FeatureMaps:
        if pixels.shape[2] <= _TRIAL_SIDE:
            return self.own.run(pixels, on_batch)
        deep, early = self.peer(pixels)
        return FeatureMaps(deep, early, pixels)


def _openvino() -> Any:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # so nothing is sent
    import openvino

    return openvino


if __name__ == "__main__":
    peer, load_own = load(sys.argv.pop(1), Path(sys.argv.pop(1))), CpuBackend.load_backbone
    with mock.patch.object(CpuBackend, "load_backbone", lambda *a: _Backbone(peer, load_own(*a))):
        main()
