"""From a labelled data set to a verified ONNX model. Needs the `train` extra."""
