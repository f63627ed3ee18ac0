"""Tells what a TensorFlow graph's input takes, from the ops that read it."""

from __future__ import absolute_import

import re

from tensorflow.python.framework.tensor_util import constant_value

from .. import MYPY

if MYPY:
    from typing import Any, List, Optional  # noqa: F401

    Shape = Optional[List[Optional[int]]]

# These keep a tensor's rank and its channels.
_KEEPS = re.compile(
    r"(Identity|Cast|Add|AddV2|Sub|Mul|Div|RealDiv|Maximum|Minimum|Relu|Tanh|Log|Abs|Pad|MirrorPad|Switch"
    r"|Resize\w+|(Max|Avg)Pool|SpaceToBatchND|FusedBatchNorm\w*|PlaceholderWithDefault)$"
)
_CONVOLUTIONS = ("Conv2D", "Conv3D", "DepthwiseConv2dNative")
_DEEPEST = 12


def shape(tensor):
    # type: (Any) -> Shape
    """Return the declared shape, with what its readers add. optimize_for_inference drops a shape whole."""
    declared = None if tensor.shape.ndims is None else tensor.shape.as_list()  # type: Shape
    needed = _needed(tensor, _DEEPEST)
    if declared is None or needed is None or len(needed) != len(declared):
        return needed if declared is None else declared
    return [a or b for a, b in zip(declared, needed)]


def _needed(tensor, depth):
    # type: (Any, int) -> Shape
    for op in sorted(tensor.consumers(), key=lambda op: op._id) if depth else ():
        found = None  # type: Shape
        if _KEEPS.match(op.type):
            found = _needed(op.outputs[0], depth - 1)
        elif op.type in ("Gather", "GatherV2", "ResourceGather") and op.inputs[1] is tensor:
            found = [None, None]
        elif op.inputs[0] is tensor:
            found = _taken_by(op, depth)
        if found:
            return found
    return None


def _taken_by(op, depth):
    # type: (Any, int) -> Shape
    if op.type in _CONVOLUTIONS and op.inputs[1].shape.ndims:
        kernel = op.inputs[1].shape.as_list()
        sizes = [None] * (len(kernel) - 1)  # type: List[Optional[int]]
        is_first = "data_format" in op.node_def.attr and op.get_attr("data_format").startswith(b"NC")
        sizes.insert(1 if is_first else len(sizes), kernel[-2])
        return sizes
    if op.type == "MatMul" and op.inputs[1].shape.ndims and not op.get_attr("transpose_a"):
        return [None, op.inputs[1].shape.as_list()[int(op.get_attr("transpose_b"))]]
    setting = constant_value(op.inputs[1]) if op.type in ("Reshape", "ExpandDims") else None
    if setting is not None and op.type == "ExpandDims":
        after = _needed(op.outputs[0], depth - 1)
        return after and [size for n, size in enumerate(after) if n != int(setting) % len(after)]
    if setting is not None and op.inputs[0].shape.ndims is None and all(size > 0 for size in setting[1:]):
        return [int(size) if size > 0 else None for size in setting]
    return None


def rows_indexed(tensor):
    # type: (Any) -> int
    """Return the number of rows of the smallest table that the tensor indexes, or 0."""
    rows = []
    for op in tensor.consumers():
        if op.type in (
            "Identity",
            "Cast",
            "Reshape",
            "Transpose",
            "ExpandDims",
            "Squeeze",
            "Unpack",
            "Split",
        ):
            rows += [rows_indexed(one) for one in op.outputs]
        elif op.type in ("Gather", "GatherV2") and op.inputs[1] is tensor and op.inputs[0].shape.ndims:
            rows.append(op.inputs[0].shape.as_list()[0])
        elif op.type == "OneHot":
            rows.append(constant_value(op.inputs[1]))
    return int(min([count for count in rows if count] or [0]))
