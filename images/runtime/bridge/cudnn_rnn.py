"""Lets TensorFlow 1's cuDNN RNNs run on cuDNN 9."""

import numpy
from tensorflow.python.framework import dtypes

from .. import MYPY, manifest
from .fallback import cannot_run

if MYPY:
    from typing import Any, Callable, List  # noqa: F401

    from . import Spelling  # noqa: F401

STEP_OPS = ("CudnnRNN", "CudnnRNNV2", "CudnnRNNBackprop", "CudnnRNNBackpropV2")
WEIGHT_OPS = tuple(
    "CudnnRNN" + name + version
    for name in ("CanonicalToParams", "ParamsToCanonical")
    for version in ("", "V2")
)
_MATRICES = {b"lstm": 8, b"gru": 6, b"rnn_relu": 2, b"rnn_tanh": 2}  # in each layer and direction
_INT32, _INT8 = dtypes.int32.as_datatype_enum, dtypes.int8.as_datatype_enum


def is_needed():
    # type: () -> bool
    return int(manifest.load()["cudnn"].split(".")[0]) >= 9


def give_sequence_lengths(node, nodes, output):
    # type: (Any, Any, Spelling) -> None
    """Turn a cuDNN RNN into the op that takes each sequence's length, since cuDNN 9 requires them."""

    def add(op, kind, *inputs):
        # type: (str, int, *str) -> Any
        added = nodes.add(name="%s/lengths_%s" % (node.name, op), op=op, input=inputs, device=node.device)
        added.attr["dtype" if op == "Const" else "T"].type = kind
        return added

    shape = add("Shape", node.attr["T"].type, node.input[0])  # It is steps, batch and features.
    sizes = add("Unpack", _INT32, output(shape.name, "output", 0))
    batch = add("Pack", _INT32, output(sizes.name, "output", 1))
    sizes.attr["num"].i, batch.attr["N"].i = 3, 1
    lengths = add("Fill", _INT32, output(batch.name, "output", 0), output(sizes.name, "output", 0))
    inputs = list(node.input)
    if node.op == "CudnnRNNBackprop":  # The later ops have one more input, which they leave unread.
        empty = add("Const", _INT8, "^" + shape.name)
        empty.attr["value"].tensor.dtype = _INT8
        inputs.insert(11, output(empty.name, "output", 0))
    inputs.insert(4, output(lengths.name, "output", 0))
    node.input[:] = inputs
    node.op = "CudnnRNNBackpropV3" if "Backprop" in node.op else "CudnnRNNV3"
    if "_output_shapes" in node.attr:
        del node.attr["_output_shapes"]


def weight_converter(node):
    # type: (Any) -> Callable[[List[Any]], List[Any]]
    """Return a function that packs or unpacks an RNN's weights, where TensorFlow 2.20's own kernel aborts.

    cuDNN keeps all the matrices in order, and then all the biases. Keras relies on that too.
    """
    matrices = _MATRICES[node.attr["rnn_mode"].s]
    directions = 2 if node.attr["direction"].s == b"bidirectional" else 1
    is_plain = node.attr["input_mode"].s == b"linear_input" and not node.attr["num_proj"].i

    def convert(inputs):
        # type: (List[Any]) -> List[Any]
        if not is_plain:
            raise cannot_run(node.op, "the bridge knows no layout for projections or skipped inputs")
        if "CanonicalToParams" in node.op:
            return [numpy.concatenate([part.ravel() for part in inputs[3:]])]
        layers, units, features, packed = inputs
        shapes = []  # type: List[Any]
        for layer in range(layers):
            widths = [directions * units if layer else features, units]
            shapes += [(units, width) for width in widths for _ in range(matrices // 2)] * directions
        shapes += [(units,)] * len(shapes)
        parts = numpy.split(packed, numpy.cumsum([numpy.prod(shape) for shape in shapes])[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, shapes)]

    return convert
