"""Frozen feature extractors. Add one with `BACKBONES[name] = BackboneSpec(...)`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from camn.errors import InputError
from camn.hub import HubFile
from camn.preprocessing import Preprocessing


@dataclass(frozen=True)
class BackboneSpec:
    """What the rest of the network needs to know of a backbone.

    `build` takes the path of the safetensors weights. Its module maps normalised pixels,
    (batch, 3, rows * patch_size, cols * patch_size), to two maps of shape (batch, channels, rows,
    cols): deep features for the attention, and early ones for the decoder's skip. A backbone whose
    early features are on a finer grid folds them into channels with `pixel_unshuffle`.
    """

    build: Callable[[Path], nn.Module]
    weights: HubFile
    patch_size: int
    deep_channels: int
    early_channels: int
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)

    def load(self, home: Path) -> nn.Module:
        return self.build(self.weights.fetch(home)).eval().requires_grad_(False)

    def preprocessing(self, size: int) -> Preprocessing:
        return Preprocessing.for_size(size, self.patch_size, self.mean, self.std)


class Dinov2Small(nn.Module):
    """Blocks 8, 10 and 12 joined are the deep features; block 4 is the early one."""

    def __init__(self, weights: Path) -> None:
        from transformers import Dinov2Config, Dinov2Model  # seconds to import
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        super().__init__()
        config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
        self.model = Dinov2Model.from_pretrained(None, config=config, state_dict=load_file(weights))

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        grid = (pixels.shape[2] // 14, pixels.shape[3] // 14)
        blocks = self.model(pixels, output_hidden_states=True).hidden_states
        early, *deep = (
            self.model.layernorm(blocks[number][:, 1:]).transpose(1, 2).unflatten(2, grid)
            for number in (4, 8, 10, 12)
        )
        return torch.cat(deep, 1), early


BACKBONES: dict[str, BackboneSpec] = {
    "facebook/dinov2-small": BackboneSpec(
        build=Dinov2Small,
        weights=HubFile(
            repository="facebook/dinov2-small",
            filename="model.safetensors",
            sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
            license="Apache-2.0",
        ),
        patch_size=14,
        deep_channels=3 * 384,
        early_channels=384,
    ),
}


def find_backbone(name: str) -> BackboneSpec:
    """Look a backbone up by its hub name, with or without the publisher."""
    for key, spec in BACKBONES.items():
        if name in (key, key.rpartition("/")[2]):
            return spec
    raise InputError(
        f"There is no backbone {name!r}. Choose from: {', '.join(BACKBONES)}.", "unknown_backbone"
    )
