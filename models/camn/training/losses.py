"""The training losses. Each ignores unlabelled pixels, and is zero if there is nothing else."""

import torch
from torch import Tensor
from torch.nn import functional

from camn.images.label_maps import UNLABELLED


def class_weights(pixel_counts: Tensor, balance: float) -> Tensor:
    """Weigh a class by frequency ** -balance, so that the mean weight of a pixel is 1."""
    frequency = pixel_counts / pixel_counts.sum()
    weights = frequency.clamp(min=1e-5) ** -balance
    return (weights / (weights * frequency).sum()).float()


def cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Equation 5 with class weights. `logits` is (pixels, classes) and `labels` (pixels,)."""
    total = functional.cross_entropy(
        logits, labels, weights, ignore_index=UNLABELLED, reduction="sum"
    )
    return total / (labels != UNLABELLED).sum().clamp(min=1)


def lovasz(logits: Tensor, labels: Tensor) -> Tensor:
    """Lovasz-softmax, a convex stand-in for 1 - IoU, over the classes present.

    `logits` is (pixels, classes) and `labels` (pixels,).
    """
    labelled = labels != UNLABELLED
    logits, labels = logits[labelled], labels[labelled]
    present = labels.unique()
    truth = (labels == present[:, None]).float()
    errors = (truth - logits.softmax(1).T[present]).abs().contiguous()
    errors, order = errors.sort(1, descending=True)
    truth = truth.gather(1, order)
    area = truth.sum(1, keepdim=True)
    jaccard = 1 - (area - truth.cumsum(1)) / (area + (1 - truth).cumsum(1))
    steps = jaccard.diff(dim=1, prepend=torch.zeros_like(area))
    return torch.sum(errors * steps) / max(1, len(present))


def class_shares(labels: Tensor, scale: int, classes: int) -> Tensor:
    """(batch, scale * rows, scale * cols) ids to each patch's (batch, patches, classes) shares."""
    cells = labels.unfold(1, scale, scale).unfold(2, scale, scale).flatten(3).flatten(1, 2)
    counts = torch.zeros(*cells.shape[:2], classes + 1, device=labels.device)
    counts.scatter_add_(2, cells.clamp(max=classes), torch.ones_like(cells, dtype=counts.dtype))
    return counts[..., :classes] / scale**2


def attention_loss(attentions: list[Tensor], shares: Tensor, context_shares: Tensor) -> Tensor:
    """Pull each patch's attention towards an even spread over the patches of its own class.

    The paper has no such term. Without it, attention on a transformer's features, which already
    hold context, stays nearly flat. Later episodes count more, so the first is free to look wider.
    """
    affinity = shares @ context_shares.transpose(1, 2)
    target = affinity / affinity.sum(-1, keepdim=True).clamp(min=1e-6)
    emphasis = [number**2 for number in range(1, len(attentions) + 1)]
    total = shares.new_zeros(())
    for weight, attention in zip(emphasis, attentions, strict=True):
        divergence = functional.kl_div((attention + 1e-9).log(), target, reduction="sum")
        total = total + divergence * weight / sum(emphasis)
    return total / target.sum().clamp(min=1)
