"""The loaded models. Every method may block, so call them from a worker thread."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from PIL import Image

from camn import NotFoundError, Segmenter, UnavailableError
from camn.store.models import ModelStore
from camn_service.settings import Settings

_log = logging.getLogger(__name__)


class Fault(NamedTuple):
    message: str
    code: str


class ModelPool:
    def __init__(self, settings: Settings, on_batch: Callable[[int], None] | None = None) -> None:
        self.store = ModelStore(settings.home)
        self.warm: Segmenter | None = None
        """The default model, once it has labelled a picture."""
        self._settings, self._on_batch = settings, on_batch
        self._loaded: dict[str, Segmenter] = {}
        self._locks: dict[str, threading.Lock] = {}
        self._verdicts: dict[str, tuple[object, Fault | None]] = {}
        """By the stamp of a model's files, so that they are hashed once for each change."""

    def get(self, name: str | None) -> Segmenter:
        """Return the model as it is on disk now, loading it if it is new or was replaced.

        While that is damaged or half copied, the version that was loaded before goes on serving.
        """
        name = name or self._settings.default_model
        try:
            return self._current(name)
        except NotFoundError:
            self._loaded.pop(name, None)
            raise
        except UnavailableError:
            if older := self._loaded.get(name):
                return older
            raise

    def faults(self) -> dict[str, Fault]:
        """Check the files of the user's models, and return what is wrong with which."""
        names = [name for name in self.store.names() if not self.store.is_built_in(name)]
        for gone in self._verdicts.keys() - names:
            self._verdicts.pop(gone, None)
        found = {}
        for name in names:
            with suppress(NotFoundError):
                found[name] = self._fault(name)
        return {name: fault for name, fault in found.items() if fault}

    def known_faults(self) -> int:
        return sum(fault is not None for _, fault in self._verdicts.copy().values())

    def warm_up(self) -> None:
        segmenter = self.get(None)
        segmenter.segment(Image.new("RGB", (64, 64)))
        self.warm = segmenter

    def _current(self, name: str) -> Segmenter:
        with suppress(UnavailableError):  # `_fault` reports it
            manifest = self.store.manifest(name)
            if (loaded := self._loaded.get(name)) and loaded.manifest == manifest:
                return loaded
        with self._locks.setdefault(name, threading.Lock()):
            if not self.store.is_built_in(name) and (fault := self._fault(name)):
                raise UnavailableError(*fault)
            loaded = self._loaded.get(name)
            if loaded is None or loaded.manifest != self.store.manifest(name):
                loaded = self._loaded[name] = self._load(name)
                if self.warm and self.warm.name == name:
                    self.warm = loaded
            return loaded

    def _load(self, name: str) -> Segmenter:
        settings, stamp = self._settings, self.store.stamp(name)
        try:
            loaded = settings.load_model(name, on_batch=self._on_batch)
        except UnavailableError as error:
            if error.code == "model_damaged":  # whole files that onnxruntime refuses
                self._blame(name, stamp, error)
            raise
        version = loaded.manifest.model_version
        _log.info("Loaded %s %s on %s, in %s.", name, version, loaded.provider, loaded.precision)
        return loaded

    def _fault(self, name: str) -> Fault | None:
        stamp = self.store.stamp(name)
        judged, fault = self._verdicts.get(name, (None, None))
        if judged == stamp:
            return fault
        try:
            self.store.open(name)
        except UnavailableError as error:
            return self._blame(name, stamp, error)
        self._verdicts[name] = stamp, None
        return None

    def _blame(self, name: str, stamp: object, error: UnavailableError) -> Fault:
        _log.warning("%s", error)
        fault = Fault(str(error), error.code)
        self._verdicts[name] = stamp, fault
        return fault
