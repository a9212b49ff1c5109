import numpy as np
import torch

from camn.training.crops import draw_crop
from camn.training.recipe import Recipe

NUMBERS = torch.arange(7 * 9, dtype=torch.uint8).view(7, 9)
FINE = NUMBERS.repeat_interleave(14, 0).repeat_interleave(14, 1)
VIEW = {"deep": NUMBERS[..., None], "early": NUMBERS[..., None], "pixels": FINE[..., None]}


def test_every_part_of_a_window_shows_the_same_patches():
    random, seen = np.random.default_rng(0), set()
    for _ in range(200):
        window = draw_crop(VIEW | {"labels": FINE}, Recipe(window=3, context_sample=5), random)
        patches, context = window.deep[:9, 0].view(3, 3), window.deep[9:, 0]
        for part in (window.early[..., 0], window.pixels[::14, ::14, 0], window.labels[::4, 3::4]):
            assert torch.equal(part, patches)
        assert torch.equal(window.context_labels, context.repeat_interleave(4).expand(4, 20))
        seen |= set(patches.flatten().tolist())
    assert len(seen) == 7 * 9


def test_focus_finds_a_small_class():
    view, random = VIEW | {"labels": (FINE == 0).byte()}, np.random.default_rng(0)
    blind, focused = (
        sum(draw_crop(view, Recipe(window=2, focus=f), random).labels.any() for _ in range(200))
        for f in (0, 1)
    )
    assert blind < 20
    assert focused > 80
