"""Progress reporting for long-running work. The library is silent unless given a reporter."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


class Reporter:
    """A progress reporter that shows nothing. Subclass it to show progress."""

    def track(self, items: Sequence[T], description: str) -> Iterable[T]:
        """Return an iterable over `items`. A subclass shows progress as it is consumed."""
        return items

    def say(self, message: str) -> None:
        """Report a finished stage in one line."""


SILENT = Reporter()
