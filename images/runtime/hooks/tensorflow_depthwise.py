"""Corrects the gradient of a depthwise convolution with an even filter and SAME padding, on a GPU.

For images of up to 32 by 32, TensorFlow's kernel reverses the filter but not the padding, which is uneven
there. So the gradient for the input lies one pixel off.
"""

from __future__ import absolute_import, division

import tensorflow as tf
from tensorflow.python.util.compat import as_str

from .. import MYPY, manifest, versions
from .tensorflow_convolutions import items_of, shape_of

if MYPY:
    from typing import Any, Dict, List  # noqa: F401

    Arguments = Dict[str, Any]

# 2.14 is the oldest that was found to be right, and it is also what the bridge computes with.
_IS_WRONG = versions.series("tensorflow") < (2, 14) and not manifest.load().get("bridge")


def rule(op, arguments):
    # type: (str, Arguments) -> Any
    """Return the function that computes the op, or None if the GPU is right. The inputs may be left out."""
    if not _IS_WRONG or op != "DepthwiseConv2dNativeBackpropInput":
        return None
    window = shape_of(arguments.get("filter"))[:2] or [None]
    may_be_even = any(size is None or size % 2 == 0 for size in window)
    is_same = as_str(arguments.get("padding") or "") == "SAME" and set(arguments["strides"]) == {1}
    return _unpadded if is_same and may_be_even else None


def _unpadded(op, function, arguments):
    # type: (str, Any, Arguments) -> List[Any]
    """Take the gradient for the padded image, which another kernel computes, and cut the padding off."""
    rows = 2 if as_str(arguments.get("data_format") or "") == "NCHW" else 1
    sizes, window = items_of(arguments["input_sizes"], 4), items_of(tf.shape(arguments["filter"]), 4)
    padded, start = list(sizes), [0] * 4
    for axis, size in zip((rows, rows + 1), window):
        padded[axis], start[axis] = sizes[axis] + size - 1, (size - 1) // 2
    return [tf.slice(function(**dict(arguments, input_sizes=padded, padding="VALID")), start, sizes)]
