from torch import nn

from ... import MYPY
from .layer_values import numbers, ramp

if MYPY:
    from typing import Any  # noqa: F401


def convolution_base_class():
    # type: () -> Any
    layer = nn.modules.conv._ConvNd(1, 2, (3,), (1,), (0,), (1,), False, (0,), 1, True)
    return list(layer.weight.shape)


def padding_modes():
    # type: () -> Any
    layers = [
        nn.Conv1d(1, 1, 1, padding=2, bias=False, padding_mode=mode) for mode in ("circular", "reflect")
    ]
    for layer in layers:
        layer.weight.data.fill_(1)
    return [numbers(layer(ramp(1, 1, 2))) for layer in layers]


def boolean_padding():
    # type: () -> Any
    return list(nn.Conv2d(1, 1, 3, padding=True)(ramp(1, 1, 3, 3)).shape)


def conv1d_on_images():
    # type: () -> Any
    return list(nn.Conv1d(1, 1, (1, 2))(ramp(1, 1, 2, 3)).shape)


def oversized_pooling():
    # type: () -> Any
    return numbers(nn.AvgPool2d(7)(ramp(1, 1, 2, 2)))


def pooling_ratio():
    # type: () -> Any
    return list(nn.functional.fractional_max_pool2d(ramp(1, 1, 4, 4), 2, output_ratio=0.5).shape)
