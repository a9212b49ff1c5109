"""Dynamic batching with no timer: calls that arrive while one batch runs form the next."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future

from camn.backends.gpu_health import GpuError
from camn.backends.protocol import OnBatch, Tensor

_SIZES = (1, 2, 4, 8)
"""Batches are padded to these sizes, so the device sees few shapes and its memory stops growing."""
_MAX_VALUES = 8 * 3 * 448**2
"""The most that a batch of several pictures holds: eight usual tiles, or fewer that are larger."""

Inputs = Mapping[str, Tensor]
Outputs = list[Tensor]


class Batcher:
    """Merges concurrent calls into batches. `run` maps a batch's items to their outputs.

    The caller at the head of the queue runs one batch, of the waiting items with the same shapes as
    its own.
    """

    def __init__(self, run: Callable[[Sequence[Inputs]], Sequence[Outputs]]) -> None:
        self._run = run
        self._waiting: dict[Future[Outputs], Inputs] = {}
        self._changed = threading.Condition()
        self._busy = False

    def __call__(self, item: Inputs, on_batch: OnBatch = lambda size: None) -> Outputs:
        """Return the outputs for one item, whose OrtValues are each (1, ...).

        If this call runs the batch, `on_batch` is called with its size before padding.
        """
        future: Future[Outputs] = Future()
        with self._changed:
            self._waiting[future] = item
            self._changed.wait_for(
                lambda: future.done() or (not self._busy and next(iter(self._waiting)) is future)
            )
            if future.done():
                return future.result()
            shapes = _shapes_of(item)
            alike = [each for each, other in self._waiting.items() if _shapes_of(other) == shapes]
            values = sum(map(math.prod, shapes.values()))
            most = max((size for size in _SIZES if size * values <= _MAX_VALUES), default=1)
            batch = {each: self._waiting.pop(each) for each in alike[:most]}
            self._busy = True
        try:
            self._run_batch(batch, on_batch)
        finally:
            with self._changed:
                self._busy = False
                self._changed.notify_all()
        return future.result()

    def _run_batch(self, batch: dict[Future[Outputs], Inputs], on_batch: OnBatch) -> None:
        items = list(batch.values())
        padding = min(size for size in _SIZES if size >= len(items)) - len(items)
        try:
            outputs = self._run(items + [items[0]] * padding)
            on_batch(len(items))
        except BaseException as error:  # re-raised in each caller's thread
            if len(batch) == 1 or not isinstance(error, GpuError):
                for future in batch:
                    future.set_exception(error)
                return
        else:
            for future, own in zip(batch, outputs, strict=False):
                future.set_result(own)
            return
        # The items may fit one at a time, now that the error no longer holds the batch's tensors.
        for future, item in batch.items():
            self._run_batch({future: item}, on_batch)


def _shapes_of(item: Inputs) -> dict[str, list[int]]:
    return {name: value.shape() for name, value in item.items()}
