"""Splits the fused convolutions that optimize_for_inference makes into the ops that they came from.

TensorFlow's kernel is right only for a batch of one image. That was found in each release that was tried,
from 0.12 to 2.20. The kernel is the CPU's, so it also runs where there is a GPU.
"""

from __future__ import absolute_import

import copy

import tensorflow as tf
from tensorflow.python.ops import gen_image_ops
from tensorflow.python.util.compat import as_str

from .. import MYPY, journal

if MYPY:
    from typing import Any, Dict, List  # noqa: F401

    Arguments = Dict[str, Any]

OPS = ("FusedPadConv2D", "FusedResizeAndPadConv2D")
_FLOAT, _INT = tf.float32.as_datatype_enum, tf.int32.as_datatype_enum
_OUTPUTS = {"ResizeBilinear": "resized_images", "Cast": "y", "MirrorPad": "output"}


def record():
    # type: () -> None
    journal.repair("tensorflow-fused-convolution")


def compute(op, function, arguments):
    # type: (str, Any, Arguments) -> List[Any]
    """Serve a call of the op's function."""
    images, kernel = arguments["input"], arguments["filter"]
    if "size" in arguments:
        aligns = bool(arguments["resize_align_corners"])
        images = tf.cast(gen_image_ops.resize_bilinear(images, arguments["size"], aligns), images.dtype)
    images = tf.pad(images, arguments["paddings"], as_str(arguments["mode"]))
    return [tf.nn.conv2d(images, kernel, list(arguments["strides"]), as_str(arguments["padding"]))]


def split(graph_def):
    # type: (Any) -> Any
    """Return a GraphDef without the ops. It is never imported for that, so it may be a part of a graph."""
    if not any(node.op in OPS for nodes in _bodies(graph_def) for node in nodes):
        return graph_def
    result = copy.deepcopy(graph_def)
    for index, nodes in enumerate(_bodies(result)):
        for node in [node for node in nodes if node.op in OPS]:
            _split(node, nodes, index > 0)
    record()
    return result


def _bodies(graph_def):
    # type: (Any) -> List[Any]
    return [graph_def.node] + [function.node_def for function in graph_def.library.function]


def _split(node, nodes, in_function):
    # type: (Any, Any, bool) -> None
    """Make the node a plain convolution, and add the nodes that come before that."""
    inputs = [name for name in node.input if not name.startswith("^")]
    waits, kind = list(node.input[len(inputs) :]), node.attr["T"].type
    images, (paddings, kernel) = inputs[0], inputs[-2:]

    def add(op, sources, **attributes):
        # type: (str, List[str], **Dict[str, Any]) -> str
        new = nodes.add(name="%s/unfused/%s" % (node.name, op), op=op, device=node.device)
        new.input.extend(sources + waits)
        for name, value in attributes.items():
            new.attr[name].CopyFrom(type(node.attr["T"])(**value))
        return "%s:%s:0" % (new.name, _OUTPUTS[op]) if in_function else str(new.name)

    if node.op == "FusedResizeAndPadConv2D":
        aligns = {"b": node.attr["resize_align_corners"].b}
        images = add("ResizeBilinear", [images, inputs[1]], T={"type": kind}, align_corners=aligns)
        if kind != _FLOAT:
            images = add("Cast", [images], SrcT={"type": _FLOAT}, DstT={"type": kind})
        del node.attr["resize_align_corners"]
    mode = {"s": node.attr["mode"].s}
    images = add("MirrorPad", [images, paddings], T={"type": kind}, Tpaddings={"type": _INT}, mode=mode)
    del node.attr["mode"]
    node.op = "Conv2D"
    node.input[:] = [images, kernel] + waits
