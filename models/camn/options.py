"""The base of the option sets that the library, the server and the command line share."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from camn.errors import InputError


class Options(BaseModel):
    """Each field is a keyword of the library, a query parameter and a command-line flag."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @classmethod
    def checked(cls, **given: Any) -> Self:
        """Validate options, and raise InputError for the first that is wrong."""
        try:
            return cls(**given)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(
                f"{fault['loc'][0]} is {fault['input']!r}. {fault['msg']}.", "invalid_option"
            ) from error
