"""Label a picture: read it, encode it, and ask the head."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from camn.backends.choice import load_on_best_backend
from camn.backends.cpu.precision import Precision, resolve_precision, wants_int8
from camn.backends.devices import Device, resolve_device, usable_device, usual_workers
from camn.backends.protocol import Backend
from camn.crf.settings import CrfSettings
from camn.encoders.embedding import Embedding
from camn.encoders.encoder import Encoder, EncoderSpec
from camn.encoders.preprocessing import patch_under
from camn.errors import CamnError, InputError, NotFoundError, UnavailableError, raise_if_exhausted
from camn.heads import find_head
from camn.heads.detail import detail_pixels
from camn.heads.familiarity import FAMILIARITY_FILE, THRESHOLD, UNFAMILIAR, Familiarity
from camn.heads.objects.decoder import ObjectDecoder
from camn.heads.protocol import Features
from camn.images.decoding import MAX_MEGAPIXELS
from camn.images.decoding.sources import MAX_SIDE
from camn.images.pictures import Picture, PictureSource, read_input
from camn.notices import Notice
from camn.results import refinement
from camn.results.attention import Attention, within_object
from camn.results.edges import EdgeScoreMap
from camn.results.joined import JoinedMaps, JoinedSegmentation
from camn.results.label_runs import LabelRuns
from camn.results.record import Record
from camn.results.segmentation import Segmentation
from camn.segmentation.mosaic import Layout, Mosaic, plan_windows
from camn.segmentation.options import SegmentOptions
from camn.selection.selector import Selector
from camn.selection.snapping import snap
from camn.store.manifest import Refine
from camn.store.models import ModelStore, StoredModel
from camn.system.cancellation import CancelledError
from camn.system.cores import usable_cores
from camn.system.fingerprints import fingerprint
from camn.system.home import built_in_folder, resolve_home
from camn.system.threads import at_work, submitted

_CRF_UNUSED = Notice(
    code="crf_unused",
    message="The CRF did not improve this model's validation scores, so it was not applied.",
)


class Segmenter:
    """A loaded model: an encoder and a head. Make one with `load`. Several threads can share it."""

    DEFAULT_MODEL = "everyday"
    """The model that labels a picture if neither the caller nor CAMN_DEFAULT_MODEL names one."""

    def __init__(self, name: str, stored: StoredModel, backend: Backend) -> None:
        manifest, files, weights = stored
        head_class = find_head(manifest.head)
        if "encoder" in manifest.graphs:
            from camn.store.migration import split_encoder  # onnx is slow to import

            files = split_encoder(files, weights)
        self.name = name
        self.manifest = manifest
        self.head = head_class.load(manifest, files, backend)
        self._objects = ObjectDecoder.of_model(manifest, files)
        spec = EncoderSpec(manifest.backbone, files["backbone.onnx"], manifest.preprocessing)
        self.encoder = Encoder(
            spec, weights, backend, manifest.resolution, manifest.rendering, manifest.merge_distance
        )
        self.device = backend.device
        self.provider = backend.provider
        self.precision = self.encoder.backbone.precision
        self.home: Path | None = None
        """Where `load` found it."""
        self.default_refine: Refine = manifest.refine
        """What `refine=None` stands for."""
        self._load_selector: Callable[[], Selector] = Selector.load
        self._selector: Selector | None = None
        self._selector_lock = threading.Lock()
        known = files.get(FAMILIARITY_FILE)
        self._familiarity = Familiarity.from_bytes(known) if known else None

    @classmethod
    def load(
        cls,
        name: str | None = None,
        *,
        home: str | os.PathLike[str] | None = None,
        device: Device | None = None,
        threads: int | None = None,
        on_batch: Callable[[int], None] | None = None,
        cpu_precision: Precision | None = None,
    ) -> Self:
        """Load a model by name. A backbone from the hub is fetched on first use.

        `name`, `home`, `device` and `cpu_precision` default to CAMN_DEFAULT_MODEL, CAMN_HOME,
        CAMN_DEVICE and CAMN_CPU_PRECISION. `cuda` never falls back to the CPU. `threads` defaults
        to the usable cores. `on_batch` is called with the number of pictures in each pass of the
        backbone: on a GPU, concurrent calls are batched.
        """
        if name is None:
            name = os.environ.get("CAMN_DEFAULT_MODEL") or cls.DEFAULT_MODEL
        store = ModelStore(resolve_home(home))
        device = resolve_device(device)
        precision = resolve_precision(cpu_precision)
        usable_device(device)  # an unusable GPU is refused before any download
        while True:
            stored = store.read(name)
            int8 = wants_int8(precision, store.suits_int8(name, stored.manifest))
            cache = built_in_folder(store.home) / "graphs" if store.is_built_in(name) else None
            try:
                build = partial(cls, name, stored)
                segmenter = load_on_best_backend(build, cls._try_once, device, threads, int8, cache)
                break
            except (CamnError, CancelledError):
                raise
            except Exception as error:  # onnxruntime's errors share no base but Exception
                raise_if_exhausted(error)
                if not stored.weights.exists():  # the model was replaced meanwhile
                    continue
                raise UnavailableError(
                    f"onnxruntime cannot load the model {name!r}: {error}. Export it again.",
                    "model_damaged",
                ) from error
        segmenter.encoder.on_batch = on_batch or segmenter.encoder.on_batch
        segmenter.home = store.home
        segmenter._load_selector = partial(
            Selector.load, home=store.home, device=device, threads=threads, cpu_precision=precision
        )
        return segmenter

    @property
    def fingerprint(self) -> str:
        """A hash of the model and its precision. Equal fingerprints give equal results."""
        return fingerprint(self.manifest.fingerprint, self.precision)

    @at_work()
    def segment(
        self,
        picture: PictureSource | Picture,
        *,
        episodes: int | None = None,
        refine: Refine | None = None,
        size: int | None = None,
        bands: str | Sequence[int] | None = None,
        max_megapixels: float = MAX_MEGAPIXELS,
        selector: Selector | None = None,
    ) -> Segmentation:
        """Label a path, a file's bytes, a Pillow image or a (height, width, 3) RGB array.

        `SegmentOptions` describes `episodes`, `refine`, `size` and `bands`. `refine="objects"`
        uses `selector`, or else loads one at its first use.
        """
        self._checked_episode(episodes, "episodes")  # before the costly part
        options = SegmentOptions.checked(refine=refine, size=size, bands=bands)
        picture = self.read(picture, options, max_megapixels)
        layout = self.layout(picture.width, picture.height, options.size, picture.place is not None)

        def segment_window(window: Picture) -> Segmentation:
            record = self._record_of(self.encoder.encode(window, size=layout.size))
            return self.relabel(record, episodes=episodes, refine=refine, selector=selector)

        if len(layout.windows) == 1:
            return segment_window(picture)
        read = partial(picture.window, side=self.manifest.resolution.reading_side(layout.size))
        return self._join(picture, Mosaic(layout.windows, read, segment_window), episodes, refine)

    def read(
        self, source: PictureSource | Picture, options: SegmentOptions, max_megapixels: float
    ) -> Picture:
        """Read a picture as the model sees it: its bands, its value range, and enough pixels."""

        def side(width: int, height: int, is_map: bool) -> int:
            windows, size = self.layout(width, height, options.size, is_map)
            return self.manifest.resolution.reading_side(size) if len(windows) == 1 else MAX_SIDE

        rendering = self.manifest.rendering.with_bands(options.bands)
        return read_input(source, max_megapixels, side, rendering)

    def layout(self, width: int, height: int, size: int | None, is_map: bool) -> Layout:
        """Return the windows in which a picture is labelled. `is_map` says that it has a place."""
        return plan_windows(self.manifest.resolution, width, height, size, is_map)

    def segment_many(
        self, pictures: Iterable[PictureSource | Picture], *, workers: int = 0, **options: Any
    ) -> Iterator[Segmentation]:
        """Yield each picture's result, in order, with several at work at once.

        `pictures` is read only a little ahead, so it may be endless. The options are `segment`'s.
        `workers` defaults to what keeps the device busy.
        """
        if isinstance(pictures, str | bytes | os.PathLike):
            raise InputError("Expected several pictures. Use `segment` for one.", "invalid_array")
        workers = workers or usual_workers(self.device, usable_cores())
        futures = submitted(partial(self.segment, **options), pictures, workers)
        return (each.result() for each in futures)

    def relabel(
        self,
        record: Record,
        *,
        episodes: int | None = None,
        refine: Refine | None = None,
        selector: Selector | None = None,
    ) -> Segmentation:
        """Label a result's record again, with no pass of the model's backbone."""
        self._check_version(record)
        refine = self.refine_to_run(refine)
        episodes = self.episodes_to_run(episodes)
        if record.joined_maps:
            return self._joined_again(record, episodes, refine)
        scores = self.head.answer(record.features, episodes)
        parting = None
        if self._objects:
            pixels = record.features.pixels
            scores, parting = self._objects.decode(pixels, scores, self.manifest.temperature)
        result = Segmentation(record, episodes, scores, self.manifest.classes, parting=parting)
        if refine == "edges":
            return result.with_scores(EdgeScoreMap(result.logits, record.preview()))
        if refine == "crf":
            return self.refined(result, self.manifest.crf)
        if refine == "objects":
            return result.with_scores(snap(result, selector or self._own_selector()))
        return result

    def refined(self, result: Segmentation, settings: CrfSettings | None) -> Segmentation:
        """Run the dense CRF on an unrefined result. None means the default settings."""
        record = result.record
        if settings and not settings.weight:
            return result.with_scores(result.scores, [_CRF_UNUSED])
        logits = result.logits
        if self.manifest.temperature != 1:  # the settings are chosen before the temperature
            logits = logits * np.float32(self.manifest.temperature)
        resolution = self.manifest.resolution
        side = math.sqrt(record.pixels)
        is_scaled = resolution.size_for(side, record.place is not None) != resolution.size
        extent = side / resolution.picture_side if resolution.keeps_scale or is_scaled else 1
        scores = refinement.refine(logits, record.preview(), settings, extent)
        return result.with_scores(scores)

    def attention(
        self,
        record: Record,
        x: int | None = None,
        y: int | None = None,
        *,
        episode: int | None = None,
    ) -> Attention:
        """Return the attention map of the patch under pixel `x`, `y`, with no backbone pass.

        The defaults are the picture's centre and the last episode.
        """
        self._check_version(record)
        if not self.manifest.episodes:
            raise InputError(
                f"The model {self.name!r} has no episodes, so it has no attention. "
                "Use a model trained with one or more.",
                "no_attention",
            )
        if record.joined_maps:
            raise InputError(
                "The picture was labelled in windows, so its result has no attention. "
                "Post a smaller part of it.",
                "no_attention",
            )
        episode = self._checked_episode(episode, "episode")
        x = record.width // 2 if x is None else x
        y = record.height // 2 if y is None else y
        if not (0 <= x < record.width and 0 <= y < record.height):
            raise InputError(
                f"The pixel x={x}, y={y} is outside the picture. Expected x from 0 to "
                f"{record.width - 1} and y from 0 to {record.height - 1}.",
                "outside_picture",
            )
        patch_in = partial(patch_under, x, y, record.width, record.height)
        features = record.features
        weights = self.head.attention(features, *patch_in(features.patches.shape), episode)
        if self._objects:
            weights = within_object(weights, self.relabel(record, refine="none"), x, y)
        return Attention(record, episode, *patch_in(weights.shape), weights)

    def episodes_to_run(self, asked: int | None) -> int:
        """Return `asked`, or all of the model's episodes for None. Raise if it is out of range."""
        return self._checked_episode(asked, "episodes")

    def refine_to_run(self, asked: Refine | None) -> Refine:
        """Return `asked`, or the model's own refinement for None. Raise if it is unknown."""
        return SegmentOptions.checked(refine=asked).refine or self.default_refine

    def try_on(self, picture: Image.Image) -> Segmentation:
        """Label an RGB picture with every graph of the model, but with as few tiles as can be."""
        as_read = Picture(picture, *picture.size)  # whatever bands the model takes from a file
        embedding = self.encoder.encode(as_read, size=self.manifest.resolution.whole_size)
        return self.relabel(self._record_of(embedding), refine="none")

    def _own_selector(self) -> Selector:
        with self._selector_lock:
            self._selector = self._selector or self._load_selector()
            return self._selector

    def _record_of(self, embedding: Embedding) -> Record:
        features = self.head.project(embedding)
        if self._objects and not features.pixels.size:
            pixels = detail_pixels(embedding.picture, embedding.plan, len(self.manifest.classes))
            features = features._replace(pixels=pixels)
        notices = embedding.picture.notices + embedding.plan.notices
        familiarity = None
        if self._familiarity:
            limits = self.manifest.familiarity_limits
            familiarity = self._familiarity.of(embedding.mean_patch, limits)
            if familiarity < THRESHOLD:
                notices += (UNFAMILIAR,)
        record = Record.of(embedding.picture, features, self.name, self.manifest.model_version)
        return replace(record, notices=notices, familiarity=familiarity)

    def _join(
        self, picture: Picture, mosaic: Mosaic, episodes: int | None, refine: Refine | None
    ) -> Segmentation:
        """Label a picture's windows. Their features are too many to keep, so the maps are kept."""
        classes, episodes = self.manifest.classes, self.episodes_to_run(episodes)
        labels, confidence = np.empty((2, picture.height, picture.width), np.uint8)
        strips = []
        for each in mosaic.strips():
            labels[each.rows], confidence[each.rows] = each.labels, each.confidence
            strips.append(LabelRuns.of(each.labels, each.parts))
        runs = mosaic.joined(strips).to_bytes() if mosaic.parted_classes else b""
        facts = len(classes), episodes, self.refine_to_run(refine)
        maps = JoinedMaps(labels, confidence, *facts, np.frombuffer(runs, np.uint8))
        notices = tuple(mosaic.notices)
        if picture.place is None:
            notices += self.manifest.resolution.scale_notices(math.sqrt(labels.size))
        no_features = Features(np.empty((0, 0, 0), np.float16))
        record = replace(
            Record.of(picture, no_features, self.name, self.manifest.model_version),
            notices=notices,
            familiarity=mosaic.familiarity,
            joined_maps=maps.to_bytes(),
        )
        return JoinedSegmentation(record, episodes, maps, classes, parting=maps.parting())

    def _joined_again(self, record: Record, episodes: int, refine: Refine) -> Segmentation:
        maps = JoinedMaps.from_bytes(record.joined_maps)
        if (episodes, refine) != (maps.episodes, maps.refine):
            raise InputError(
                f"The picture was labelled in windows, with episodes={maps.episodes} and "
                f"refine={maps.refine}, and only those labels are kept. Post it again with others.",
                "invalid_option",
            )
        classes = self.manifest.classes
        return JoinedSegmentation(record, episodes, maps, classes, parting=maps.parting())

    def _try_once(self) -> None:
        """Run every graph once, to check that the model works."""
        self.try_on(Image.new("RGB", (64, 64))).label_image()

    def _checked_episode(self, number: int | None, option: str) -> int:
        last = self.manifest.episodes
        if number is None:
            return last
        if not 1 <= number <= last:
            fix = f"Expected 1 to {last}." if last else "Leave the option out."
            raise InputError(
                f"{option} is {number}, but the model {self.name!r} has {last} episodes. {fix}",
                "invalid_episode",
            )
        return number

    def _check_version(self, record: Record) -> None:
        if record.model is None:
            raise InputError(
                "The picture was posted for teaching or selecting, so it has no labels. "
                "Post it to /segment.",
                "not_a_result",
            )
        if record.model_version != self.manifest.model_version:
            raise NotFoundError(
                f"The result was made by version {record.model_version} of {record.model!r}, not "
                f"by {self.manifest.model_version}. Post the picture again.",
                "stale_result",
            )
