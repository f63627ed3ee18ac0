"""Writes the part of a TensorFlow session's graph that computes the outputs, with no variables in it."""

from __future__ import absolute_import

import numpy as np
import tensorflow

from .. import MYPY
from . import tensorflow_equivalents

if MYPY:
    from typing import Any, Dict, List, Optional, Set, Tuple  # noqa: F401

tf = getattr(tensorflow.compat, "v1", tensorflow)  # type: Any


def frozen(session, inputs, outputs, fixed, weights):
    # type: (Any, List[Tuple[Any, Any]], List[Any], Dict[Any, Any], List[Any]) -> Any
    """Return a graph whose ends are named dlstrata_input_N and dlstrata_output_N.

    `inputs` has each tensor with its shape, and the `weights` follow them. `fixed` tensors become constants.
    """
    with session.graph.as_default():
        replaced = tensorflow_equivalents.add(session.graph)
        replaced.update({one.name: tf.constant(value, one.dtype).name for one, value in fixed.items()})
    graph = session.graph.as_graph_def()
    replaced.update({one.name: "dlstrata_input_%d:0" % n for n, (one, _) in enumerate(inputs)})
    graph.node.extend(_placeholder(n, one.dtype, shape) for n, (one, shape) in enumerate(inputs))
    ends = ["dlstrata_output_%d" % n for n in range(len(outputs))]
    for name, one in zip(ends, outputs):
        node = graph.node.add(name=name, op="Identity", input=[one.name])
        node.attr["T"].type = one.dtype.base_dtype.as_datatype_enum
    _bypass_lists(session.graph, replaced)
    _redirect(graph, replaced)
    graph = tf.graph_util.extract_sub_graph(graph, ends)
    _settle_conditions(graph)
    _drop_dropout(graph, session, fixed)
    graph = tf.graph_util.convert_variables_to_constants(session, graph, ends)
    _redirect(graph, {w.op.name + ":0": "dlstrata_input_%d" % n for n, w in enumerate(weights, len(inputs))})
    # An input that the outputs do not use must still exist.
    held = {node.name for node in graph.node}
    every = inputs + [(one, one.get_shape().as_list()) for one in weights]
    nodes = [_placeholder(n, one.dtype, shape) for n, (one, shape) in enumerate(every)]
    graph.node.extend(node for node in nodes if node.name not in held)
    return graph


def _placeholder(number, dtype, shape):
    # type: (int, Any, Any) -> Any
    node = tf.NodeDef(name="dlstrata_input_%d" % number, op="Placeholder")
    node.attr["dtype"].type = dtype.base_dtype.as_datatype_enum
    node.attr["shape"].shape.CopyFrom(tf.TensorShape(shape).as_proto())
    return node


def _redirect(graph, replaced):
    # type: (Any, Dict[str, str]) -> None
    for node in graph.node:
        node.device = ""
        node.attr.pop("_class", None)  # It names the variables that an op must lie beside.
        node.input[:] = [
            _short(replaced.get(name if ":" in name else name + ":0", name)) for name in node.input
        ]


def _bypass_lists(graph, replaced):
    # type: (Any, Dict[str, str]) -> None
    """Add the outputs of each IdentityN to `replaced`, since it would keep all of its inputs in use.

    The runtime puts one after a GPU's batch normalisation, whose other outputs ONNX does not have.
    """
    for tensor in (one for op in graph.get_operations() if op.type == "IdentityN" for one in op.outputs):
        source = tensor
        while source.op.type == "IdentityN" and source.name not in replaced:
            source = source.op.inputs[source.value_index]
        replaced[tensor.name] = replaced.get(source.name, source.name)


def _short(name):
    # type: (str) -> str
    return name[:-2] if name.endswith(":0") else name


def _op(name):
    # type: (str) -> str
    return name.lstrip("^").partition(":")[0]


def _settle_conditions(graph):
    # type: (Any) -> None
    """Remove the branches that a fixed learning phase never takes. Those update variables."""
    nodes = {node.name: node for node in graph.node}
    dead = set()  # type: Set[str]
    settled = {}  # type: Dict[str, bool]
    for node in graph.node:
        value = _truth(node.input[1], nodes) if node.op in ("Switch", "RefSwitch") else None
        if value is not None:
            settled[node.name] = value
            dead.add(node.name if value else node.name + ":1")

    def is_dead(name):
        # type: (str) -> bool
        return "^" + _op(name) in dead or (name in dead and name[0] != "^")

    count = 0
    while count != len(dead):
        count = len(dead)
        for node in graph.node:
            # A loop's Merge also has an input from the loop's end.
            sources = [name for name in node.input if nodes[_op(name)].op != "NextIteration"]
            if sources and (all if node.op == "Merge" else any)(map(is_dead, sources)):
                dead.add("^" + node.name)
    for node in graph.node:
        live = [name for name in node.input if not is_dead(name)]
        if node.name in settled or (node.op == "Merge" and len(live) == 1):
            live, node.op = live[:1], "Identity"
            node.attr.pop("N", None)
            node.attr.pop("_output_shapes", None)
        node.input[:] = [_op(name) if _op(name) in settled and name[0] != "^" else name for name in live]


def _truth(name, nodes):
    # type: (str, Dict[str, Any]) -> Optional[bool]
    node = nodes[_op(name)]
    if node.op == "Const":
        return bool(tf.make_ndarray(node.attr["value"].tensor).all())
    if node.op == "Enter" and not node.attr["is_constant"].b:
        return None
    if node.op in ("Identity", "Cast", "Squeeze", "Switch", "Enter", "PlaceholderWithDefault", "LogicalNot"):
        value = _truth(node.input[0], nodes)
        return value if value is None else value != (node.op == "LogicalNot")
    return None


def _drop_dropout(graph, session, fixed):
    # type: (Any, Any, Dict[Any, Any]) -> None
    """Replace the random numbers of a dropout that keeps everything, so that the export holds none."""
    for node in graph.node:
        scope = node.name.rpartition("/random_uniform/")[0]
        if node.op == "RandomUniform" and scope and keeps_everything(session, scope, fixed):
            zero = graph.node.add(name=node.name + "/zero", op="Const")
            zero.attr["dtype"].CopyFrom(node.attr["dtype"])
            zero.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(0, tf.as_dtype(node.attr["dtype"].type)))
            zero.input.append("^" + _op(node.input[0]))  # This keeps it inside a loop's frame.
            node.op = "Fill"
            node.input.insert(1, zero.name)
            node.attr["index_type"].CopyFrom(node.attr["T"])
            node.attr["T"].CopyFrom(node.attr["dtype"])
            for key in ("dtype", "seed", "seed2"):
                node.attr.pop(key, None)


def keeps_everything(session, scope, fixed):
    # type: (Any, str, Dict[Any, Any]) -> bool
    """Tell whether the dropout in a name scope divides by 1, which is the share that it keeps."""

    def value(tensor):
        # type: (Any) -> Any
        op = tensor.op
        if tensor in fixed:
            return fixed[tensor]
        if op.type == "Const":
            return tf.make_ndarray(op.get_attr("value"))
        if op.type in ("Identity", "Enter", "Switch", "Cast", "PlaceholderWithDefault"):
            return value(op.inputs[0])
        return value(op.inputs[0]) - value(op.inputs[1]) if op.type == "Sub" else float("nan")

    ops = [op for op in session.graph.get_operations() if op.name.rpartition("/")[0] == scope]
    return any(op.type in ("Div", "RealDiv") and np.all(value(op.inputs[1]) == 1) for op in ops)
