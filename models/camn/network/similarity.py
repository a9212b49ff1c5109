"""How relevant a context patch is to a reference patch: equation 4 and the paper's alternatives.

Each takes the embedded references with their memory, W_a x_i + U_a h_i + b, as (batch,
references, width), the embedded context, V_a x_j, as (batch, context, width), and the learned
vector w_b. It returns z as (batch, references, context).
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from camn.network.choices import ScoreFunction


def _feed_forward(query: Tensor, keys: Tensor, weights: Tensor) -> Tensor:
    if torch.compiler.is_exporting():
        return (query[:, :, None] + keys[:, None]).tanh() @ weights
    # Three times as fast in torch: one picture's pairs fit the processor's cache, and the
    # sigmoid in tanh(p) = 2 sigmoid(2p) - 1 is the quicker function.
    pictures = zip(2 * query, 2 * keys, strict=True)
    halves = torch.stack([(one[:, None] + other).sigmoid_() @ weights for one, other in pictures])
    return 2 * halves - weights.sum()


def _concatenation(query: Tensor, keys: Tensor, weights: Tensor) -> Tensor:
    """Linear in [x_i; x_j], so under a softmax the reference cancels: all patches attend alike."""
    return (query @ weights)[:, :, None] + (keys @ weights)[:, None]


def _cosine(query: Tensor, keys: Tensor, weights: Tensor) -> Tensor:
    """w_b only sets the scale: a softmax over bare cosines is nearly flat."""
    query, keys = (functional.normalize(each, dim=-1, eps=1e-3) for each in (query, keys))
    return query @ keys.transpose(1, 2) * weights.abs().sum() / 2


def _distance(query: Tensor, keys: Tensor, weights: Tensor) -> Tensor:
    """Nearer than 1 counts in a patch's favour, which leaves a ReLU something to keep."""
    return (1 - (query[:, :, None] - keys[:, None]).abs()) @ weights.abs()


SCORES: dict[ScoreFunction, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "feed-forward": _feed_forward,
    "concatenation": _concatenation,
    "cosine": _cosine,
    "distance": _distance,
}
