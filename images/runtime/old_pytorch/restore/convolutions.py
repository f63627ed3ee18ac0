"""Convolution and pooling."""

from __future__ import absolute_import

from torch import nn
from torch.nn import functional

from ... import MYPY
from .layer_calls import for_old_layers

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


_ConvNd = nn.modules.conv._ConvNd  # type: Any


def _no_padding_mode(inner, self, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> None
    if len(args) <= 10:
        kwargs.setdefault("padding_mode", "zeros")
    inner(self, *args, **kwargs)


def convolution_base_class(written_for):
    # type: (Release) -> None
    for_old_layers(_ConvNd, "__init__", _no_padding_mode)


def halve_padding(layer):
    # type: (Any) -> None
    # A circular padding of 1 padded nothing, so code that gives it was written for the later rule.
    if layer.padding_mode == "circular" and 1 not in layer.padding:
        halves = [half for side in reversed(layer.padding) for half in ((side + 1) // 2, side // 2)]
        layer._reversed_padding_repeated_twice = halves


def padding_modes(written_for):
    # type: (Release) -> None
    def start(inner, self, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> None
        if len(args) > 10:
            args = args[:10] + ("circular" if args[10] == "circular" else "zeros",) + args[11:]
        elif kwargs.get("padding_mode") != "circular":
            kwargs["padding_mode"] = "zeros"
        inner(self, *args, **kwargs)
        halve_padding(self)

    for_old_layers(_ConvNd, "__init__", start)


def _whole_numbers(inner, self, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> None
    inner(self, *args, **kwargs)
    for name in ("stride", "padding", "dilation", "output_padding"):
        value = getattr(self, name)
        if isinstance(value, tuple) and any(isinstance(one, bool) for one in value):
            setattr(self, name, tuple(int(one) for one in value))


def boolean_padding(written_for):
    # type: (Release) -> None
    for_old_layers(_ConvNd, "__init__", _whole_numbers)


def _conv1d(inner, input, weight, *args, **kwargs):
    # type: (Any, Any, Any, *Any, **Any) -> Any
    return (functional.conv2d if weight.dim() == 4 else inner)(input, weight, *args, **kwargs)


def conv1d_on_images(written_for):
    # type: (Release) -> None
    for_old_layers(functional, "conv1d", _conv1d)


def _each(value, count):
    # type: (Any, Any) -> Any
    values = list(value) if isinstance(value, (list, tuple)) else [value]
    return values * count if len(values) == 1 else values


def _shrink_window(count):
    # type: (Any) -> Any
    def pool(inner, input, kernel_size, stride=None, padding=0, *args, **kwargs):
        # type: (Any, Any, Any, Any, Any, *Any, **Any) -> Any
        try:
            return inner(input, kernel_size, stride, padding, *args, **kwargs)
        except RuntimeError:
            kernel, steps = _each(kernel_size, count), _each(stride or kernel_size, count)
            sides = [side + 2 * pad for side, pad in zip(input.shape[-count:], _each(padding, count))]
            # Sizes were rounded towards zero, so a window could overhang by less than a stride.
            fitted = [
                side if 0 < size - side < step else size for side, size, step in zip(sides, kernel, steps)
            ]
            if fitted == kernel:
                raise
        return inner(input, fitted, steps, padding, *args, **kwargs)

    return pool


def oversized_pooling(written_for):
    # type: (Release) -> None
    for count in (1, 2, 3):
        for kind in ("avg", "max"):
            for_old_layers(functional, "%s_pool%dd" % (kind, count), _shrink_window(count))


def _fractional_pool(inner, input, kernel_size, output_size=None, output_ratio=None, *args, **kwargs):
    # type: (Any, Any, Any, Any, Any, *Any, **Any) -> Any
    if isinstance(output_ratio, float):
        output_ratio = (output_ratio, output_ratio)
    return inner(input, kernel_size, output_size, output_ratio, *args, **kwargs)


def pooling_ratio(written_for):
    # type: (Release) -> None
    for_old_layers(functional, "fractional_max_pool2d", _fractional_pool)
