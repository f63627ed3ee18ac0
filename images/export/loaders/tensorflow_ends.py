"""Finds the inputs and the outputs of a TensorFlow graph that does not name them."""

from __future__ import absolute_import

import re

from .. import MYPY, step
from .frozen_graph import keeps_everything, tf

if MYPY:
    from typing import Any, Callable, Iterable, List, Sequence, Set, Tuple  # noqa: F401

    Named = List[Tuple[str, Any]]

_PLACEHOLDERS = ("Placeholder", "PlaceholderWithDefault")
_SOURCES = re.compile(r"Placeholder|IteratorGetNext|QueueDequeue")
_WEIGHTED = re.compile(r"MatMul|Conv\dD|DepthwiseConv|Gather|ResourceGather")
_LAYERS = re.compile(
    r"(MatMul|Conv\dD\w*|DepthwiseConv2dNative|BiasAdd|Add|AddV2|FusedBatchNorm\w*|(Max|Avg)Pool|LRN"
    r"|Relu6?|Elu|Selu|LeakyRelu|Sigmoid|Tanh|Softplus|Softmax|LogSoftmax)$"
)
_TRAINING = re.compile(r"(^|/)(gradients|save|report_uninitialized\w*)(_\d+)?/")
_CONDITIONAL = re.compile(r"(^|/)(while|cond)(_\d+)?/")
_MOST_LISTED = 12


def _reached(ops, neighbours):
    # type: (Iterable[Any], Callable[[Any], Iterable[Any]]) -> Set[Any]
    found, pending = set(), list(ops)  # type: Tuple[Set[Any], List[Any]]
    while pending:
        op = pending.pop()
        if op not in found:
            found.add(op)
            pending.extend(neighbours(op))
    return found


def _before(tensors, stops=()):
    # type: (Iterable[Any], Sequence[Any]) -> Set[Any]
    def producers(given):
        # type: (Iterable[Any]) -> List[Any]
        return [one.op for one in given if not any(one is stop for stop in stops)]

    return _reached(producers(tensors), lambda op: [] if _SOURCES.match(op.type) else producers(op.inputs))


def _after(ops):
    # type: (Iterable[Any]) -> Set[Any]
    return _reached(
        ops, lambda op: [c for one in op.outputs for c in one.consumers() if not _TRAINING.search(c.name)]
    )


def _in_order(ops):
    # type: (Iterable[Any]) -> List[Any]
    return sorted(ops, key=lambda op: op._id)


def placeholders(tensors, stops):
    # type: (List[Any], List[Any]) -> List[Any]
    """Return the sources of data on which the tensors depend."""
    return [op.outputs[0] for op in _in_order(_before(tensors, stops)) if _SOURCES.match(op.type)]


def outputs(graph, kind):
    # type: (Any, str) -> Named
    """Return a frozen graph's ends, or else the last layer that needs no labels."""
    sources = [
        op for op in graph.get_operations() if _SOURCES.match(op.type) and op.outputs[0].shape.ndims != 0
    ]
    reach = {op: _after([op]) for op in sources}
    ends = [op for op in _after(sources) if op.outputs and not any(one.consumers() for one in op.outputs)]
    awaited = {other for op in graph.get_operations() for other in op.control_inputs}
    ends = [op for op in ends if op not in awaited]
    if kind != "frozen":
        data = [op for op in sources if any(_WEIGHTED.match(other.type) for other in reach[op])]
        # A float of unknown shape may be a dropout's share.
        labels = [op for op in sources if op.outputs[0].shape.ndims or op.outputs[0].dtype.is_integer]
        labelled = _after(op for op in labels if op not in data)
        found = {
            op for op in _after(data) - labelled if _LAYERS.match(op.type) and op.outputs[0].shape.ndims != 0
        }
        found = {op for op in found if op.outputs[0].dtype.is_floating and not _CONDITIONAL.search(op.name)}
        ends = list(found - _before(one for op in found for one in op.inputs))
        # A notebook may build its model twice, and train only one.
        ends = [op for op in ends if _after([op]) & labelled] or ends
    names = [op.name for op in _in_order(ends)]
    if not names or len(names) > (_MOST_LISTED if kind == "frozen" else 1):
        such_as = " It ends in: %s." % ", ".join(names[:_MOST_LISTED]) if names else ""
        raise step.Refusal(
            "The graph does not say which tensors are its outputs.%s Give --outputs." % such_as
        )
    step.note("The output is taken to be %s. --outputs chooses others." % ", ".join(names))
    return [(name, graph.get_operation_by_name(name).outputs[0]) for name in names]


def parsed_features(tensors):
    # type: (List[Any]) -> Named
    """Return the features that a served model parses from tf.Example records, which ONNX cannot read."""
    found = []
    for op in _in_order(_before(tensors)):
        if op.type == "ParseExample" and not op.get_attr("Nsparse"):
            keys = [tf.get_static_value(key) for key in list(op.inputs)[2 : 2 + op.get_attr("Ndense")]]
            found += [(key.decode("utf-8"), tensor) for key, tensor in zip(keys, op.outputs)]
            step.note("The export takes each feature as an input, in place of tf.Example records.")
    return found


def for_inference(session, tensor):
    # type: (Any, Any) -> Any
    """Return the value that turns training off, if this is a learning phase or a dropout's share."""
    if tensor.op.type not in _PLACEHOLDERS or tensor.shape.ndims:
        return None
    if tensor.dtype == tf.bool:
        name = tensor.op.name.lower()
        if re.search("test|eval|infer", name):
            return True
        return False if re.search("train|phase|placeholder", name) else None
    scopes = {op.name.rpartition("/")[0] for op in _after([tensor.op]) if op.type in ("Div", "RealDiv")}
    for value in (1.0, 0.0) if tensor.dtype.is_floating else ():
        if any("dropout" in s.lower() and keeps_everything(session, s, {tensor: value}) for s in scopes):
            return value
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
            rows.append(tf.get_static_value(op.inputs[1]))
    return int(min([count for count in rows if count] or [0]))


def layers(inputs, outputs):
    # type: (List[Any], Named) -> Named
    """Return the layers on the way from the inputs to the outputs, and then those."""
    between = _before([tensor for _, tensor in outputs], inputs) & _after(one.op for one in inputs)
    ops = [op for op in _in_order(between) if _LAYERS.match(op.type) and not _CONDITIONAL.search(op.name)]
    return [(op.name, op.outputs[0]) for op in ops if op.outputs[0].dtype.is_floating] + outputs
