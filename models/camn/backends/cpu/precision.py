"""Whether a backbone runs in 8-bit integers."""

from typing import Literal, cast

import numpy as np

from camn.backends.devices import resolve_choice

Precision = Literal["auto", "fp32", "int8"]

_INTEGER_VECTORS = {"AVX2", "X86_V3", "ASIMDDP"}
"""numpy's names for the extensions that onnxruntime's int8 kernels need. X86_V3 includes AVX2."""


def resolve_precision(precision: Precision | None) -> Precision:
    """Return `precision`, else `CAMN_CPU_PRECISION`, else `auto`."""
    return cast(Precision, resolve_choice(precision, "CAMN_CPU_PRECISION", Precision))


def wants_int8(precision: Precision, built_in: bool) -> bool:
    """Decide on int8. `auto` takes it only for built-in models, whose loss has been measured."""
    if precision == "auto":
        return built_in and not _INTEGER_VECTORS.isdisjoint(vector_extensions())
    return precision == "int8"


def vector_extensions() -> list[str]:
    """Return the SIMD extensions of this processor, by numpy's names for them."""
    simd = np.show_config("dicts").get("SIMD Extensions", {})
    return [*simd.get("baseline", ()), *simd.get("found", ())]
