"""Dynamic batching with no timer: what arrives while one batch runs makes up the next."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np
from numpy.typing import NDArray

from camn.backends.protocol import OnBatch

SIZES = (1, 2, 4, 8)
"""A batch is padded to one of these, so the device sees few shapes and its memory stops growing."""

Outputs = list[NDArray[Any]]


class Batcher:
    """Joins concurrent calls. The first in the queue runs one batch for all of its shape.

    `on_batch` is called with the size of each batch, before padding.
    """

    def __init__(
        self, run: Callable[[NDArray[Any]], Outputs], on_batch: OnBatch = lambda size: None
    ) -> None:
        self._run = run
        self._on_batch = on_batch
        self._waiting: dict[Future[Outputs], NDArray[Any]] = {}
        self._changed = threading.Condition()
        self._busy = False

    @property
    def waiting(self) -> int:
        """The number of calls that are not yet in a batch."""
        return len(self._waiting)

    def __call__(self, item: NDArray[Any], on_batch: OnBatch | None = None) -> Outputs:
        """Return what `run` gives for this batch of one. `on_batch` replaces the batcher's own."""
        own: Future[Outputs] = Future()
        with self._changed:
            self._waiting[own] = item
            self._changed.wait_for(
                lambda: own.done() or (not self._busy and next(iter(self._waiting)) is own)
            )
            if own.done():
                return own.result()
            alike = [each for each, other in self._waiting.items() if other.shape == item.shape]
            batch = {each: self._waiting.pop(each) for each in alike[: SIZES[-1]]}
            self._busy = True
        try:
            self._run_batch(batch, on_batch or self._on_batch)
        finally:
            with self._changed:
                self._busy = False
                self._changed.notify_all()
        return own.result()

    def _run_batch(self, batch: dict[Future[Outputs], NDArray[Any]], on_batch: OnBatch) -> None:
        items = list(batch.values())
        padding = min(size for size in SIZES if size >= len(items)) - len(items)
        try:
            outputs = self._run(np.concatenate(items + items[:1] * padding))
            on_batch(len(items))
        except BaseException as error:  # each caller raises it
            for future in batch:
                future.set_exception(error)
        else:
            for index, future in enumerate(batch):
                future.set_result([output[index : index + 1] for output in outputs])
