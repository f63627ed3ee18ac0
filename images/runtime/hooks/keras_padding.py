"""Where each Keras backend puts the zeros of `padding="same"`."""

from __future__ import absolute_import, division

import re

from .. import MYPY

if MYPY:
    from typing import Any  # noqa: F401

_WINDOWED = re.compile(r"(Separable|Depthwise)?Conv(olution)?[123]D(Transpose)?$|(Max|Average)Pooling[123]D$")


def padding_before(backend, is_pooling, size, window, stride):
    # type: (str, bool, int, int, int) -> int
    """Return how many of the zeros of `padding="same"` a backend puts before the first value."""
    unused = (size - 1) % stride  # The values after the last window's place.
    if backend == "tensorflow":
        return max(window - 1 - unused, 0) // 2
    if backend == "cntk":
        return max((window - 1) // 2 - unused // 2, 0)
    if is_pooling:
        return window - 2 if window > 2 and window % 2 else window - 1
    return window // 2


def pads_differently(layer, one, other):
    # type: (Any, str, str) -> bool
    kind = next((k.__name__ for k in type(layer).__mro__ if _WINDOWED.match(k.__name__)), "")
    if not kind or getattr(layer, "padding", None) != "same" or one == other:
        return False
    windows = layer.pool_size if "Pooling" in kind else layer.kernel_size
    rates = getattr(layer, "dilation_rate", [1] * len(windows))
    try:
        shape = layer.get_output_shape_at(0) if "Transpose" in kind else layer.get_input_shape_at(0)
    except (AttributeError, RuntimeError, ValueError):  # A wrapper calls it, so it does not know its input.
        shape = [None] * (len(windows) + 2)
    sizes = shape[2:] if getattr(layer, "data_format", "") == "channels_first" else shape[1:-1]
    return any(
        len({padding_before(b, "Pooling" in kind, n, (window - 1) * rate + 1, stride) for b in (one, other)})
        > 1
        for size, window, rate, stride in zip(sizes, windows, rates, layer.strides)
        for n in ([size] if size else range(1, stride + 1))
    )
