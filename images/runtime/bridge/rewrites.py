"""Rewrites for the ops that TensorFlow 2 has, but would run differently or not at all.

Each changes one node of `nodes` in place, so that its consumers need no change, and may add others.
"""

from tensorflow.python.framework import dtypes

from .. import MYPY

if MYPY:
    from typing import Any, Callable  # noqa: F401

    # Spells a node's output, from the node's name, the output argument's name, and an index in that argument.
    Spelling = Callable[[str, str, int], str]

CUDNN_RNN_OPS = ("CudnnRNN", "CudnnRNNV2", "CudnnRNNBackprop", "CudnnRNNBackpropV2")
# tf.data's Options, with optimization_options.apply_default_optimizations set to false.
_NO_OPTIMIZATIONS = b"\x1a\x02\x08\x00"
_INT32, _INT8 = dtypes.int32.as_datatype_enum, dtypes.int8.as_datatype_enum


def stop_read_ahead(node, nodes, output):
    # type: (Any, Any, Spelling) -> None
    """Wrap a dataset in options that turn off TensorFlow 2's own prefetching.

    Otherwise it would read a variable, or call a generator, before the step that should come first.
    """
    inner = nodes.add()
    inner.CopyFrom(node)
    inner.name += "/without_options"
    node.op = "OptionsDataset"
    node.input[:] = [output(inner.name, "handle", 0)]
    for name in set(node.attr) - {"output_types", "output_shapes"}:
        del node.attr[name]
    node.attr["serialized_options"].s = _NO_OPTIMIZATIONS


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
