"""How long work reports itself. The library is silent unless it is given a reporter."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


class Reporter:
    """Reports nothing. Subclass it to show progress."""

    def track(self, items: Sequence[T], description: str) -> Iterable[T]:
        return items

    def say(self, message: str) -> None:
        """Called with one line for each finished stage."""


SILENT = Reporter()
