"""The loaded models. Every method may block, so call them from a worker thread."""

import threading

from PIL import Image

from camn import Segmenter
from camn.runtime.store import ModelStore
from camn_service.settings import Settings


class ModelPool:
    def __init__(self, settings: Settings) -> None:
        self.store = ModelStore(settings.home)
        self.warm: Segmenter | None = None
        """The default model, once it has labelled a picture."""
        self._settings = settings
        self._loaded: dict[str, Segmenter] = {}
        self._locks: dict[str, threading.Lock] = {}

    def get(self, name: str | None) -> Segmenter:
        """Return the model as it is on disk now, loading it if it is new or was replaced."""
        name = name or self._settings.default_model
        manifest = self.store.manifest(name)
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._loaded or self._loaded[name].manifest != manifest:
                self._loaded[name] = Segmenter.load(
                    name, home=self._settings.home, device=self._settings.device
                )
            return self._loaded[name]

    def warm_up(self) -> None:
        segmenter = self.get(None)
        segmenter.segment(Image.new("RGB", (64, 64)))
        self.warm = segmenter
