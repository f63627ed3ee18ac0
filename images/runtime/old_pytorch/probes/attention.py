import torch
from torch import nn

from ... import MYPY
from .layer_values import numbers

if MYPY:
    from typing import Any  # noqa: F401


def _attention(**masks):
    # type: (**Any) -> Any
    keys = torch.zeros(2, 1, 1)
    return numbers(nn.MultiheadAttention(1, 1)(keys, keys, keys, **masks)[1])[:2]


def byte_attention_masks():
    # type: () -> Any
    return _attention(key_padding_mask=torch.tensor([[0, 1]], dtype=torch.uint8))


def byte_attention_patterns():
    # type: () -> Any
    return _attention(attn_mask=torch.tensor([[0, 1], [0, 0]], dtype=torch.uint8))


def added_attention_masks():
    # type: () -> Any
    return _attention(attn_mask=torch.tensor([[0, 1], [0, 0]], dtype=torch.uint8))


def attention_weights():
    # type: () -> Any
    largest = max(numbers(nn.MultiheadAttention(64, 1).in_proj_weight))
    return round(largest, 2)


def attention_output_bias():
    # type: () -> Any
    return sorted(nn.MultiheadAttention(2, 1, bias=False).state_dict())


def padded_encoder_outputs():
    # type: () -> Any
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 4, batch_first=True), 1).eval()
    with torch.no_grad():
        output = encoder(
            torch.rand(2, 2, 4), src_key_padding_mask=torch.tensor([[False, False], [False, True]])
        )
    return any(numbers(output[1, 1]))


class _Layer(nn.Module):  # type: ignore[misc]
    def forward(self, src, src_mask=None, src_key_padding_mask=None):
        # type: (Any, Any, Any, Any) -> Any
        return src * 2


def own_transformer_layers():
    # type: () -> Any
    return numbers(nn.TransformerEncoder(_Layer(), 2)(torch.ones(1, 1, 1)))
