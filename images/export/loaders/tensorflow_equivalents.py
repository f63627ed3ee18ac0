"""Builds from plain ops what TensorFlow's fused ones compute, since tf2onnx lacks those."""

from __future__ import absolute_import

import tensorflow

from .. import MYPY

if MYPY:
    from typing import Any, Dict, List  # noqa: F401

tf = getattr(tensorflow.compat, "v1", tensorflow)  # type: Any


def add(graph):
    # type: (Any) -> Dict[str, str]
    """Add the equivalents to the default graph, and return the name of each by that of its original."""
    made = {}  # type: Dict[str, str]
    for op in graph.get_operations():
        if op.type in _EQUIVALENTS and op._control_flow_context is None:
            made.update((old.name, new.name) for old, new in zip(op.outputs, _EQUIVALENTS[op.type](op)))
    return made


def _block_lstm(op):
    # type: (Any) -> List[Any]
    """Its outputs are, for each step: the gate i, the cell, f, o, the candidate, the cell's tanh and h."""
    length, x, cell, hidden, kernel, peep_i, peep_f, peep_o, bias = op.inputs
    is_first = op.type == "BlockLSTM"  # The second version has cuDNN's order of the gates.
    forget_bias, clip = op.get_attr("forget_bias") if is_first else 0, op.get_attr("cell_clip")

    def step(before, values):
        # type: (List[Any], Any) -> List[Any]
        gates = tf.split(tf.matmul(tf.concat([values, before[6]], 1), kernel) + bias, 4, 1)
        i, candidate, f, o = gates if is_first else [gates[n] for n in (0, 2, 1, 3)]
        if op.get_attr("use_peephole"):
            i, f = i + before[1] * peep_i, f + before[1] * peep_f
        i, f, candidate = tf.sigmoid(i), tf.sigmoid(f + forget_bias), tf.tanh(candidate)
        state = candidate * i + before[1] * f
        state = tf.clip_by_value(state, -clip, clip) if clip > 0 else state
        o = tf.sigmoid(o + state * peep_o if op.get_attr("use_peephole") else o)
        return [i, state, f, o, candidate, tf.tanh(state), tf.tanh(state) * o]

    steps = tf.scan(step, x, [cell] * 6 + [hidden], back_prop=False)
    # The steps after the longest sequence are zeros.
    is_used = tf.cast(tf.range(tf.shape(x)[0]) < tf.cast(length, tf.int32), x.dtype)
    return [one * tf.reshape(is_used, [-1, 1, 1]) for one in steps]


_EQUIVALENTS = {"BlockLSTM": _block_lstm, "BlockLSTMV2": _block_lstm}
