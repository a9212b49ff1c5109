"""Choose between float32 and int8 for a backbone on the CPU."""

from typing import Literal, cast

import numpy as np

from camn.backends.devices import resolve_choice

Precision = Literal["auto", "fp32", "int8"]

_INT8_EXTENSIONS = {"AVX2", "X86_V3", "ASIMDDP"}
"""numpy's names for SIMD extensions; onnxruntime's int8 kernels need one. X86_V3 includes AVX2."""


def resolve_precision(precision: Precision | None) -> Precision:
    """Return `precision`, else `CAMN_CPU_PRECISION`, else `auto`."""
    return cast(Precision, resolve_choice(precision, "CAMN_CPU_PRECISION", Precision))


def wants_int8(precision: Precision, built_in: bool) -> bool:
    """Return whether to use int8.

    `auto` does so only on a suitable CPU, and only with `built_in`: for a model whose loss of
    accuracy has been measured, as `ModelStore.suits_int8` says.
    """
    if precision == "auto":
        return built_in and not _INT8_EXTENSIONS.isdisjoint(vector_extensions())
    return precision == "int8"


def vector_extensions() -> list[str]:
    """Return the SIMD extensions of this processor, by numpy's names for them."""
    simd = np.show_config("dicts").get("SIMD Extensions", {})
    return [*simd.get("baseline", ()), *simd.get("found", ())]
