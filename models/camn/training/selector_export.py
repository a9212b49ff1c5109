"""Export the selector's two graphs, which ship in the package and hold no weights.

`python -m camn.training.selector_export` writes them again, if they agree with transformers.
"""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.export import Dim
from torch.nn import functional

from camn.backends.cpu.backend import CpuBackend
from camn.encoders.encoder import Encoder
from camn.encoders.sam2 import ENCODER_FILE, PATCH_SIZE, SAM2_TINY, SIDE
from camn.errors import ExportError
from camn.heads.selector.head import DECODER_FILE, Prompt, SelectorHead
from camn.system.cores import usable_cores
from camn.system.files import write_atomically
from camn.system.home import resolve_home
from camn.training.agreement import LEAST_AGREEMENT, MOST_DRIFT, synthetic_pictures
from camn.training.graphs import trace_on_weights
from camn.training.network.sam2 import SKIP_WIDTH, WIDTH, Sam2Decoder, Sam2Encoder, load_sam2


def trace_selector(weights: Path) -> tuple[bytes, bytes]:
    """Return the encoder's graph and the decoder's. Their tensors point into `weights`."""
    model = load_sam2(weights, SIDE)
    grid = SIDE // PATCH_SIZE
    pixels = {"pixels": torch.zeros(2, 3, SIDE, SIDE)}
    encoder = trace_on_weights(
        Sam2Encoder(model, SIDE), weights, pixels, ["deep", "early"], {"pixels": {0: Dim.DYNAMIC}}
    )
    inputs = {
        "patches": torch.zeros(1, grid**2, WIDTH).half(),
        "skip": torch.zeros(1, grid**2, SKIP_WIDTH).half(),
        "points": torch.zeros(1, 3, 2),
        "kinds": torch.zeros(1, 3, 5),
        "mask": torch.zeros(1, 1, 4 * grid, 4 * grid),
        "has_mask": torch.zeros(1),
    }
    dynamic = {name: {1: Dim.DYNAMIC} if name in ("points", "kinds") else {} for name in inputs}
    outputs = ["logits", "scores"]
    return encoder, trace_on_weights(Sam2Decoder(model, SIDE), weights, inputs, outputs, dynamic)


@torch.no_grad()
def check_agreement(
    encoder: Encoder, head: SelectorHead, weights: Path, photo: Image.Image
) -> None:
    """Raise ExportError unless the graphs give the masks of transformers' own `Sam2Model`."""
    model = load_sam2(weights, SIDE)
    for block in model.vision_encoder.backbone.blocks:
        if not block.window_size:
            block.attn.qkv.register_forward_hook(_average_keys_and_values)
    embedding = encoder.encode(photo)
    features = head.project(embedding)
    theirs = model.get_image_embeddings(torch.from_numpy(embedding.maps.pixels))
    click = Prompt(points=((0.4, 0.55),))
    earlier = head.answer(features, click).logits[1]
    for prompt in (click, Prompt(click.points, ((0.7, 0.3),), ((0.2, 0.25), (0.8, 0.9)), earlier)):
        pixels = torch.tensor([*prompt.points, *prompt.exclude, *(prompt.corners or ())])
        pixels = SIDE * pixels - 0.5  # transformers takes a pixel's index, and adds a half
        labels = [1] * len(prompt.points) + [0] * len(prompt.exclude)
        expected = model(
            image_embeddings=theirs,
            input_points=pixels[None, None, : len(labels)],
            input_labels=torch.tensor([[labels]]),
            input_boxes=pixels[len(labels) :].reshape(1, 1, 4) if prompt.corners else None,
            input_masks=None if prompt.mask is None else torch.from_numpy(prompt.mask)[None, None],
        )
        found = head.answer(features, prompt)
        agreement = np.mean((expected.pred_masks[0, 0].numpy() > 0) == (found.logits[1:] > 0))
        drift = np.abs(expected.iou_scores[0, 0].numpy() - found.scores[1:]).max()
        if not (agreement >= LEAST_AGREEMENT and drift <= MOST_DRIFT):  # NaN fails too
            raise ExportError(
                f"The selector's graphs and torch agree on {agreement:.2%} of the masks (expected "
                f"{LEAST_AGREEMENT:.1%}), and their scores differ by {drift:.3f}. Check the "
                "versions of torch, transformers and onnxruntime."
            )


def _average_keys_and_values(_layer: object, _inputs: object, stacked: Tensor) -> Tensor:
    """Give each 2x2 of (batch, rows, cols, 3 * width) one key and one value, as the graph does."""
    width = stacked.shape[3] // 3
    means = functional.avg_pool2d(stacked[..., width:].permute(0, 3, 1, 2), 2)
    repeated = functional.interpolate(means, scale_factor=2).permute(0, 2, 3, 1)
    return torch.cat([stacked[..., :width], repeated], 3)


def main() -> None:
    """Trace the graphs, check them, and write them into the package."""
    weights = SAM2_TINY.weights.fetch(resolve_home())
    encoder_graph, decoder_graph = trace_selector(weights)
    backend = CpuBackend(usable_cores())
    encoder = Encoder(SAM2_TINY._replace(graph=encoder_graph), weights, backend)
    head = SelectorHead(decoder_graph, weights, backend)
    check_agreement(encoder, head, weights, synthetic_pictures()[1])
    write_atomically(ENCODER_FILE, encoder_graph)
    write_atomically(DECODER_FILE, decoder_graph)


if __name__ == "__main__":
    main()
