"""Finds the inputs and the outputs of a TensorFlow graph that does not name them."""

from __future__ import absolute_import

import re

from tensorflow.python.framework.tensor_util import constant_value

from .. import MYPY, step
from .frozen_graph import keeps_everything, tf

if MYPY:
    from typing import Any, Callable, Iterable, List, Sequence, Set, Tuple  # noqa: F401

    from .model import Named  # noqa: F401

_PLACEHOLDERS = ("Placeholder", "PlaceholderWithDefault")
VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
_READERS = re.compile(
    r"IteratorGetNext|QueueDequeue|Decode(Jpeg|Png|Bmp|Gif|Image|Wav)|Unstage|Mfcc|AudioSpectrogram"
)
_SOURCES = re.compile("Placeholder|" + _READERS.pattern)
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


def before(tensors, stops=()):
    # type: (Iterable[Any], Sequence[Any]) -> Set[Any]
    """Return the ops that compute the tensors from the sources of data."""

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


def sources(tensors, stops):
    # type: (List[Any], List[Any]) -> List[Any]
    """Return the placeholders, and the tensors from queues and datasets, on which the tensors depend."""
    ops = before(tensors, stops)
    read = [one for op in ops if not _SOURCES.match(op.type) for one in op.inputs] + tensors
    made = [one for op in _in_order(ops) if _SOURCES.match(op.type) for one in op.outputs]
    return [one for one in made if one in set(read) - set(stops)]


def _from(tensors):
    # type: (Iterable[Any]) -> Set[Any]
    return _after(op for one in tensors for op in one.consumers() if not _TRAINING.search(op.name))


def outputs(graph, kind):
    # type: (Any, str) -> Named
    """Return a frozen graph's ends, or else the last layer that needs no labels."""
    # One op of a queue or a dataset gives both the data and the labels.
    given = [one for op in graph.get_operations() if _SOURCES.match(op.type) for one in op.outputs]
    given = [one for one in given if one.shape.ndims != 0]
    ends = [op for op in _from(given) if op.outputs and not any(one.consumers() for one in op.outputs)]
    awaited = {other for op in graph.get_operations() for other in op.control_inputs}
    ends = [op for op in ends if op not in awaited]
    if kind != "frozen":
        data = {one for one in given if any(_WEIGHTED.match(op.type) for op in _from([one]))}
        # A float of unknown shape may be a dropout's share.
        labels = [one for one in given if one.shape.ndims or one.dtype.is_integer]
        labelled = _from(one for one in labels if one not in data)
        found = {
            op for op in _from(data) - labelled if _LAYERS.match(op.type) and op.outputs[0].shape.ndims != 0
        }
        found = {op for op in found if op.outputs[0].dtype.is_floating and not _CONDITIONAL.search(op.name)}
        ends = list(found - before(one for op in found for one in op.inputs))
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
    for op in _in_order(before(tensors)):
        if op.type == "ParseExample" and not op.get_attr("Nsparse"):
            keys = [constant_value(key) for key in list(op.inputs)[2 : 2 + op.get_attr("Ndense")]]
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


def carries_data(tensor):
    # type: (Any) -> bool
    """Tell whether a placeholder's default comes from a queue or a dataset, and so is an input."""
    return any(_READERS.match(op.type) for op in before(tensor.op.inputs))


def first_numbers(text, outputs):
    # type: (Any, List[Any]) -> List[str]
    """Return the names of the tensors at which the way from a text to the outputs has only numbers left."""
    between = before(outputs) & _after([text.op])
    texts = [op for op in between if any(one.dtype == tf.string for one in op.inputs)]
    made = [one for op in _in_order(texts) for one in op.outputs if one.dtype != tf.string]
    return [one.name for one in made if between.intersection(one.consumers())]


def layers(inputs, outputs):
    # type: (List[Any], Named) -> Named
    """Return the layers on the way from the inputs to the outputs, and then those."""
    between = before([tensor for _, tensor in outputs], inputs) & _after(one.op for one in inputs)
    ops = [op for op in _in_order(between) if _LAYERS.match(op.type) and not _CONDITIONAL.search(op.name)]
    # Inside a dropout that keeps everything, the numbers are still random.
    ops = [op for op in ops if not any(_adds_noise(one.op) for one in op.inputs)]
    return [(op.name, op.outputs[0]) for op in ops if op.outputs[0].dtype.is_floating] + outputs


def _adds_noise(op):
    # type: (Any) -> bool
    return bool(re.search(r"(^|/)random_uniform(_\d+)?(/|$)", op.name))
