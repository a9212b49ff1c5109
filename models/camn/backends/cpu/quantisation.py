"""A transformer backbone's linear layers in 8-bit integers.

Each output channel's weights have a scale of their own, and so has each token's input, found as
the graph runs. So it needs no calibration data, and a token with an outlier costs the others
nothing.
"""

import functools
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from camn.backends.editor import MICROSOFT, GraphEditor, NoMatchError, integers

_GELU_LEAST, _GELU_ZERO = 0.17, 16
"""GELU is never below minus the first, so its zero can be a low code."""


class _Linear(NamedTuple):
    """output = input @ weights.T + bias."""

    output: str
    input: str
    weights: str
    bias: str


class _Codes(NamedTuple):
    values: str
    zero: int
    scales: str


def quantise(graph: GraphEditor) -> bool:
    """Return whether the graph had such layers.

    The first block's MLP stays in float32. In DINOv2 it alone makes as much error as all others.
    """
    layers = list(_linears(graph))
    activations = graph.nodes("Gelu")
    if not (layers and activations):
        return False
    first = activations[0]
    codes_of = functools.cache(functools.partial(_codes, graph))  # attention's three share theirs
    for layer in layers:
        if layer.output != first.input[0] and layer.input != first.output[0]:
            graph.replace(layer.output, _product(graph, layer, codes_of(layer.input)))
    for node in graph.nodes("Gelu"):  # the tanh form's error is far below a code
        graph.replace(node.output[0], graph.add("FastGelu", node.input[0], domain=MICROSOFT))
    return True


def weight_codes(weights: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return (inputs, outputs) codes, and each output's scale, for (outputs, inputs) weights.

    AVX2 adds each two neighbours' products in 16 bits, and saturates. So no such two codes may sum
    to over 128, which costs less than the usual remedy of seven bits.
    """
    pairs = np.add.reduceat(weights, np.arange(0, weights.shape[1], 2), 1)
    largest = np.maximum(np.abs(weights).max(1), np.abs(pairs).max(1))
    scales = np.maximum(largest / 127, np.float32(1e-20))
    return np.rint(weights.T / scales).astype(np.int8), scales


def _linears(graph: GraphEditor) -> Iterator[_Linear]:
    for node in graph.nodes("Add"):
        with suppress(NoMatchError):
            product, bias = graph.producer(node.input[0], "MatMul"), node.input[1]
            weights = graph.producer(product.input[1], "Transpose", perm=[1, 0]).input[0]
            if graph.is_external(weights) and graph.constant(bias).ndim == 1:
                yield _Linear(node.output[0], product.input[0], weights, bias)


def _codes(graph: GraphEditor, tokens: str) -> _Codes:
    if graph.source(tokens, ["Gelu"]) != tokens:
        sizes, zero, least = tokens, _GELU_ZERO, _GELU_LEAST / _GELU_ZERO
    else:
        sizes, zero, least = graph.add("Abs", tokens), 128, 1e-20
    largest = graph.add("ReduceMax", sizes, integers(-1))
    scales = graph.add("Mul", largest, np.array(1 / (255 - zero), np.float32))
    scales = graph.add("Max", scales, np.array(least, np.float32))
    # QuantizeLinear takes scales along one axis, so all tokens of a batch go on that one.
    rows, flat = graph.add("Flatten", tokens, axis=-1), graph.add("Reshape", scales, integers(-1))
    zeros = graph.add("Expand", np.array(zero, np.uint8), graph.add("Shape", flat))
    values = graph.add("QuantizeLinear", rows, flat, zeros, axis=0)
    return _Codes(graph.add("Reshape", values, graph.add("Shape", tokens)), zero, scales)


def _product(graph: GraphEditor, layer: _Linear, codes: _Codes) -> str:
    weights, scales = weight_codes(graph.constant(layer.weights))
    product = graph.add(
        "MatMulIntegerToFloat",
        *(codes.values, weights),
        *(np.array(1, np.float32), scales),
        np.array(codes.zero, np.uint8),
        domain=MICROSOFT,
    )
    return graph.add("Add", graph.add("Mul", product, codes.scales), layer.bias)
