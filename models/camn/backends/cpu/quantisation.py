"""Dynamic int8 quantisation of a transformer backbone's linear layers.

Weights are scaled per output channel, and activations per token at run time. So no calibration data
is needed, and an outlier in one token costs the other tokens no precision.
"""

import functools
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from camn.backends.editor import MICROSOFT, GraphEditor, NoMatchError, integers

_GELU_NEGATIVE_RANGE = 0.17
"""GELU's output is never below minus this value."""
_GELU_ZERO_POINT = 16
"""The uint8 zero point for GELU's outputs. It is low because their negative range is small."""


class _Linear(NamedTuple):
    """The names of a linear layer's values: output = input @ weights.T + bias."""

    output: str
    input: str
    weights: str
    bias: str


class _Quantised(NamedTuple):
    """Quantised activations: the names of the uint8 values and the scales, and the zero point."""

    values: str
    zero_point: int
    scales: str


def quantise(graph: GraphEditor) -> bool:
    """Quantise a transformer's linear layers in place. Return whether the graph had any.

    The first block's MLP stays in float32: in DINOv2 it causes as much quantisation error as all
    other layers together.
    """
    layers = list(_find_linears(graph))
    gelus = graph.nodes("Gelu")
    if not (layers and gelus):
        return False
    first_gelu = gelus[0]
    # Cached, because the query, key and value projections share one input.
    quantised_input = functools.cache(functools.partial(_quantise_activations, graph))
    for layer in layers:
        if layer.output != first_gelu.input[0] and layer.input != first_gelu.output[0]:
            graph.replace(
                layer.output, _quantised_linear(graph, layer, quantised_input(layer.input))
            )
    for node in graph.nodes("Gelu"):  # the tanh approximation's error is far below one int8 step
        graph.replace(node.output[0], graph.add("FastGelu", node.input[0], domain=MICROSOFT))
    return True


def weight_codes(weights: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Quantise (outputs, inputs) float32 weights symmetrically, per output channel.

    Return (inputs, outputs) int8 values in [-127, 127], and (outputs,) float32 scales. AVX2 sums
    the products of each adjacent pair in saturating 16-bit arithmetic. The scales therefore keep
    each pair's sum within 128, which loses less than the usual remedy of 7-bit weights.
    """
    pairs = np.add.reduceat(weights, np.arange(0, weights.shape[1], 2), 1)
    largest = np.maximum(np.abs(weights).max(1), np.abs(pairs).max(1))
    scales = np.maximum(largest / 127, np.float32(1e-20))
    return np.rint(weights.T / scales).astype(np.int8), scales


def _find_linears(graph: GraphEditor) -> Iterator[_Linear]:
    for node in graph.nodes("Add"):
        with suppress(NoMatchError):
            product = graph.producer(node.input[0], "MatMul")
            bias = node.input[1]
            weights = graph.producer(product.input[1], "Transpose", perm=[1, 0]).input[0]
            if graph.is_external(weights) and graph.constant(bias).ndim == 1:
                yield _Linear(node.output[0], product.input[0], weights, bias)


def _quantise_activations(graph: GraphEditor, tokens: str) -> _Quantised:
    """Add nodes that quantise `tokens` to uint8, with one scale per token."""
    if graph.source(tokens, ["Gelu"]) != tokens:
        magnitudes = tokens
        zero_point = _GELU_ZERO_POINT
        min_scale = _GELU_NEGATIVE_RANGE / _GELU_ZERO_POINT
    else:
        magnitudes = graph.add("Abs", tokens)
        zero_point = 128
        min_scale = 1e-20
    largest = graph.add("ReduceMax", magnitudes, integers(-1))
    scales = graph.add("Mul", largest, np.array(1 / (255 - zero_point), np.float32))
    scales = graph.add("Max", scales, np.array(min_scale, np.float32))
    # QuantizeLinear takes scales along one axis, so all tokens of a batch go on that one.
    rows = graph.add("Flatten", tokens, axis=-1)
    row_scales = graph.add("Reshape", scales, integers(-1))
    zero_points = graph.add(
        "Expand", np.array(zero_point, np.uint8), graph.add("Shape", row_scales)
    )
    values = graph.add("QuantizeLinear", rows, row_scales, zero_points, axis=0)
    return _Quantised(graph.add("Reshape", values, graph.add("Shape", tokens)), zero_point, scales)


def _quantised_linear(graph: GraphEditor, layer: _Linear, inputs: _Quantised) -> str:
    """Add an int8 version of `layer`, and return its float32 output's name."""
    weights, scales = weight_codes(graph.constant(layer.weights))
    product = graph.add(
        "MatMulIntegerToFloat",
        *(inputs.values, weights),
        *(np.array(1, np.float32), scales),
        np.array(inputs.zero_point, np.uint8),
        domain=MICROSOFT,
    )
    return graph.add("Add", graph.add("Mul", product, inputs.scales), layer.bias)
