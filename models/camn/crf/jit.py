"""How the hot loops are compiled."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.extending import intrinsic

from camn.system.fingerprints import fingerprint

Function = TypeVar("Function", bound=Callable[..., Any])


LANES = 8
"""The float32 values in a vector register."""
_VECTOR, _TABLE = ir.VectorType(ir.FloatType(), LANES), numba.float32[:, ::1]


def compiled(function: Function) -> Function:
    """Compile on the first call, release the GIL, and cache the machine code on disk."""
    options: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}
    try:
        dispatcher = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable, so every process compiles for itself
        return cast(Function, numba.njit(**options)(function))
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        # numba checks only the function's own file, but inlines constants from others.
        dispatcher._cache._cache_file._source_stamp = _package_fingerprint()
    return cast(Function, dispatcher)


@functools.cache
def _package_fingerprint() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return fingerprint(*(path.read_bytes() for path in sources))


def _popcount(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return numba.int64(numba.uint64), generate


popcount = cast(Callable[[Any], int], intrinsic(_popcount))
"""The number of set bits in a uint64, for compiled code."""


def _row(context: Any, builder: Any, table: Any, number: Any) -> Any:
    data = context.make_array(_TABLE)(context, builder, table).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [number])


def _add_scaled(
    typing_context: Any, target: Any, row: Any, source: Any, source_row: Any, weight: Any
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        weights = ir.Constant(_VECTOR, None)
        for lane in range(LANES):
            weights = builder.insert_element(weights, arguments[4], ir.IntType(32)(lane))
        into = _row(context, builder, *arguments[:2])
        added = builder.fmul(
            weights, builder.load(_row(context, builder, *arguments[2:4]), align=4)
        )
        builder.store(builder.fadd(builder.load(into, align=4), added), into, align=4)
        return context.get_dummy_value()

    return numba.void(_TABLE, numba.intp, _TABLE, numba.intp, numba.float32), generate


add_scaled = cast(Callable[[Any, Any, Any, Any, Any], None], intrinsic(_add_scaled))
"""`target[row] += weight * source[source_row]`, for compiled code and rows of LANES values.

numba would unroll so short a loop instead of using a vector instruction.
"""


def _prefetch(typing_context: Any, array: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), pointer)
        builder.call(hint, [address, number(0), number(3), number(1)])  # read, keep, data
        return context.get_dummy_value()

    return numba.void(array, numba.intp), generate


prefetch = cast(Callable[[Any, Any], None], intrinsic(_prefetch))
"""Ask for a contiguous array's element, by its flat index, before compiled code needs it."""


def _squared_distance(typing_context: Any, table: Any, one: Any, other: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = (_row(context, builder, arguments[0], number) for number in arguments[1:])
        gaps = builder.fsub(*(builder.load(row, align=4) for row in rows))
        sums, half = builder.fmul(gaps, gaps), LANES
        while half := half // 2:
            order = ir.VectorType(ir.IntType(32), LANES)([lane ^ half for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, order))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return numba.float32(_TABLE, numba.intp, numba.intp), generate


squared_distance = cast(Callable[[Any, Any, Any], Any], intrinsic(_squared_distance))
"""Between two rows of LANES values in one table, for compiled code."""
