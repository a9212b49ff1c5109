"""Rewrites that change a graph's answers by rounding alone."""

from contextlib import suppress

import numpy as np
from onnx import NodeProto

from camn.backends.editor import MICROSOFT, GraphEditor, NoMatchError, attributes_of, integers

_HEADS_FIRST = [0, 2, 1, 3]


def rewrite(graph: GraphEditor) -> None:
    for operator, rule in (
        ("Resize", _resize_by_products),
        ("Reshape", _fuse_attention),
        ("MatMul", _context_innermost),
    ):
        for node in graph.nodes(operator):
            with suppress(NoMatchError):
                graph.replace(node.output[0], rule(graph, node))


def _resize_by_products(graph: GraphEditor, resize: NodeProto) -> str:
    """A transformer scales its position embeddings to the grid, and a cubic Resize is slow.

    It is linear along each axis, so resizing two identity matrices gives its weights.
    """
    if not graph.is_external(graph.source(resize.input[0], ("Transpose", "Reshape", "Slice"))):
        raise NoMatchError
    attributes = attributes_of(resize)
    if len(resize.input) != 4 or attributes.get("mode") != b"cubic" or "axes" in attributes:
        raise NoMatchError
    maps, sizes = resize.input[0], resize.input[3]

    def weights(axis: int) -> str:
        source = graph.add("Shape", maps, start=axis, end=axis + 1)
        target = graph.add("Slice", sizes, integers(axis), integers(axis + 1))
        square = graph.add("ConstantOfShape", graph.add("Concat", source, source, axis=0))
        wanted = graph.add("Concat", target, source, axis=0)
        return graph.add("Resize", graph.add("EyeLike", square), "", "", wanted, **attributes)

    wide = graph.add("MatMul", maps, graph.add("Transpose", weights(3)))
    return graph.add("MatMul", weights(2), wide)


def _fuse_attention(graph: GraphEditor, joined: NodeProto) -> str:
    """torch's scaled_dot_product_attention, from the split into heads to their joining.

    As exported, it passes over all pairs of tokens six times, three of them for an empty mask.
    """
    heads = graph.producer(joined.input[0], "Transpose", perm=_HEADS_FIRST).input[0]
    guarded, values = graph.producer(graph.source(heads, ["Reshape"]), "MatMul").input
    softmax = graph.producer(graph.producer(guarded, "Where").input[2], "Softmax", axis=-1)
    scores, mask = graph.producer(softmax.input[0], "Add").input
    _require_empty(graph, mask)
    queries, keys = (graph.producer(each, "Mul") for each in graph.producer(scores, "MatMul").input)
    roots = (graph.producer(each.input[1], "Sqrt").input[0] for each in (queries, keys))
    scale = np.prod([graph.constant(graph.source(each, ["CastLike"])) ** 0.5 for each in roots])
    turned = graph.producer(graph.source(keys.input[0], ["Reshape"]), "Transpose", perm=[0, 2, 1])
    splits = [
        graph.producer(graph.producer(each, "Transpose", perm=_HEADS_FIRST).input[0], "Reshape")
        for each in (queries.input[0], graph.source(turned.input[0], ["Reshape"]), values)
    ]
    width = graph.constant(graph.producer(splits[0].input[0], "Add").input[1]).size  # of the bias
    head_width = graph.constant(graph.producer(splits[0].input[1], "Concat").input[-1]).item()
    fused = graph.add(
        "MultiHeadAttention",
        *(each.input[0] for each in splits),
        domain=MICROSOFT,
        num_heads=width // head_width,
        scale=float(scale),
    )
    return graph.add("Reshape", fused, joined.input[1], **attributes_of(joined))


def _require_empty(graph: GraphEditor, mask: str) -> None:
    """transformers lets a token be seen where `arange(tokens) + 0 >= 0`."""
    seen, added, _ = graph.producer(mask, "Where").input
    places, least = graph.producer(graph.source(seen, ["Expand"]), "GreaterOrEqual").input
    counted, offset = graph.producer(graph.source(places, ["Unsqueeze", "Slice"]), "Add").input
    first = graph.source(graph.producer(counted, "Range").input[0], ["CastLike"])
    if any(graph.constant(each).any() for each in (added, least, offset, first)):
        raise NoMatchError


def _context_innermost(graph: GraphEditor, product: NodeProto) -> str:
    """Equation 4 on (batch, references, width, context), so that its loops are long.

    With the width innermost, onnxruntime takes fifteen times as long.
    """
    pairs = graph.producer(graph.producer(product.input[0], "Tanh").input[0], "Add")
    weights = graph.constant(product.input[1])
    if weights.ndim != 1:
        raise NoMatchError
    queries, keys = (graph.producer(each, "Unsqueeze") for each in pairs.input)
    if [graph.constant(each.input[1]).tolist() for each in (queries, keys)] != [[2], [1]]:
        raise NoMatchError
    turned = graph.add("Transpose", keys.input[0], perm=[0, 2, 1])
    sums = graph.add(  # onnxruntime would move a Transpose that fed this to behind it
        "Add",
        graph.add("Reshape", queries.input[0], integers(0, 0, -1, 1)),
        graph.add("Reshape", turned, integers(0, 1, len(weights), -1)),
    )
    scores = graph.add("MatMul", weights[None], graph.add("Tanh", sums))
    return graph.add("Squeeze", scores, integers(2))
