"""What only a GPU's convolutions, pooling and normalisation can do: channels first, dilations and groups.

Each version here is the first whose own CPU kernel was found to do the job.
"""

from __future__ import absolute_import, division

import sys

import numpy
import tensorflow as tf
from tensorflow.python.framework import tensor_util
from tensorflow.python.util.compat import as_str

from .. import MYPY, versions

if MYPY:
    from typing import Any, Dict, List, Optional, Sequence  # noqa: F401

    Arguments = Dict[str, Any]

_PASSES = ("", "BackpropInput", "BackpropFilter")
_CONVOLUTIONS = ["Conv2D" + end for end in _PASSES] + ["Conv3D" + (end and end + "V2") for end in _PASSES]
# oneDNN, which TensorFlow 2 turns on for some CPUs, has all of these for float32.
_IN_ONEDNN = _CONVOLUTIONS + ["DepthwiseConv2dNative" + end for end in _PASSES]
_IN_ONEDNN += ["AvgPool", "AvgPoolGrad", "AvgPool3D", "AvgPool3DGrad", "MaxPool", "MaxPool3D"]
OPS = _IN_ONEDNN + [
    "BiasAdd",
    "BiasAddGrad",
    "DepthToSpace",
    "SpaceToDepth",
    "MaxPoolV2",
    "MaxPoolWithArgmax",
]
OPS += ["MaxPool" + end for end in ("Grad", "GradV2", "GradGrad", "GradGradV2", "3DGrad", "3DGradGrad")]
OPS += ["FusedBatchNorm" + end for end in ("", "V2", "V3", "Grad", "GradV2", "GradV3")]

_CHANNELS_LAST = {"NCHW": "NHWC", "NCDHW": "NDHWC"}
_IMAGES = ("input", "value", "x", "out_backprop", "y_backprop", "grad", "orig_input", "orig_output")
_FOR_EACH_AXIS = ("strides", "ksize", "dilations", "input_sizes", "orig_input_shape")
_SEQUENCES = (list, tuple, numpy.ndarray)
_VERSION = versions.series("tensorflow")


def rule(op, arguments):
    # type: (str, Arguments) -> Any
    """Return the function that computes the op, or None if the CPU can. The inputs may be left out."""
    is_first = as_str(arguments.get("data_format") or "") in _CHANNELS_LAST
    if op.startswith("Bias"):
        return _bias if is_first and not _adds_bias(op, arguments) else None
    if op == "MaxPoolWithArgmax":
        # From 1.8 the CPU has a kernel, but until 1.14 that counts its places through the whole batch.
        return _with_argmax if _VERSION < (1, 14) else None
    if op.startswith("Fused") and _VERSION >= (2, 1):
        return None
    if is_first:
        compute = _transposed
    elif op not in _CONVOLUTIONS:
        return None
    elif _needs_holes(op, arguments):
        compute = _dilated
    elif _groups(op, arguments) > 1 and (op != "Conv2D" or _VERSION < (2, 4)):
        compute = _grouped
    else:
        return None
    return None if _is_in_onednn(op, arguments) else compute


def _is_in_onednn(op, arguments):
    # type: (str, Arguments) -> bool
    port = sys.modules.get("tensorflow.python.util._pywrap_util_port")
    if not (port and port.IsMklEnabled() and op in _IN_ONEDNN):
        return False
    image = next((arguments[name] for name in _IMAGES if name in arguments), None)
    kind = tf.as_dtype(arguments.get("T") or getattr(image, "dtype", tf.float32))
    return kind.base_dtype == tf.float32 and not ("Backprop" in op and arguments.get("explicit_paddings"))


def shape_of(value):
    # type: (Any) -> List[Optional[int]]
    """Return the static shape of a tensor or an array, which is empty if it is unknown."""
    if hasattr(value, "get_shape"):
        shape = value.get_shape()
        return list(shape.as_list()) if shape.ndims else []
    return list(getattr(value, "shape", ()))


def _known(sizes):
    # type: (Any) -> List[Any]
    """Return what is known of a vector of sizes before it is computed."""
    if isinstance(sizes, _SEQUENCES):
        return [size if isinstance(size, (int, numpy.integer)) else None for size in sizes]
    if not isinstance(sizes, tf.Tensor):
        return []
    if hasattr(sizes, "numpy"):
        return list(sizes.numpy().tolist())
    if sizes.op.type == "ShapeN":
        return shape_of(sizes.op.inputs[sizes.value_index])
    known = tensor_util.constant_value_as_shape(sizes)
    return list(known.as_list()) if known.ndims else []


def items_of(vector, length):
    # type: (Any, int) -> List[Any]
    """Return a vector's items, as numbers where they are known, so that TensorFlow still infers shapes."""
    if not hasattr(vector, "get_shape"):
        return list(vector)
    sizes = _known(vector) or [None] * length
    return [vector[axis] if size is None else size for axis, size in enumerate(sizes)]


def _transposed(op, function, arguments):
    # type: (str, Any, Arguments) -> List[Any]
    layout = _CHANNELS_LAST[as_str(arguments["data_format"])]
    order = [0] + list(range(2, len(layout))) + [1]
    changed = dict(arguments, data_format=layout)
    for name, value in arguments.items():
        if name in _IMAGES:
            changed[name] = tf.transpose(value, order)
        elif name in _FOR_EACH_AXIS and value is not None:
            items = items_of(value, len(order))
            if len(items) != 2:  # input_sizes may give only the height and the width.
                changed[name] = [items[axis] for axis in order]
        elif name == "explicit_paddings" and value:
            changed[name] = [value[2 * axis + side] for axis in order for side in (0, 1)]
    result = function(**changed)
    outputs = list(result) if isinstance(result, tuple) else [result]
    if "BackpropFilter" not in op:
        outputs[0] = tf.transpose(outputs[0], [order.index(axis) for axis in sorted(order)])
    return outputs


def _adds_bias(op, arguments):
    # type: (str, Arguments) -> bool
    if _VERSION >= (1, 14) or (_VERSION == (1, 13) and op == "BiasAdd"):
        return True
    return _VERSION >= (1, 4) and len(shape_of(arguments.get("value", arguments.get("out_backprop")))) in (
        0,
        4,
    )


def _bias(op, function, arguments):
    # type: (str, Any, Arguments) -> List[Any]
    """Before TensorFlow 1.13, the channels are the third axis from the end, whatever the rank."""
    if op == "BiasAdd":
        return [arguments["value"] + tf.reshape(arguments["bias"], [-1, 1, 1])]
    gradient = arguments["out_backprop"]
    rank = len(shape_of(gradient)) or 4
    channels = 1 if _VERSION >= (1, 13) else rank - 3
    return [tf.reduce_sum(gradient, [axis for axis in range(rank) if axis != channels])]


def _with_argmax(op, function, arguments):
    # type: (str, Any, Arguments) -> List[Any]
    """Find the place of each window's first maximum within its own image, as a GPU counts it."""
    images, window, strides, padding = [arguments[name] for name in ("input", "ksize", "strides", "padding")]
    largest, sizes = tf.nn.max_pool(images, window, strides, padding), tf.shape(images)

    def windows(values):
        # type: (Any) -> Any
        patches = tf.extract_image_patches(values, window, strides, [1, 1, 1, 1], padding)
        return tf.reshape(patches, [tf.shape(patches)[axis] for axis in range(3)] + [-1, sizes[3]])

    # The places are counted from the end, so the padding's zeros lose, and the first maximum wins.
    count = sizes[1] * sizes[2] * sizes[3]
    from_end = tf.reshape(count - tf.range(count), [1, sizes[1], sizes[2], sizes[3]])
    is_largest = tf.cast(tf.equal(windows(images), tf.expand_dims(largest, 3)), tf.int32)
    places = tf.cast(
        count - tf.reduce_max(is_largest * windows(from_end), 3), arguments["Targmax"] or tf.int64
    )
    places.set_shape(largest.get_shape())
    return [largest, places]


def _needs_holes(op, arguments):
    # type: (str, Arguments) -> bool
    dilations = arguments.get("dilations")
    if not isinstance(dilations, _SEQUENCES) or all(rate == 1 for rate in dilations):
        return False
    if "3D" in op:
        return _VERSION >= (1, 10)  # Earlier ones ignore the dilations.
    return op != "Conv2D" or _VERSION < (1, 7)


def _dilated(op, function, arguments):
    # type: (str, Any, Arguments) -> List[Any]
    """Use a larger filter that has zeros between its values."""
    rates = list(arguments["dilations"])[1:-1]
    changed = dict(arguments, dilations=[1] * (len(rates) + 2))
    if "filter" in arguments:
        return [function(**dict(changed, filter=_with_holes(arguments["filter"], rates)))]
    sizes = items_of(arguments["filter_sizes"], len(rates) + 2)
    changed["filter_sizes"] = [(size - 1) * rate + 1 for size, rate in zip(sizes, rates + [1, 1])]
    return [function(**changed)[tuple(slice(None, None, rate) for rate in rates)]]


def _with_holes(kernel, rates):
    # type: (Any, Sequence[int]) -> Any
    for axis, rate in enumerate(rates):
        values = tf.unstack(kernel, axis=axis)
        zeros = [tf.zeros_like(values[0])] * (rate - 1)
        parts = [part for value in values for part in zeros + [value]]
        kernel = tf.stack(parts[rate - 1 :], axis)
    return kernel


def _groups(op, arguments):
    # type: (str, Arguments) -> int
    if "3D" in op or _VERSION < (1, 14):
        return 1
    image, kernel = [
        _known(arguments[name + "_sizes"]) if name + "_sizes" in arguments else shape_of(arguments.get(name))
        for name in ("input", "filter")
    ]
    return (image[3] or 0) // kernel[2] if len(image) == len(kernel) == 4 and kernel[2] else 1


def _grouped(op, function, arguments):
    # type: (str, Any, Arguments) -> List[Any]
    """Convolve each group of channels by itself. In every array, the groups lie along the last axis."""
    count = _groups(op, arguments)
    parts = [dict(arguments) for _ in range(count)]
    for name, value in arguments.items():
        if name in ("input", "filter", "out_backprop"):
            for part, piece in zip(parts, tf.split(value, count, -1)):
                part[name] = piece
        elif name.endswith("_sizes"):
            sizes = items_of(value, 4)
            for part in parts:
                part[name] = sizes[:3] + [sizes[3] // count]
    return [tf.concat([function(**part) for part in parts], -1)]
