"""Whether a backbone runs in 8-bit integers."""

import os
from typing import Literal, cast, get_args

import numpy as np

from camn.errors import InputError

Precision = Literal["auto", "fp32", "int8"]

_INTEGER_VECTORS = {"AVX2", "X86_V3", "ASIMDDP"}
"""numpy's names for what onnxruntime's quick integer kernels need. X86_V3 includes AVX2."""


def resolve_precision(precision: Precision | None) -> Precision:
    """Return `precision`, else `CAMN_CPU_PRECISION`, else `auto`."""
    chosen = precision or os.environ.get("CAMN_CPU_PRECISION") or "auto"
    if chosen not in get_args(Precision):
        raise InputError(f"The CPU precision is {chosen!r}. Expected auto, fp32 or int8.")
    return cast(Precision, chosen)


def wants_int8(precision: Precision, built_in: bool) -> bool:
    """`auto` leaves a user's model alone: only the built-in ones' loss has been measured."""
    if precision == "auto":
        return built_in and not _INTEGER_VECTORS.isdisjoint(vector_extensions())
    return precision == "int8"


def vector_extensions() -> list[str]:
    """Those of this processor."""
    simd = np.show_config("dicts").get("SIMD Extensions", {})
    return [*simd.get("baseline", ()), *simd.get("found", ())]
