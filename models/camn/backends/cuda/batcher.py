"""Dynamic batching with no timer: what arrives while one batch runs makes up the next."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np
from numpy.typing import NDArray

SIZES = (1, 2, 4, 8)
"""A batch is padded to one of these, so the device sees few shapes and its memory settles."""

Outputs = list[NDArray[Any]]


class Batcher:
    """The caller at the head of the line runs the batch, for all who wait with its shape."""

    def __init__(
        self, run: Callable[[NDArray[Any]], Outputs], on_batch: Callable[[int], None]
    ) -> None:
        self._run, self._on_batch = run, on_batch
        self._waiting: dict[Future[Outputs], NDArray[Any]] = {}
        self._turn, self._busy = threading.Condition(), False

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def __call__(self, item: NDArray[Any]) -> Outputs:
        """Return what `run` gives for this batch of one."""
        own: Future[Outputs] = Future()
        with self._turn:
            self._waiting[own] = item
            self._turn.wait_for(
                lambda: own.done() or (not self._busy and next(iter(self._waiting)) is own)
            )
            if own.done():
                return own.result()
            alike = [each for each, other in self._waiting.items() if other.shape == item.shape]
            batch = {each: self._waiting.pop(each) for each in alike[: SIZES[-1]]}
            self._busy = True
        try:
            self._answer(batch)
        finally:
            with self._turn:
                self._busy = False
                self._turn.notify_all()
        return own.result()

    def _answer(self, batch: dict[Future[Outputs], NDArray[Any]]) -> None:
        items = list(batch.values())
        padding = min(size for size in SIZES if size >= len(items)) - len(items)
        try:
            outputs = self._run(np.concatenate(items + items[:1] * padding))
            self._on_batch(len(items))
        except BaseException as error:  # each caller raises it
            for future in batch:
                future.set_exception(error)
        else:
            for index, future in enumerate(batch):
                future.set_result([output[index : index + 1] for output in outputs])
