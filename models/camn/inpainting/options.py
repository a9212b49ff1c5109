"""The CRF's parameters, their bounds, and each method's defaults."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from camn.errors import InputError

Method = Literal["context", "paper"]

SigmaW = Annotated[float, Field(ge=1, le=100)]
SigmaF = Annotated[float, Field(ge=0.01, le=10)]
Weight = Annotated[float, Field(ge=0, le=1000)]
Landmarks = Annotated[int, Field(ge=4, le=256)]
Dimensions = Annotated[int, Field(ge=1, le=64)] | Literal["auto"]
Iterations = Annotated[int, Field(ge=1, le=100)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Parameters(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    method: Method
    sigma_w: SigmaW
    """The Gaussian window of equation 4, in pixels."""
    sigma_f: SigmaF
    """The kernel's width in the embedded space, in equation 9."""
    weight: Weight
    """w in equation 9. 0 turns the pairwise term off."""
    landmarks: Landmarks
    dimensions: Dimensions
    iterations: Iterations
    seed: Seed = 0

    @classmethod
    def of(cls, method: str, **given: Any) -> Self:
        """Return the method's defaults, with each given value that is not None in their place."""
        if method not in DEFAULTS:
            raise InputError(f"method is {method!r}. Expected context or paper.", "invalid_option")
        chosen = {name: value for name, value in given.items() if value is not None}
        try:
            parameters = cls(**DEFAULTS[method].model_dump() | chosen)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(
                f"{fault['loc'][0]} is {fault['input']!r}. {fault['msg']}.", "invalid_option"
            ) from error
        if parameters.method == "paper" and not parameters.weight:
            raise InputError(
                "weight is 0, but the method `paper` has only its pairwise term. "
                "Give a positive weight, or use the method `context`.",
                "invalid_option",
            )
        return parameters


DEFAULTS: dict[str, Parameters] = {
    "paper": Parameters(
        method="paper",
        sigma_w=13,
        sigma_f=0.1,
        weight=25,
        landmarks=80,
        dimensions=10,
        iterations=20,
    ),
    "context": Parameters(
        method="context",
        sigma_w=13,
        sigma_f=0.1,
        weight=2,
        landmarks=32,
        dimensions=6,
        iterations=5,
    ),
}
