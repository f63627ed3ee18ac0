import argparse
import io

import torch
from torch import nn

from ... import MYPY
from .layer_values import numbers, ramp

if MYPY:
    from typing import Any  # noqa: F401


def load_objects():
    # type: () -> Any
    stream = io.BytesIO()
    torch.save({"options": argparse.Namespace(rate=1)}, stream)
    stream.seek(0)
    return torch.load(stream)["options"].rate


def _unpickled(layer, *later):
    # type: (Any, *Any) -> Any
    """Return a layer as it comes from the pickle of a release that lacked these attributes."""
    copy = object.__new__(type(layer))  # type: Any
    copy.__setstate__({name: value for name, value in vars(layer).items() if name not in later})
    return copy


def pickled_layers():
    # type: () -> Any
    return numbers(_unpickled(nn.AvgPool2d(2), "divisor_override")(ramp(1, 1, 2, 2)))


def pickled_recurrent_layers():
    # type: () -> Any
    layer = _unpickled(nn.GRU(1, 2), "_flat_weights", "_flat_weights_names")
    return list(layer(ramp(1, 1, 1))[0].shape)


def pickled_options():
    # type: () -> Any
    upsample = _unpickled(nn.Upsample(scale_factor=2), "recompute_scale_factor")
    activation = _unpickled(getattr(nn, "GELU", nn.ReLU)(), "approximate")
    return list(activation(upsample(ramp(1, 1, 2))).shape)


def backward_after_loading():
    # type: () -> Any
    layer, input = nn.Linear(1, 1, bias=False), torch.ones(1, 1, requires_grad=True)
    output = layer(input)
    layer.load_state_dict({"weight": torch.tensor([[2.0]])})
    layer.state_dict()["weight"].mul_(2)
    output.backward()
    return numbers(input.grad)
