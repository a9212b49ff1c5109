"""Graph rewrites for speed, which change the outputs only by floating-point rounding."""

from contextlib import suppress

import numpy as np
from onnx import NodeProto

from camn.backends.editor import MICROSOFT, GraphEditor, NoMatchError, attributes_of, integers

_HEADS_FIRST = [0, 2, 1, 3]


def rewrite(graph: GraphEditor) -> None:
    """Apply each rewrite in place, wherever its pattern matches."""
    for operator, rule in (
        ("Resize", _resize_as_matmuls),
        ("Reshape", _fuse_attention),
        ("MatMul", _context_innermost),
    ):
        for node in graph.nodes(operator):
            with suppress(NoMatchError):
                graph.replace(node.output[0], rule(graph, node))


def _resize_as_matmuls(graph: GraphEditor, resize: NodeProto) -> str:
    """Replace the slow cubic Resize of a transformer's position embeddings with two MatMuls.

    Resizing is linear and separable, so resizing an identity matrix gives one axis's weights.
    """
    if not graph.is_external(graph.source(resize.input[0], ("Transpose", "Reshape", "Slice"))):
        raise NoMatchError
    attributes = attributes_of(resize)
    if len(resize.input) != 4 or attributes.get("mode") != b"cubic" or "axes" in attributes:
        raise NoMatchError
    embeddings = resize.input[0]
    sizes = resize.input[3]

    def weights(axis: int) -> str:
        source = graph.add("Shape", embeddings, start=axis, end=axis + 1)
        target = graph.add("Slice", sizes, integers(axis), integers(axis + 1))
        square = graph.add("ConstantOfShape", graph.add("Concat", source, source, axis=0))
        shape = graph.add("Concat", target, source, axis=0)
        return graph.add("Resize", graph.add("EyeLike", square), "", "", shape, **attributes)

    along_x = graph.add("MatMul", embeddings, graph.add("Transpose", weights(3)))
    return graph.add("MatMul", weights(2), along_x)


def _fuse_attention(graph: GraphEditor, merge: NodeProto) -> str:
    """Replace torch's exported scaled_dot_product_attention with one MultiHeadAttention node.

    The pattern runs from the split into heads to `merge`, the Reshape that joins them. As exported,
    it passes over all pairs of tokens six times, three of them for a mask that hides nothing.
    """
    heads = graph.producer(merge.input[0], "Transpose", perm=_HEADS_FIRST).input[0]
    probabilities, values = graph.producer(graph.source(heads, ["Reshape"]), "MatMul").input
    softmax = graph.producer(graph.producer(probabilities, "Where").input[2], "Softmax", axis=-1)
    scores, mask = graph.producer(softmax.input[0], "Add").input
    _check_mask_hides_nothing(graph, mask)
    queries, keys = (graph.producer(each, "Mul") for each in graph.producer(scores, "MatMul").input)
    roots = (graph.producer(each.input[1], "Sqrt").input[0] for each in (queries, keys))
    scale = np.prod([graph.constant(graph.source(each, ["CastLike"])) ** 0.5 for each in roots])
    transposed_keys = graph.producer(
        graph.source(keys.input[0], ["Reshape"]), "Transpose", perm=[0, 2, 1]
    )
    splits = [
        graph.producer(graph.producer(each, "Transpose", perm=_HEADS_FIRST).input[0], "Reshape")
        for each in (queries.input[0], graph.source(transposed_keys.input[0], ["Reshape"]), values)
    ]
    # The model's width is the length of the query projection's bias.
    width = graph.constant(graph.producer(splits[0].input[0], "Add").input[1]).size
    head_width = graph.constant(graph.producer(splits[0].input[1], "Concat").input[-1]).item()
    fused = graph.add(
        "MultiHeadAttention",
        *(each.input[0] for each in splits),
        domain=MICROSOFT,
        num_heads=width // head_width,
        scale=float(scale),
    )
    shape = graph.producer(merge.input[1], "Concat")
    if len(shape.input) == 3:  # (batch, tokens, width), as it is already
        return fused
    return graph.add_copy(merge, fused)


def _check_mask_hides_nothing(graph: GraphEditor, mask: str) -> None:
    """Raise NoMatchError unless the attention mask hides no token.

    transformers exports such a mask as `arange(tokens) + 0 >= 0`.
    """
    visible, visible_bias, _ = graph.producer(mask, "Where").input
    positions, lower_bound = graph.producer(
        graph.source(visible, ["Expand"]), "GreaterOrEqual"
    ).input
    arange, offset = graph.producer(graph.source(positions, ["Unsqueeze", "Slice"]), "Add").input
    start = graph.source(graph.producer(arange, "Range").input[0], ["CastLike"])
    if any(graph.constant(each).any() for each in (visible_bias, lower_bound, offset, start)):
        raise NoMatchError


def _context_innermost(graph: GraphEditor, product: NodeProto) -> str:
    """Lay additive attention (equation 4) out as (batch, queries, width, context).

    The inner loops are then long. With the width innermost, onnxruntime takes fifteen times as
    long.
    """
    pairs = graph.producer(graph.producer(product.input[0], "Tanh").input[0], "Add")
    weights = graph.constant(product.input[1])
    if weights.ndim != 1:
        raise NoMatchError
    queries, keys = (graph.producer(each, "Unsqueeze") for each in pairs.input)
    if [graph.constant(each.input[1]).tolist() for each in (queries, keys)] != [[2], [1]]:
        raise NoMatchError
    transposed_keys = graph.add("Transpose", keys.input[0], perm=[0, 2, 1])
    # The Reshapes stop onnxruntime's optimiser from pushing the Transpose past the Add.
    sums = graph.add(
        "Add",
        graph.add("Reshape", queries.input[0], integers(0, 0, -1, 1)),
        graph.add("Reshape", transposed_keys, integers(0, 1, len(weights), -1)),
    )
    scores = graph.add("MatMul", weights[None], graph.add("Tanh", sums))
    return graph.add("Squeeze", scores, integers(2))
