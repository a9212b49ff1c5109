"""Read a data set's text files, with any line endings and with or without a byte order mark."""

from pathlib import Path

from camn.errors import InputError


def read_lines(path: Path) -> list[str]:
    """Return a UTF-8 file's stripped lines, without trailing blank ones."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise invalid(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise invalid(f"Cannot read {path}: {error.strerror}.") from error
    if "\0" in text:  # UTF-16 with no byte order mark
        raise invalid(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return [line.strip() for line in text.rstrip().split("\n")] if text.strip() else []


def invalid(message: str) -> InputError:
    """Return an InputError with the code `invalid_dataset`."""
    return InputError(message, "invalid_dataset")
