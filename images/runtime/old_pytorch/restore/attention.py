"""MultiheadAttention and the Transformer."""

from __future__ import absolute_import

import torch
from torch import nn

from ... import MYPY
from .layer_calls import for_old_layers, with_default

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


# class -> the names of its masks, by their position
_MASKS = {
    "MultiheadAttention": {3: "key_padding_mask", 5: "attn_mask"},
    "TransformerEncoder": {1: "mask", 2: "src_key_padding_mask"},
    "TransformerEncoderLayer": {1: "src_mask", 2: "src_key_padding_mask"},
}


def _convert_masks(convert):
    # type: (Any) -> None
    """Masks are converted in the call, since TorchScript could not compile a wrapped forward."""

    def wrap(cls, masks):
        # type: (Any, Any) -> None
        def call(inner, self, *args, **kwargs):
            # type: (Any, Any, *Any, **Any) -> Any
            if type(self).forward == cls.forward:
                args = tuple(
                    convert(masks[at], one) if at in masks and one is not None else one
                    for at, one in enumerate(args)
                )
                for name in masks.values():
                    if kwargs.get(name) is not None:
                        kwargs[name] = convert(name, kwargs[name])
            return inner(self, *args, **kwargs)

        for_old_layers(cls, "__call__", call)

    for name, masks in _MASKS.items():
        wrap(getattr(nn, name), masks)


def byte_attention_masks(written_for):
    # type: (Release) -> None
    def convert(name, mask):
        # type: (str, Any) -> Any
        return mask != 0 if mask.dtype == torch.uint8 and name.endswith("padding_mask") else mask

    _convert_masks(convert)


def byte_attention_patterns(written_for):
    # type: (Release) -> None
    _convert_masks(lambda name, mask: mask != 0 if mask.dtype == torch.uint8 else mask)


def added_attention_masks(written_for):
    # type: (Release) -> None
    _convert_masks(
        lambda name, mask: mask if name.endswith("padding_mask") or mask.is_floating_point() else mask.float()
    )


def _three_projections(inner, self):
    # type: (Any, Any) -> Any
    if not self._qkv_same_embed_dim:
        return inner(self)
    for weight in self.in_proj_weight.data.chunk(3) + (self.out_proj.weight,):
        nn.init.xavier_uniform_(weight)
    if self.in_proj_bias is not None:
        self.in_proj_bias.data.zero_()
        self.out_proj.bias.data.zero_()
    for bias in (self.bias_k, self.bias_v):
        if bias is not None:
            nn.init.xavier_normal_(bias)
    return None


def attention_weights(written_for):
    # type: (Release) -> None
    for_old_layers(nn.MultiheadAttention, "_reset_parameters", _three_projections)


def _with_output_bias(inner, self):
    # type: (Any, Any) -> None
    projection = self.out_proj
    if projection.bias is None:
        projection.bias = nn.Parameter(projection.weight.new_empty(projection.out_features))
        bound = projection.in_features**-0.5
        projection.bias.data.uniform_(-bound, bound)
    inner(self)


def attention_output_bias(written_for):
    # type: (Release) -> None
    for_old_layers(nn.MultiheadAttention, "_reset_parameters", _with_output_bias)


def padded_encoder_outputs(written_for):
    # type: (Release) -> None
    for_old_layers(nn.TransformerEncoder, "__init__", with_default(4, "enable_nested_tensor", False))


def _has_own_layers(stack, cls):
    # type: (Any, Any) -> Any
    return any(type(layer).forward != cls.forward for layer in stack.layers)


def _finish(stack, output):
    # type: (Any, Any) -> Any
    return output if stack.norm is None else stack.norm(output)


def _encode(inner, self, src, mask=None, src_key_padding_mask=None, *args, **kwargs):
    # type: (Any, Any, Any, Any, Any, *Any, **Any) -> Any
    if args or kwargs or not _has_own_layers(self, nn.TransformerEncoderLayer):
        return inner(self, src, mask, src_key_padding_mask, *args, **kwargs)
    for layer in self.layers:
        src = layer(src, src_mask=mask, src_key_padding_mask=src_key_padding_mask)
    return _finish(self, src)


def _decode(inner, self, tgt, memory, *args, **kwargs):
    # type: (Any, Any, Any, Any, *Any, **Any) -> Any
    if not _has_own_layers(self, nn.TransformerDecoderLayer):
        return inner(self, tgt, memory, *args, **kwargs)
    names = ("tgt_mask", "memory_mask", "tgt_key_padding_mask", "memory_key_padding_mask")
    masks = dict(zip(names, args), **kwargs)
    for layer in self.layers:
        tgt = layer(tgt, memory, **{name: masks.get(name) for name in names})
    return _finish(self, tgt)


def own_transformer_layers(written_for):
    # type: (Release) -> None
    def watch(cls, standard, forward):
        # type: (Any, Any, Any) -> None
        pending = [forward]

        def start(inner, self, *args, **kwargs):
            # type: (Any, Any, *Any, **Any) -> None
            inner(self, *args, **kwargs)
            # TorchScript cannot compile a wrapped method, so it is wrapped only on demand.
            if pending and _has_own_layers(self, standard):
                for_old_layers(cls, "forward", pending.pop())

        for_old_layers(cls, "__init__", start)

    watch(nn.TransformerEncoder, nn.TransformerEncoderLayer, _encode)
    watch(nn.TransformerDecoder, nn.TransformerDecoderLayer, _decode)
