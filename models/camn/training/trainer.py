"""The training loop: a head on cached features, then optional fine-tuning of the backbone."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from camn.evaluation.metrics import ConfusionMatrix, Scores
from camn.network.decoder import OUTPUT_SCALE
from camn.progress import Reporter
from camn.training import losses
from camn.training.checkpoint import Checkpoint, build_head
from camn.training.crops import Crop, crop_shape, draw_crop
from camn.training.feature_cache import FeatureCache, grid_of, labels_of
from camn.training.recipe import Recipe
from camn.training.sampling import draw_batches, repeat_factors

_WARM_UP = 0.05
"""The learning rate's linear warm-up, as a fraction of the schedule."""
_EARLY_EXIT = 0.3
"""The fraction of pictures decoded from a random earlier episode, to allow early exit."""
_HEAD_RATE_IN_FINE_TUNING = 0.1


class Trainer:
    """Trains a head. Randomness depends only on the seed and epoch, so resuming is exact."""

    def __init__(
        self,
        recipe: Recipe,
        classes: Sequence[str],
        cache: FeatureCache,
        views: Sequence[Sequence[Path]],
    ) -> None:
        """`views` holds, for each training picture, its files in `cache`."""
        self._recipe = recipe
        self._classes = classes
        self._cache = cache
        self._views = views
        self._shapes = {p: crop_shape(grid_of(p), recipe) for paths in views for p in paths}
        pixels = [labels_of(paths[0]).flatten().bincount(minlength=256) for paths in views]
        counts = torch.stack(pixels)[:, : len(classes)]
        weights = losses.class_weights(counts.sum(0), recipe.class_balance)
        self._class_weights = weights.to(cache.device)
        self._repeats = repeat_factors(counts.numpy() > 0, recipe.repeat_below)
        torch.manual_seed(recipe.seed)
        self.head = build_head(recipe, len(classes)).to(cache.device)
        sample = [cache.load(paths[:1]) for paths in views[:: math.ceil(len(views) / 64)]]
        self.head.projection.standardise_deep.calibrate([batch.deep for batch in sample])
        self.head.projection.standardise_early.calibrate([batch.early for batch in sample])
        parameters = list(self.head.parameters())
        matrices = [each for each in parameters if each.ndim > 1]
        self.optimizer = torch.optim.AdamW(matrices, weight_decay=recipe.weight_decay, fused=True)
        vectors = [each for each in parameters if each.ndim <= 1]
        self.optimizer.add_param_group({"params": vectors, "weight_decay": 0.0})
        self._tuning: tuple[nn.Module, torch.optim.Optimizer] | None = None

    @property
    def tuned(self) -> dict[str, Any] | None:
        """The backbone's `weights` and `optimizer` state dicts, or None before fine-tuning."""
        if self._tuning is None:
            return None
        backbone, optimizer = self._tuning
        return {"weights": backbone.state_dict(), "optimizer": optimizer.state_dict()}

    def resume(self, checkpoint: Checkpoint) -> None:
        """Restore the weights and the optimiser state from a checkpoint."""
        self.head.load_state_dict(checkpoint.weights)
        self.optimizer.load_state_dict(checkpoint.optimizer)
        if checkpoint.tuned:
            backbone, optimizer = self._unfreeze_backbone()
            backbone.load_state_dict(checkpoint.tuned["weights"])
            optimizer.load_state_dict(checkpoint.tuned["optimizer"])

    def run_epoch(self, epoch: int, reporter: Reporter) -> float:
        """Train for one epoch and return the mean loss. Epochs count from 0."""
        recipe = self._recipe
        phase_start = 0
        phase_epochs = recipe.epochs
        rates: dict[torch.optim.Optimizer, float] = {self.optimizer: recipe.learning_rate}
        if epoch >= recipe.epochs:
            phase_start = recipe.epochs
            phase_epochs = recipe.fine_tune
            rates[self.optimizer] *= _HEAD_RATE_IN_FINE_TUNING
            rates[self._unfreeze_backbone()[1]] = recipe.backbone_learning_rate
        groups = [(group, rate) for each, rate in rates.items() for group in each.param_groups]
        random = np.random.default_rng([recipe.seed, epoch])
        torch.manual_seed(int(random.integers(2**63)))
        batches = draw_batches(
            self._views, self._repeats, self._shapes, recipe.batch_size, epoch, random
        )
        self.head.train()
        total = 0.0
        title = f"Epoch {epoch + 1}/{recipe.epochs + recipe.fine_tune}"
        for step, paths in enumerate(reporter.track(batches, title)):
            progress = (epoch - phase_start + (step + 0.5) / len(batches)) / phase_epochs
            for group, rate in groups:
                group["lr"] = rate * min(
                    progress / _WARM_UP, (1 + math.cos(math.pi * progress)) / 2
                )
            crops = [draw_crop(self._read(path), recipe, random) for path in paths]
            loss = self._loss(Crop.stack(crops))
            torch.autograd.backward(loss)
            nn.utils.clip_grad_norm_([p for group, _ in groups for p in group["params"]], 2.0)
            for optimizer in rates:
                optimizer.step()
                optimizer.zero_grad()
            total += loss.item()
        return total / len(batches)

    @torch.no_grad()
    def score(self, paths: Iterable[Path]) -> Scores:
        """Score cached views at the network's input size."""
        self.head.eval()
        confusion = ConfusionMatrix(self._classes)
        for path in paths:
            batch = self._cache.load([path])
            maps = self._tuning[0](batch.pixels) if self._tuning else (batch.deep, batch.early)
            logits, _ = self.head(*maps, batch.pixels)
            logits = functional.interpolate(logits, batch.labels.shape[1:], mode="bilinear")
            confusion.add(batch.labels.cpu().numpy(), logits.argmax(1).cpu().numpy())
        return confusion.scores()

    def _unfreeze_backbone(self) -> tuple[nn.Module, torch.optim.Optimizer]:
        """Return the trainable backbone and its optimiser, creating them on first use.

        The backbone stays in eval mode: batches are too small for batch norm statistics.
        """
        if self._tuning is None:
            backbone = self._cache.load_backbone().requires_grad_(True)
            self._tuning = backbone, torch.optim.AdamW(backbone.parameters(), fused=True)
        return self._tuning

    def _read(self, path: Path) -> dict[str, Tensor]:
        view = load_file(path)
        if self._tuning:
            maps = self._tuning[0](self._normalise(view["pixels"][None]))
            view["deep"], view["early"] = (each[0].permute(1, 2, 0) for each in maps)
        return view

    def _normalise(self, pixels: Tensor) -> Tensor:
        normalised = self._cache.preprocessing.normalise(pixels.numpy())
        return torch.from_numpy(normalised).to(self._cache.device)

    def _loss(self, batch: Crop) -> Tensor:
        recipe = self._recipe
        head = self.head
        device = self._cache.device
        deep, early = (each.to(device).float() for each in (batch.deep, batch.early))
        labels, context_labels = (e.to(device).long() for e in (batch.labels, batch.context_labels))
        projected = head.projection.patches(deep[:, None].permute(0, 3, 1, 2))
        count = early.shape[1] * early.shape[2]
        memories, attentions = head.memory(projected[:, :count], projected[:, count:])
        states = [head.read_out(memories[self._exit_episode()][i]) for i in range(len(deep))]
        details = head.projection.details(early.permute(0, 3, 1, 2), self._normalise(batch.pixels))
        logits = head.decode(torch.stack(states), *details)

        shares = (
            losses.class_shares(each, OUTPUT_SCALE, len(self._classes))
            for each in (labels, context_labels)
        )
        loss = recipe.attention_weight * losses.attention_loss(attentions, *shares)
        logits = logits.permute(0, 2, 3, 1).flatten(0, 2)
        labels = labels.flatten()
        loss = loss + losses.cross_entropy(logits, labels, self._class_weights)
        if recipe.lovasz_weight:  # sorting is slow, so use every fifth pixel
            loss = loss + recipe.lovasz_weight * losses.lovasz(logits[::5], labels[::5])
        return loss

    def _exit_episode(self) -> int:
        last = self._recipe.episodes
        if last > 1 and torch.rand(()) < _EARLY_EXIT:
            return int(torch.randint(1, last, ()))
        return last
