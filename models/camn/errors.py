"""The errors that a user can mend. Each message says what came, what was expected and the fix."""


class CamnError(Exception):
    """Base of every error that is reported without a traceback.

    `code` is a stable snake_case name for programs; the message is for people.
    """

    code = "error"

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code


class InputError(CamnError, ValueError):
    """A picture, option or data set is wrong."""

    code = "invalid_input"


class UnsupportedFormatError(InputError):
    """The bytes are in no picture format that camn reads."""

    code = "unsupported_format"


class TooLargeError(InputError):
    """An input is over a configured limit."""

    code = "too_large"


class NotFoundError(CamnError, LookupError):
    """Nothing has this name or id."""

    code = "not_found"


class UnavailableError(CamnError):
    """The request is fine, but a file, package or device that it needs is missing or damaged."""

    code = "unavailable"


class ExportError(CamnError):
    """The ONNX graphs do not answer as the torch network does."""

    code = "export_mismatch"
