"""Token merging for DINOv2: patches that look alike go through the later blocks as one token.

The matching is that of Token Merging (Bolya et al. 2023), but with a limit on the distance in place
of a fixed count. A sky then shrinks to a few tokens, and a busy street keeps nearly all of its own.
Each patch ends with the features of its token, so the outputs keep their shapes.
"""

from typing import NamedTuple

import numpy as np
from onnx import NodeProto

from camn.backends.editor import MICROSOFT, GraphEditor, NoMatchError, attributes_of, integers

_MERGING_BLOCKS = (2, 4, 6, 8)
"""Counted from 0. These merge between their attention and their MLP."""

_START = """
start (tokens) => (sizes, token_of_patch)
<int64 zero = {0}, int64 one = {1}, int64[1] column = {1}>
{
    count = Shape <start = 1, end = 2> (tokens)
    shape = Concat <axis = 0> (count, column)
    sizes = ConstantOfShape <value = float[1] {1}> (shape)
    limit = Squeeze(count)
    token_of_patch = Range(zero, limit, one)
}
"""
"""`sizes` is (tokens, 1): how many patches each token stands for."""

_MATCH = """
match (normalised, merge_distance) => (targets)
<int64 zero = {0}, int64 one = {1}, int64 two = {2}, float same = {1}, float none = {0}>
{
    rows = Gather(normalised, zero)
    units = LpNormalization(rows)
    shape = Shape <end = 1> (rows)
    count = Squeeze(shape)
    numbers = Range(zero, count, one)

    # Each even token looks for the odd one most like it. Token 0 is the class token, and stays.
    is_on = Greater(merge_distance, none)
    end = Where(is_on, count, zero)
    even = Range(two, end, two)
    odd = Range(one, count, two)
    even_units = Gather(units, even)
    odd_units = Gather(units, odd)
    cosines = Gemm <transB = 1> (even_units, odd_units)
    best = ArgMax <axis = 1> (cosines)
    best_cosine = GatherElements <axis = 1> (cosines, best)
    distance = Sub(same, best_cosine)
    is_near = Less(distance, merge_distance)

    nearest = Gather(odd, best)
    itself = Flatten(even)
    chosen = Where(is_near, nearest, itself)
    column = Flatten(numbers)
    targets = ScatterElements(column, itself, chosen)
}
"""
"""`targets` is (tokens, 1): the token that each one joins, or its own number."""

_MERGE = """
merge (tokens, sizes, token_of_patch, targets) => (merged, new_sizes, new_token_of_patch)
<int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1}>
{
    target = Squeeze(targets, second)
    kept, _, new_number = Unique(target)
    new_token_of_patch = Gather(new_number, token_of_patch)

    shape = Shape(target)
    count = Squeeze(shape)
    numbers = Range(zero, count, one)
    stays = Equal(target, numbers)
    moves = Not(stays)
    moved = Compress(numbers, moves)
    moved_to = Gather(target, moved)
    kept_column = Flatten(kept)
    does_join = Equal(kept_column, moved_to)
    joins = Cast <to = 1> (does_join)

    kept_sizes = Gather(sizes, kept)
    moved_sizes = Gather(sizes, moved)
    added_sizes = MatMul(joins, moved_sizes)
    new_sizes = Add(kept_sizes, added_sizes)
    moved_sizes_row = Transpose(moved_sizes)
    joined_sizes = Mul(joins, moved_sizes_row)
    moved_shares = Div(joined_sizes, new_sizes)
    kept_shares = Div(kept_sizes, new_sizes)

    rows = Gather(tokens, zero)
    kept_rows = Gather(rows, kept)
    moved_rows = Gather(rows, moved)
    kept_part = Mul(kept_rows, kept_shares)
    moved_part = MatMul(moved_shares, moved_rows)
    mean = Add(kept_part, moved_part)

    # A mean is shorter than its parts, which the later blocks are not used to.
    kept_lengths = ReduceL2(kept_rows, second)
    moved_lengths = ReduceL2(moved_rows, second)
    kept_length = Mul(kept_lengths, kept_shares)
    moved_length = MatMul(moved_shares, moved_lengths)
    wanted_length = Add(kept_length, moved_length)
    length = ReduceL2(mean, second)
    stretch = Div(wanted_length, length)
    stretched = Mul(mean, stretch)
    merged = Unsqueeze(stretched, first)
}
"""


class _Block(NamedTuple):
    attention: NodeProto
    after_attention: NodeProto
    """The residual sum between the attention and the MLP."""
    norm: NodeProto
    """The MLP's LayerNorm."""
    outputs: list[NodeProto]
    """The nodes that take the patches from the block's result, to make a feature map."""


def add_merging(graph: GraphEditor) -> bool:
    """Give a rewritten DINOv2 the scalar input `merge_distance`. Return whether it is one.

    Tokens merge if their cosine distance is smaller. At 0, only the rounding differs. The graph
    then takes one picture at a time.
    """
    try:
        blocks = _find_blocks(graph)
    except NoMatchError:
        return False
    distance = graph.add_scalar_input("merge_distance")
    first = min(_MERGING_BLOCKS)
    sizes, token_of_patch = graph.add_text(_START, blocks[first].after_attention.input[1])
    for number, block in enumerate(blocks[first:], first):
        if number > first:
            weighted = _weighted_attention(graph, block.attention, sizes)
            graph.replace(block.attention.output[0], weighted)
        if number in _MERGING_BLOCKS:
            tokens = graph.add_copy(block.after_attention)
            (targets,) = graph.add_text(_MATCH, graph.add_copy(block.norm, tokens), distance)
            merged, sizes, token_of_patch = graph.add_text(
                _MERGE, tokens, sizes, token_of_patch, targets
            )
            graph.replace(block.after_attention.output[0], merged)
        for node in block.outputs:
            patches = graph.add("Gather", node.input[0], token_of_patch, axis=1)
            graph.replace(node.output[0], graph.add_copy(node, patches))
    return True


def _find_blocks(graph: GraphEditor) -> list[_Block]:
    """Return the transformer's blocks in order. Raise NoMatchError unless they are DINOv2's."""

    def linear_input(output: str) -> str:
        return str(graph.producer(graph.producer(output, "Add").input[0], "MatMul").input[0])

    slices = graph.nodes("Slice")
    sums = graph.nodes("Add")
    blocks = []
    for gelu in graph.nodes("Gelu"):
        norm = graph.producer(linear_input(gelu.input[0]), "LayerNormalization")
        residual = graph.producer(norm.input[0], "Add")
        layer_scale = graph.producer(residual.input[0], "Mul")
        attended = graph.source(linear_input(layer_scale.input[0]), ["Identity", "Reshape"])
        results = {each.output[0] for each in sums if each.input[1] == residual.output[0]}
        outputs = [each for each in slices if each.input[0] in results]
        blocks.append(
            _Block(graph.producer(attended, "MultiHeadAttention"), residual, norm, outputs)
        )
    if len(blocks) <= max(_MERGING_BLOCKS) or not blocks[-1].outputs:
        raise NoMatchError
    return blocks


def _weighted_attention(graph: GraphEditor, attention: NodeProto, sizes: str) -> str:
    """Add attention in which a token counts once for each of its patches.

    That adds log(size) to its scores. It goes into one more channel of the keys, since a mask would
    turn off onnxruntime's flash attention.
    """
    settings = attributes_of(attention)
    heads = settings["num_heads"]
    queries, keys, values = attention.input
    shape = graph.add("Concat", graph.add("Shape", keys, end=2), integers(heads, 1), axis=0)
    bonus = graph.add("Div", graph.add("Log", sizes), np.array(settings["scale"], np.float32))

    def extended(tokens: str, channel: str | np.ndarray) -> str:
        by_head = graph.add("Reshape", tokens, integers(0, 0, heads, -1))
        longer = graph.add("Concat", by_head, graph.add("Expand", channel, shape), axis=3)
        return graph.add("Reshape", longer, integers(0, 0, -1))

    queries = extended(queries, np.ones(1, np.float32))
    keys = extended(keys, graph.add("Unsqueeze", bonus, integers(2)))
    return graph.add("MultiHeadAttention", queries, keys, values, domain=MICROSOFT, **settings)
