"""Read a data set's text files, with any line endings and with or without a byte order mark."""

from collections.abc import Sequence, Sized
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from camn.errors import InputError

Model = TypeVar("Model", bound=BaseModel)

_FAULTS_SHOWN = 10
_MAX_GROWTH = 10


def read_text(path: Path) -> str:
    """Return a UTF-8 file's text."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise invalid(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise invalid(f"Cannot read {path}: {error.strerror}.") from error
    if "\0" in text:  # UTF-16 with no byte order mark
        raise invalid(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text


def read_lines(path: Path) -> list[str]:
    """Return a UTF-8 file's stripped lines, without trailing blank ones."""
    text = read_text(path)
    return [line.strip() for line in text.rstrip().split("\n")] if text.strip() else []


def read_yaml(path: Path) -> dict[str, Any]:
    """Return a YAML or JSON file's top mapping, or an empty one. Every scalar stays text."""
    text = read_text(path)
    try:
        content = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise invalid(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if _is_larger(content, _MAX_GROWTH * len(text)):
        raise invalid(
            f"The aliases in {path} make it over {_MAX_GROWTH} times as long. Remove them."
        )
    return content if isinstance(content, dict) else {}


def _is_larger(content: object, limit: int) -> bool:
    """Return whether YAML content, with its aliases written out, has over `limit` characters."""
    pending = [content]
    while pending and limit >= 0:
        item = pending.pop()
        limit -= len(item) if isinstance(item, Sized) else 0
        if isinstance(item, dict):
            pending += [*item, *item.values()]
        elif isinstance(item, list):
            pending += item
    return limit < 0


def read_json(path: Path, model: type[Model], what: str) -> Model:
    """Parse a JSON file as `model`. `what` names the format in errors."""
    try:
        return model.model_validate_json(read_text(path))
    except ValidationError as error:
        fault = error.errors()[0]
        place = f" at {'.'.join(map(str, fault['loc']))}" * bool(fault["loc"])
        raise invalid(f"{path} is not {what}{place}: {fault['msg']}. Export it again.") from error


def invalid(message: str) -> InputError:
    """Return an InputError with the code `invalid_dataset`."""
    return InputError(message, "invalid_dataset")


def all_of(faults: Sequence[str]) -> InputError:
    """Return one error that lists many faults, so that they can be fixed in one go."""
    if len(faults) == 1:
        return invalid(faults[0])
    more = [f"And {len(faults) - _FAULTS_SHOWN} more."] * (len(faults) > _FAULTS_SHOWN)
    lines = [f"The data set has {len(faults)} faults:", *faults[:_FAULTS_SHOWN], *more]
    return invalid("\n  ".join(lines))
