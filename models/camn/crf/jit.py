"""The numba decorator for hot loops, and the LLVM intrinsics that they use."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.extending import intrinsic

from camn.system.fingerprints import source_fingerprint

Function = TypeVar("Function", bound=Callable[..., Any])


LANES = 8
"""SIMD width: the number of float32 values in a vector register."""
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_TABLE = numba.float32[:, ::1]


def compiled(function: Function) -> Function:
    """Compile on the first call, release the GIL, and cache the machine code on disk."""
    options: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}
    try:
        dispatcher = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable, so every process compiles for itself
        return cast(Function, numba.njit(**options)(function))
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        # numba's cache tracks only the function's own file, but inlines constants from others.
        dispatcher._cache._cache_file._source_stamp = source_fingerprint(Path(__file__).parents[1])
    return cast(Function, dispatcher)


def _popcount(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return numba.int64(numba.uint64), generate


popcount = cast(Callable[[Any], int], intrinsic(_popcount))
"""Return the number of set bits in a uint64. For compiled code only."""


def _row_pointer(context: Any, builder: Any, table: Any, row: Any) -> Any:
    """Emit a vector pointer to one row of a contiguous (rows, LANES) float32 table."""
    data = context.make_array(_TABLE)(context, builder, table).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])


def _add_scaled(
    typing_context: Any, target: Any, row: Any, source: Any, source_row: Any, weight: Any
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        weights = ir.Constant(_VECTOR, None)
        for lane in range(LANES):
            weights = builder.insert_element(weights, arguments[4], ir.IntType(32)(lane))
        into = _row_pointer(context, builder, *arguments[:2])
        added = builder.fmul(
            weights, builder.load(_row_pointer(context, builder, *arguments[2:4]), align=4)
        )
        builder.store(builder.fadd(builder.load(into, align=4), added), into, align=4)
        return context.get_dummy_value()

    return numba.void(_TABLE, numba.intp, _TABLE, numba.intp, numba.float32), generate


add_scaled = cast(Callable[[Any, Any, Any, Any, Any], None], intrinsic(_add_scaled))
"""Do `target[row] += weight * source[source_row]` in SIMD. For compiled code only.

Both tables are contiguous (rows, LANES) float32. numba would unroll so short a loop instead of
vectorising it.
"""


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = ir.IntType(8).as_pointer()
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], function_type)
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), pointer)
        builder.call(hint, [address, int32(0), int32(3), int32(1)])  # read, high locality, data
        return context.get_dummy_value()

    return numba.void(array, numba.intp), generate


prefetch = cast(Callable[[Any, Any], None], intrinsic(_prefetch))
"""Prefetch a contiguous array's element, given by its flat index. For compiled code only."""


def _squared_distance(typing_context: Any, table: Any, one: Any, other: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = (_row_pointer(context, builder, arguments[0], index) for index in arguments[1:])
        differences = builder.fsub(*(builder.load(row, align=4) for row in rows))
        sums = builder.fmul(differences, differences)
        half = LANES
        while half := half // 2:
            order = ir.VectorType(ir.IntType(32), LANES)([lane ^ half for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, order))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return numba.float32(_TABLE, numba.intp, numba.intp), generate


squared_distance = cast(Callable[[Any, Any, Any], Any], intrinsic(_squared_distance))
"""Return the squared Euclidean distance between two rows of a table. For compiled code only.

The table is contiguous (rows, LANES) float32.
"""
