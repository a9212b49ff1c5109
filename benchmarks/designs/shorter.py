"""A shorter backbone: the first blocks as they are, and one distilled block for all the rest."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.designs.blocks import TAPS, features_of, states_of

_EPOCHS = 4
_BATCH = 4
_LEARNING_RATE = 5e-4


class Shorter(nn.Module):
    """It has `blocks` blocks, and predicts the features of the taps that it does not reach."""

    def __init__(self, model: Any, blocks: int) -> None:
        super().__init__()
        self.model = model
        self.kept = blocks - 1
        self.reached = [each for each in TAPS if each <= self.kept]
        self.block = copy.deepcopy(model.encoder.layer[self.kept]).requires_grad_(True)
        width = model.config.hidden_size
        self.read_out = nn.Linear(2 * width, (len(TAPS) - len(self.reached)) * width)

    def forward(self, pixels: Tensor) -> Tensor:
        """Return (batch, patches, channels), as `features_of` does for the whole backbone."""
        states = states_of(self.model, self.model.embeddings(pixels), self.kept)
        predicted = self.read_out(self._last_two(states[-1]))
        return torch.cat([features_of(self.model, states, self.reached), predicted], 2)

    def distil(self, inputs: Tensor, features: Tensor) -> None:
        """Fit the read-out by least squares, and then the block too. `inputs` are the block's."""
        targets = features[..., -self.read_out.out_features :]
        with torch.no_grad():
            columns = torch.cat([self._last_two(each.float()) for each in inputs[::4].split(1)])
            columns = functional.pad(columns.flatten(0, 1), (0, 1), value=1)
            gram = columns.T @ columns
            gram += 1e-4 * gram.diag().mean() * torch.eye(len(gram))
            fit = gram.double().inverse().float() @ (columns.T @ targets[::4].flatten(0, 1).float())
            self.read_out.weight.copy_(fit[:-1].T)
            self.read_out.bias.copy_(fit[-1])
        batches = [e for _ in range(_EPOCHS) for e in torch.randperm(len(inputs)).split(_BATCH)]
        optimizer = torch.optim.AdamW([*self.block.parameters(), *self.read_out.parameters()])
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _LEARNING_RATE, len(batches))
        for batch in batches:
            predicted = self.read_out(self._last_two(inputs[batch].float()))
            torch.autograd.backward(functional.mse_loss(predicted, targets[batch].float()))
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()

    def _last_two(self, tokens: Tensor) -> Tensor:
        return features_of(self.model, [tokens, self.block(tokens)], (0, 1))


def distilled(model: Any, lengths: Sequence[int], photos: Sequence[Tensor]) -> list[Shorter]:
    """Return a backbone of each length, taught by `model` on (1, 3, height, width) photos."""
    torch.manual_seed(0)
    students = [Shorter(model, each) for each in lengths]
    inputs: list[list[Tensor]] = [[] for _ in students]
    features = []
    with torch.no_grad():
        for pixels in photos:
            states = states_of(model, model.embeddings(pixels))
            features.append(features_of(model, states).half())
            for student, kept in zip(students, inputs, strict=True):
                kept.append(states[student.kept].half())
    for student, kept in zip(students, inputs, strict=True):
        student.distil(torch.cat(kept), torch.cat(features))
    return students
