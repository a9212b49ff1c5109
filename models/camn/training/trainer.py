"""The optimisation of a head on cached features."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from camn.errors import InputError
from camn.images.label_maps import UNLABELLED
from camn.metrics import ConfusionMatrix, Scores
from camn.network.decoder import OUTPUT_SCALE
from camn.progress import Reporter
from camn.recipe import Recipe
from camn.training import losses
from camn.training.checkpoint import build_head
from camn.training.features import Batch, FeatureCache, grid_of, labels_of

_WARM_UP = 0.05
"""The share of the run over which the learning rate rises."""
_EARLY_EXIT = 0.3
"""The share of pictures classified from a random episode, so that each episode can be the last."""


class Trainer:
    """All randomness follows from the seed and the epoch's number, so a resumed run is exact."""

    def __init__(
        self,
        recipe: Recipe,
        classes: Sequence[str],
        cache: FeatureCache,
        views: Sequence[Sequence[Path]],
    ) -> None:
        """`views` holds, for each training picture, its files in `cache`."""
        self._recipe, self._classes, self._cache, self._views = recipe, classes, cache, views
        self._grids = {path: grid_of(path) for paths in views for path in paths}
        self._class_weights = self._weigh_classes().to(cache.device)
        torch.manual_seed(recipe.seed)
        self.head = build_head(recipe, len(classes)).to(cache.device)
        sample = [cache.load(paths[:1]) for paths in views[:: math.ceil(len(views) / 64)]]
        self.head.projection.standardise_deep.calibrate([batch.deep for batch in sample])
        self.head.projection.standardise_early.calibrate([batch.early for batch in sample])
        parameters = list(self.head.parameters())
        matrices = [each for each in parameters if each.ndim > 1]
        self.optimizer = torch.optim.AdamW(matrices, weight_decay=recipe.weight_decay)
        vectors = [each for each in parameters if each.ndim <= 1]
        self.optimizer.add_param_group({"params": vectors, "weight_decay": 0.0})

    def run_epoch(self, epoch: int, reporter: Reporter) -> float:
        """Train on one view of each picture and return the mean loss. Epochs count from 0."""
        random = np.random.default_rng([self._recipe.seed, epoch])
        torch.manual_seed(int(random.integers(2**63)))
        batches = self._batches(epoch, random)
        self.head.train()
        total = 0.0
        title = f"Epoch {epoch + 1}/{self._recipe.epochs}"
        for step, paths in enumerate(reporter.track(batches, title)):
            done = (epoch + (step + 0.5) / len(batches)) / self._recipe.epochs
            schedule = min(done / _WARM_UP, (1 + math.cos(math.pi * done)) / 2)
            for group in self.optimizer.param_groups:
                group["lr"] = self._recipe.learning_rate * schedule
            loss = self._loss(self._cache.load(paths))
            self.optimizer.zero_grad()
            torch.autograd.backward(loss)
            torch.nn.utils.clip_grad_norm_(self.head.parameters(), 2.0)
            self.optimizer.step()
            total += loss.item()
        return total / len(batches)

    @torch.no_grad()
    def score(self, paths: Iterable[Path]) -> Scores:
        """Score cached views at the network's input size."""
        self.head.eval()
        confusion = ConfusionMatrix(self._classes)
        for path in paths:
            batch = self._cache.load([path])
            logits, _ = self.head(batch.deep, batch.early, batch.pixels)
            logits = functional.interpolate(logits, batch.labels.shape[1:], mode="bilinear")
            confusion.add(batch.labels.cpu().numpy(), logits.argmax(1).cpu().numpy())
        return confusion.scores()

    def _weigh_classes(self) -> Tensor:
        counts = torch.zeros(256, dtype=torch.int64)
        for paths in self._views:
            counts += labels_of(paths[0]).flatten().bincount(minlength=256)
        if not counts[:UNLABELLED].any():
            raise InputError(
                f"Every pixel of the train split is unlabelled ({UNLABELLED}). "
                "Expected class ids: the line numbers of classes.txt, from 0.",
                "invalid_dataset",
            )
        return losses.class_weights(counts[: len(self._classes)], self._recipe.class_balance)

    def _batches(self, epoch: int, random: np.random.Generator) -> list[list[Path]]:
        """Shuffled batches of one grid each. Every picture takes its views in turn."""
        by_grid: dict[tuple[int, int], list[Path]] = {}
        for index in random.permutation(len(self._views)):
            path = self._views[index][(index + epoch) % self._recipe.views]
            by_grid.setdefault(self._grids[path], []).append(path)
        size = self._recipe.batch_size
        batches = [
            paths[start : start + size]
            for paths in by_grid.values()
            for start in range(0, len(paths), size)
        ]
        return [batches[index] for index in random.permutation(len(batches))]

    def _loss(self, batch: Batch) -> Tensor:
        recipe, head = self._recipe, self.head
        patches, skip, guide = head.projection(batch.deep, batch.early, batch.pixels)
        # A softmax over a random part of the context estimates the same context vector for a
        # fraction of equation 4's cost.
        drawn = torch.randperm(patches.shape[1])[: recipe.context_sample].to(patches.device)
        memories, attentions = head.memory(patches, patches[:, drawn])
        memory = torch.stack(
            [memories[self._exit_episode()][index] for index in range(len(patches))]
        )
        logits = head.classify(memory, skip, guide)
        labels = functional.interpolate(
            batch.labels[:, None].float(), logits.shape[2:], mode="nearest-exact"
        )[:, 0].long()

        shares = losses.class_shares(labels, OUTPUT_SCALE, len(self._classes))
        loss = recipe.attention_weight * losses.attention_loss(attentions, shares, shares[:, drawn])
        logits, labels = logits.permute(0, 2, 3, 1).flatten(0, 2), labels.flatten()
        loss = loss + losses.cross_entropy(logits, labels, self._class_weights)
        if recipe.lovasz_weight:  # it sorts each class's errors, so it gets a fifth of the pixels
            loss = loss + recipe.lovasz_weight * losses.lovasz(logits[::5], labels[::5])
        return loss

    def _exit_episode(self) -> int:
        last = self._recipe.episodes
        if last > 1 and torch.rand(()) < _EARLY_EXIT:
            return int(torch.randint(1, last, ()))
        return last
