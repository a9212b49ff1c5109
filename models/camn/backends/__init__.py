"""Run ONNX graphs with onnxruntime, on the CPU or on CUDA. Nothing here imports torch."""
