"""Keras's convolutions, pooling, padding and resizing."""

from __future__ import absolute_import

import re
from importlib import import_module

import numpy as np

from ... import MYPY
from ..model import listed
from ..network import Entry, require
from . import common
from .keras_layers import activation, bias_of, is_last, setting

if MYPY:
    from typing import Any, Dict, List, Sequence  # noqa: F401

    from ..network import Value  # noqa: F401
    from .keras_walk import Walk  # noqa: F401


def _rank(layer):
    # type: (Any) -> int
    return int(re.findall(r"(\d)D", type(layer).__name__)[0])


def _each(layer, *names):
    # type: (Any, *str) -> List[int]
    """Return a setting for each axis of the window. One that the layer lacks is 1."""
    values = listed(setting(layer, *names) or 1)
    return values * _rank(layer) if len(values) == 1 else values[: _rank(layer)]


def _padding(walk, layer, x, spans, strides):
    # type: (Walk, Any, Value, Sequence[int], Sequence[int]) -> common.Padding
    mode, is_pooling = setting(layer, "border_mode", "padding"), "Pooling" in type(layer).__name__
    if mode != "same":
        require(mode in ("valid", "causal", "full"))
        return [[(0 if mode == "valid" else n - 1, n - 1 if mode == "full" else 0)] for n in spans]
    rules = import_module("dlstrata_runtime.hooks.keras_padding")  # type: Any
    sizes = (x.shape[1:-1] if is_last(layer) else x.shape[2:]) or [None] * len(spans)
    padding = []
    for size, span, stride in zip(sizes, spans, strides):
        pairs = []
        for one in [size] if size else range(stride, 2 * stride):
            before = rules.padding_before(walk.origin, is_pooling, one, span, stride)
            pairs.append((before, max(span - 1 - (one - 1) % stride - before, 0)))
        # Zeros that no window reaches do no harm, and let the layer pad by itself.
        is_even = all(b == pairs[0][0] and a <= b and 2 * b <= span - 1 for b, a in pairs)
        padding.append([(pairs[0][0],) * 2] if is_even else pairs)
    return padding


def _kernel(walk, layer, weight, arrange=None):
    # type: (Walk, Any, Any, Any) -> Entry
    """`arrange` gives Keras 2's order of a kernel's axes for a depthwise one, which no backend flips."""
    shape, rank = walk.net.framework.value(weight).shape, _rank(layer)
    is_early = not hasattr(layer, "data_format")  # Keras 1 keeps a kernel in the order of its images.
    is_first = is_early and not is_last(layer)
    if is_early and rank == 1:
        is_first = shape[:2] != (layer.filter_length, 1) or shape[3] != layer.nb_filter

    def make(array):
        # type: (Any) -> Any
        if is_early and rank == 1:
            array = array[..., 0] if is_first else array[:, 0]
        array = arrange(array) if arrange else array
        array = array if is_first else array.transpose([rank + 1, rank] + list(range(rank)))
        return common.flipped(array, walk.origin == "theano" and not arrange)

    return Entry([weight], make)


def _convolve(walk, layer, x, kernel, bias, groups=1):
    # type: (Walk, Any, Value, Entry, Any, int) -> Value
    window = kernel.make(walk.net.framework.value(kernel.sources[0])).shape[2:]
    strides, rates = _each(layer, "strides", "subsample"), _each(layer, "dilation_rate", "atrous_rate")
    padding = _padding(walk, layer, x, [(n - 1) * rate + 1 for n, rate in zip(window, rates)], strides)
    x, part = walk.net.channels_first(x, is_last(layer)), "depthwise" * ("Separable" in type(layer).__name__)
    return common.convolution(walk.net, x, kernel, bias, padding, strides, rates, groups, part)


def _convolution(walk, layer, x):
    # type: (Walk, Any, Value) -> Value
    kernel = _kernel(walk, layer, setting(layer, "kernel", "W"))
    made = _convolve(walk, layer, x, kernel, bias_of(layer), getattr(layer, "groups", 1))
    return common.activated(walk.net, made, activation(layer.activation))


def _depthwise(walk, layer, x):
    # type: (Walk, Any, Value) -> Value
    require(hasattr(layer, "data_format"))
    net, second, ones = walk.net, getattr(layer, "pointwise_kernel", None), [1] * _rank(layer)
    kernel = _kernel(walk, layer, layer.depthwise_kernel, lambda a: a.reshape(a.shape[:-2] + (1, -1)))
    channels = net.framework.value(layer.depthwise_kernel).shape[-2]
    made = _convolve(walk, layer, x, kernel, bias_of(layer) if second is None else None, channels)
    if second is not None:
        kernel, padding = _kernel(walk, layer, second), [[(0, 0)]] * len(ones)
        made = common.convolution(net, made, kernel, bias_of(layer), padding, ones, ones, part="pointwise")
    return common.activated(net, made, activation(layer.activation))


def _transposed(walk, layer, x):
    # type: (Walk, Any, Value) -> Value
    require(set(_each(layer, "dilation_rate")) == {1} and getattr(layer, "output_padding", None) is None)
    rules, cuts = import_module("dlstrata_runtime.hooks.keras_padding"), []  # type: Any, List[Any]
    for window, stride in zip(layer.kernel_size, layer.strides):
        # It is the gradient of a convolution whose input's size is a multiple of the stride.
        before = (
            rules.padding_before(walk.origin, False, stride, window, stride) if layer.padding == "same" else 0
        )
        cuts.append(
            (before, window - stride - before if layer.padding == "same" else min(window - stride, 0))
        )
    x, kernel = walk.net.channels_first(x, is_last(layer)), _kernel(walk, layer, layer.kernel)
    made = common.transposed_convolution(walk.net, x, kernel, bias_of(layer), cuts, layer.strides)
    return common.activated(walk.net, made, activation(layer.activation))


def _pooling(walk, layer, x):
    # type: (Walk, Any, Value) -> Value
    window = _each(layer, "pool_size", "pool_length")
    strides = _each(layer, "strides", "stride")
    padding, is_max = _padding(walk, layer, x, window, strides), type(layer).__name__.startswith("Max")
    # Whether Theano's average counts the zeros depends on the release.
    require(is_max or walk.origin != "theano" or not any(map(np.any, padding)))
    x = walk.net.channels_first(x, is_last(layer))
    return common.pooling(walk.net, x, "max" if is_max else "average_exc_pad", window, strides, padding)


def _global_pooling(walk, layer, x):
    # type: (Walk, Any, Value) -> Value
    require(not x.mask and not getattr(layer, "keepdims", False))
    first = 1 if is_last(layer) else 2
    dims = [walk.net.axis(x, first + n) for n in range(_rank(layer))]
    made = walk.net.apply("amax" if "Max" in type(layer).__name__ else "mean", x, dim=dims)
    made.is_moved = False
    return made


def _border(walk, layer, x):
    # type: (Walk, Any, Value) -> Value
    amounts, rank = np.ravel(setting(layer, "padding", "cropping")), _rank(layer)
    require(amounts.dtype.kind == "i" and len(amounts) in (rank, 2 * rank))
    pairs = np.broadcast_to(amounts.reshape(rank, -1), (rank, 2)) * (-1 if hasattr(layer, "cropping") else 1)
    return common.pad(walk.net, walk.net.channels_first(x, is_last(layer)), pairs.tolist())


def _upsampling(walk, layer, x):
    # type: (Walk, Any, Value) -> Value
    require(getattr(layer, "interpolation", "nearest") == "nearest")
    x = walk.net.channels_first(x, is_last(layer))
    return walk.net.call("Upsample", [x], scale_factor=common.compact(_each(layer, "size", "length")))


_BY_STEM = {"Conv": _convolution, "Convolution": _convolution, "AtrousConvolution": _convolution}
_BY_STEM.update(SeparableConv=_depthwise, DepthwiseConv=_depthwise, UpSampling=_upsampling)
_BY_STEM.update(MaxPooling=_pooling, AveragePooling=_pooling, ZeroPadding=_border, Cropping=_border)
_BY_STEM.update(GlobalMaxPooling=_global_pooling, GlobalAveragePooling=_global_pooling)
LAYERS = {"%s%dD" % (stem, n): one for stem, one in _BY_STEM.items() for n in (1, 2, 3)}  # type: Dict[str, Any]
LAYERS.update(Conv2DTranspose=_transposed, Conv3DTranspose=_transposed)
