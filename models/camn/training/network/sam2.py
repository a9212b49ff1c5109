"""Segment Anything 2.1 (Ravi et al.) for pictures, as an encoder and a decoder that trace well.

The layers and their weights are transformers' own. Here they are called on plain rows of tokens,
which the back ends can quantise, and with onnxruntime's fused attention. One thing differs: the
encoder's three global blocks attend to the means of 2x2 patches, which selects about as well.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

_PATCH_SIZE = 16
WIDTH = 256
_MIDDLE_WIDTH = 64
_FINE_WIDTH = 32
SKIP_WIDTH = 4 * _MIDDLE_WIDTH + 16 * _FINE_WIDTH


def load_sam2(weights: Path, side: int = 1024) -> Any:
    """Return transformers' `Sam2Model` with the tiny weights, for squares of `side` pixels."""
    from transformers import Sam2Config, Sam2Model  # seconds to import
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    config = Sam2Config()
    config.prompt_encoder_config.image_size = side
    config.vision_config.backbone_config.image_size = [side, side]
    config.vision_config.backbone_feature_sizes = [[side // each] * 2 for each in (4, 8, 16)]
    model = Sam2Model.from_pretrained(None, config=config, state_dict=load_file(weights))
    return model.eval().requires_grad_(False)


class Sam2Encoder(nn.Module):
    """The Hiera backbone and its neck. `side` must be a multiple of 224, to fill every window."""

    def __init__(self, model: Any, side: int) -> None:
        super().__init__()
        self.model = model
        self.side = side

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Map (batch, 3, side, side) normalised pixels to two (batch, channels, rows, cols) maps.

        The first is the image embedding. The second holds the two finer maps, folded into channels
        in the order in which the decoder's upscaling makes them.
        """
        fine, middle, deep, coarse = self._stages(pixels)
        neck, decoder = self.model.vision_encoder.neck.convs, self.model.mask_decoder
        grid = self.side // _PATCH_SIZE
        half = grid // 2
        deep = _pointwise(deep, neck[1]).reshape(-1, half, 2, half, 2, WIDTH)
        deep = deep + _pointwise(coarse, neck[0]).reshape(-1, half, 1, half, 1, WIDTH)
        deep = deep.reshape(-1, grid, grid, WIDTH) + self.model.no_memory_embedding
        middle = _pointwise(middle, neck[2], decoder.conv_s1)
        middle = middle.reshape(-1, grid, 2, grid, 2, _MIDDLE_WIDTH).permute(0, 2, 4, 5, 1, 3)
        fine = _pointwise(fine, neck[3], decoder.conv_s0)
        fine = fine.reshape(-1, grid, 2, 2, grid, 2, 2, _FINE_WIDTH).permute(0, 2, 5, 3, 6, 7, 1, 4)
        return deep.permute(0, 3, 1, 2), torch.cat([middle.flatten(1, 3), fine.flatten(1, 5)], 1)

    def _stages(self, pixels: Tensor) -> list[Tensor]:
        """Return the (batch, tokens, channels) outputs of the four stages, finest first."""
        hiera = self.model.vision_encoder.backbone
        side = self.side // 4
        tokens = (hiera.patch_embed(pixels) + hiera._get_pos_embed((side, side))).flatten(1, 2)
        stages = []
        for number, block in enumerate(hiera.blocks):
            tokens = _hiera_block(block, tokens, side)
            if block.query_stride:
                side //= 2
            if number in hiera.stage_ends:
                stages.append(tokens)
        return stages


class Sam2Decoder(nn.Module):
    """The prompt encoder and the mask decoder, for one prompt."""

    def __init__(self, model: Any, side: int) -> None:
        super().__init__()
        self.prompts = model.prompt_encoder
        self.decoder = model.mask_decoder
        self.grid = side // _PATCH_SIZE

    def forward(
        self,
        patches: Tensor,
        skip: Tensor,
        points: Tensor,
        kinds: Tensor,
        mask: Tensor,
        has_mask: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Return four masks' (1, 4, 4 * rows, 4 * cols) logits, and their (1, 4) predicted IoUs.

        `patches` and `skip` are the encoder's maps as (1, rows * cols, channels) float16. `points`
        is (1, points, 2) fractions of the picture, and `kinds` says one-hot what each is: excluded,
        included, a box's two corners, or padding. `mask` is an earlier answer's logits, and
        `has_mask` is 1 to use them, or 0.
        """
        prompts, decoder = self.prompts, self.decoder
        table = torch.cat([prompts.point_embed.weight, prompts.not_a_point_embed.weight])
        located = self._positions(points) * (1 - kinds[..., -1:]) + kinds @ table
        outputs = decoder.obj_score_token, decoder.iou_token, decoder.mask_tokens
        asked = torch.cat([torch.cat([each.weight for each in outputs])[None], located], 1)
        tokens, image = self._transform(asked, patches.float() + self._embed_mask(mask, has_mask))
        mlps = enumerate(decoder.output_hypernetworks_mlps)
        weights = torch.cat([mlp(tokens[:, 2 + number]) for number, mlp in mlps])
        logits = weights @ self._upscale(image, skip)[0].T
        logits = logits.reshape(4, self.grid, self.grid, 2, 2, 2, 2).permute(0, 1, 3, 5, 2, 4, 6)
        return logits.reshape(1, 4, *mask.shape[2:]), decoder.iou_prediction_head(tokens[:, 1])

    def _embed_mask(self, mask: Tensor, has_mask: Tensor) -> Tensor:
        layers = self.prompts.mask_embed
        maps = functional.gelu(layers.layer_norm1(layers.conv1(mask)))
        maps = functional.gelu(layers.layer_norm2(layers.conv2(maps))).flatten(2).transpose(1, 2)
        bias = has_mask * layers.conv3.bias + (1 - has_mask) * self.prompts.no_mask_embed.weight[0]
        embedded: Tensor = (has_mask * maps) @ layers.conv3.weight.flatten(1).T + bias
        return embedded

    def _transform(self, asked: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
        """Let the prompt's tokens and the picture's attend to each other, and return both."""
        transformer = self.decoder.transformer
        places = self._grid_positions()
        tokens = asked
        for number, layer in enumerate(transformer.layers):
            if number == 0:
                tokens = _attention(layer.self_attn, tokens, tokens, tokens)
            else:
                query = tokens + asked
                tokens = tokens + _attention(layer.self_attn, query, query, tokens)
            tokens = layer.layer_norm1(tokens)
            placed = image + places
            seen = _attention(layer.cross_attn_token_to_image, tokens + asked, placed, image)
            tokens = layer.layer_norm2(tokens + seen)
            tokens = layer.layer_norm3(tokens + layer.mlp(tokens))
            seen = _attention(layer.cross_attn_image_to_token, placed, tokens + asked, tokens)
            # In four dimensions, or onnxruntime would choose its slower SkipLayerNormalization.
            shape = 1, self.grid, self.grid, WIDTH
            image = layer.layer_norm4(image.reshape(shape) + seen.reshape(shape)).flatten(1, 2)
        last = transformer.final_attn_token_to_image
        tokens = tokens + _attention(last, tokens + asked, image + places, image)
        return transformer.layer_norm_final_attn(tokens), image

    def _upscale(self, image: Tensor, skip: Tensor) -> Tensor:
        """Return (1, 16 * tokens, channels) features: a patch's sixteen follow each other."""
        decoder = self.decoder
        middle, fine = skip[..., : 4 * _MIDDLE_WIDTH], skip[..., 4 * _MIDDLE_WIDTH :]
        maps = _doubled(image, decoder.upscale_conv1) + middle.float()
        maps = maps.reshape(1, -1, _MIDDLE_WIDTH)
        norm = decoder.upscale_layer_norm
        maps = functional.layer_norm(maps, (_MIDDLE_WIDTH,), norm.weight, norm.bias, norm.eps)
        maps = _doubled(functional.gelu(maps), decoder.upscale_conv2)
        maps = maps.reshape(fine.shape) + fine.float()
        return functional.gelu(maps).reshape(1, -1, _FINE_WIDTH)

    def _positions(self, points: Tensor) -> Tensor:
        frequencies = self.prompts.shared_embedding.positional_embedding
        angles = 2 * math.pi * ((2 * points - 1) @ frequencies)
        return torch.cat([angles.sin(), angles.cos()], -1)

    def _grid_positions(self) -> Tensor:
        centres = (torch.arange(self.grid) + 0.5) / self.grid
        x, y = centres.repeat(self.grid), centres[:, None].expand(-1, self.grid).flatten()
        return self._positions(torch.stack([x, y], 1))[None]


def _hiera_block(block: Any, tokens: Tensor, side: int) -> Tensor:
    """Run one block on (batch, side * side, channels) tokens. A stage's first halves the side."""
    normed = block.layer_norm1(tokens)
    width = block.dim_out
    window = block.window_size or side
    count = side // window
    in_windows = _swap_rows_and_windows(normed, window, count, window * block.dim)
    stacked = block.attn.qkv(in_windows.reshape(-1, side * side, block.dim))
    stacked = stacked.reshape(-1, window * window, 3 * width)
    query, key, value = (stacked[..., start : start + width] for start in (0, width, 2 * width))
    if block.query_stride:
        tokens = _pooled(block.proj(normed), side, width)
        query = _pooled(query, window, width)
        side, window = side // 2, window // 2
    if not block.window_size:  # attention over the whole picture is a third of the encoder's time
        key, value = (_pooled(each, side, width, torch.add) / 4 for each in (key, value))
    mixed = _attend(query, key, value, block.attn.num_attention_heads)
    mixed = _swap_rows_and_windows(mixed, count, window, window * width)
    tokens = tokens + block.attn.proj(mixed.reshape(-1, side * side, width))
    result: Tensor = tokens + block.mlp(block.layer_norm2(tokens))
    return result


def _swap_rows_and_windows(tokens: Tensor, outer: int, inner: int, run: int) -> Tensor:
    """Reorder tokens from rows of the picture to windows, or back. `run` values stay together."""
    return tokens.reshape(-1, outer, inner, run).transpose(1, 2)


def _pooled(
    tokens: Tensor,
    side: int,
    width: int,
    combine: Callable[[Tensor, Tensor], Tensor] = torch.maximum,
) -> Tensor:
    """Combine each 2x2 of (batch, side * side, width) tokens into one."""
    rows = tokens.reshape(-1, 2, side * width)
    pairs = combine(rows[:, :1], rows[:, 1:]).reshape(-1, 2, width)
    return combine(pairs[:, :1], pairs[:, 1:]).reshape(-1, side * side // 4, width)


def _pointwise(tokens: Tensor, *convolutions: Any) -> Tensor:
    """Apply a chain of 1x1 convolutions to tokens, as one product."""
    weight, bias = convolutions[0].weight.flatten(1), convolutions[0].bias
    for each in convolutions[1:]:
        weight, bias = each.weight.flatten(1) @ weight, each.weight.flatten(1) @ bias + each.bias
    result: Tensor = tokens @ weight.T + bias
    return result


def _doubled(tokens: Tensor, convolution: Any) -> Tensor:
    """Apply a 2x2 transposed convolution of stride 2. A token's four results lie side by side."""
    weight = convolution.weight.permute(0, 2, 3, 1).flatten(1)
    result: Tensor = tokens @ weight + convolution.bias.repeat(4)
    return result


def _attention(layer: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    inputs = layer.q_proj(query), layer.k_proj(key), layer.v_proj(value)
    result: Tensor = layer.o_proj(_attend(*inputs, layer.num_attention_heads))
    return result


def _attend(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """Multi-head attention on (batch, tokens, width) tensors."""
    if torch.onnx.is_in_onnx_export():
        return torch.onnx.ops.symbolic(
            "com.microsoft::MultiHeadAttention",
            (query, key, value),
            {"num_heads": heads},
            dtype=query.dtype,
            shape=query.shape,
            version=1,
        )
    split = (each.unflatten(2, (heads, -1)).transpose(1, 2) for each in (query, key, value))
    return functional.scaled_dot_product_attention(*split).transpose(1, 2).flatten(2)
