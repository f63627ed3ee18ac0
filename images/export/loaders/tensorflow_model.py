"""A model that is a graph in a TensorFlow session."""

from __future__ import absolute_import

import json
import re

from .. import MYPY, step
from . import tensorflow_ends, tensorflow_inputs
from .model import Input, Model
from .tensorflow_framework import TensorFlow

if MYPY:
    from typing import Any, Dict, List, Tuple  # noqa: F401

    from .model import Named  # noqa: F401

_READS = re.compile(r"(Identity|MatMul|Conv\dD\w*|DepthwiseConv2dNative|BiasAdd|Gather(V2)?)$")
_STATISTICS = re.compile("moving|mean|variance|ExponentialMovingAverage", re.IGNORECASE)


class TensorFlowModel(Model):
    def __init__(self, session, known_inputs, known_outputs, task):
        # type: (Any, Named, Named, Dict[str, Any]) -> None
        """The known ends are those of a signature, or those that a project's function returned."""
        graph = session.graph
        outputs = [(name, tensor_named(graph, name)) for name in task["outputs"]]
        outputs = outputs or known_outputs or tensorflow_ends.outputs(graph, task["kind"])
        tensors = [tensor for _, tensor in outputs]

        inputs, fixed = _asked(graph, task["inputs"])
        inputs = inputs or tensorflow_ends.parsed_features(tensors)
        found = []
        for tensor in tensorflow_ends.sources(tensors, [tensor for _, tensor in inputs] + list(fixed)):
            value = tensorflow_ends.for_inference(session, tensor)
            if value is not None:
                fixed[tensor] = value
                step.note("%s is fixed to %s, for inference." % (tensor.op.name, value))
            elif tensor.op.type != "PlaceholderWithDefault" or tensorflow_ends.carries_data(tensor):
                found.append(tensor)
                if not tensor.op.type.startswith("Placeholder"):
                    step.note("%s is taken as an input, in place of its %s." % (tensor.name, tensor.op.type))
        inputs += [(name, one) for name, one in known_inputs if any(one is other for other in found)]
        inputs += [(one.name, one) for one in found if not any(one is other for _, other in inputs)]
        if not inputs:
            raise step.Refusal("The outputs depend on no placeholder. Name the first tensor with --inputs.")

        self.input_tensors = [tensor for _, tensor in inputs]
        self._ops = tensorflow_ends.before(tensors, self.input_tensors + list(fixed))
        self._graph, self._is_frozen = graph, task["kind"] == "frozen"
        if self._is_frozen and any(op.type in tensorflow_ends.VARIABLES for op in self._ops):
            raise step.Refusal("The graph is not frozen, and holds no weights. Name its checkpoint instead.")
        self.inputs = [_input(_plain(name), tensor, tensors) for name, tensor in inputs]
        self.framework = TensorFlow(session, fixed, dict(zip(self.input_tensors, self.inputs)))
        if task["layers"]:
            outputs = tensorflow_ends.layers(self.input_tensors, outputs)
        self.outputs = [(_plain(name), tensor) for name, tensor in outputs]

    def weights(self):
        # type: () -> List[Any]
        if not self._is_frozen:
            return [one for one in self._graph.get_collection("trainable_variables") if one.op in self._ops]
        # Freezing turns a variable into a constant, which a layer or its op `read` takes.
        reads = [op for op in self._graph.get_operations() if op in self._ops and _READS.match(op.type)]
        held = [one for op in reads for one in op.inputs if one.op.type == "Const" and one.shape.ndims]
        held = [one for one in held if one.dtype.is_floating and not _STATISTICS.search(one.name)]
        return [one for n, one in enumerate(held) if not any(one is other for other in held[:n])]


def _asked(graph, words):
    # type: (Any, List[str]) -> Tuple[Named, Dict[Any, Any]]
    """Parse --inputs into the inputs, and the tensors that get a fixed value."""
    inputs, fixed = [], {}
    for name, equals, text in (word.partition("=") for word in words):
        tensor = tensor_named(graph, name)
        if not equals:
            inputs.append((name, tensor))
            continue
        try:
            fixed[tensor] = tensor.dtype.as_numpy_dtype(json.loads(text.lower()))
        except (TypeError, ValueError):
            raise step.Refusal("In --inputs, give %s a number, true or false, and not %s." % (name, text))
    return inputs, fixed


def tensor_named(graph, name):
    # type: (Any, str) -> Any
    try:
        return graph.get_tensor_by_name(name if ":" in name else name + ":0")
    except (KeyError, ValueError):
        import difflib

        names = [op.name for op in graph.get_operations() if op.outputs and "gradients" not in op.name]
        near = difflib.get_close_matches(name, names, 5, 0)
        raise step.Refusal("The graph has no tensor %s. The nearest names are: %s." % (name, ", ".join(near)))


def _plain(name):
    # type: (str) -> str
    return re.sub(r":0$", "", name)


def _input(name, tensor, outputs):
    # type: (str, Any, List[Any]) -> Input
    if not (tensor.dtype.is_floating or tensor.dtype.is_integer or tensor.dtype.is_bool):
        numbers = tensorflow_ends.first_numbers(tensor, outputs)
        cure = "Start after it: --inputs %s" % ",".join(numbers) if numbers else "Use --output FILE.npz."
        raise step.Refusal("The input %s is %s, which is not exported. %s" % (name, tensor.dtype.name, cure))
    found = Input(name, tensor.dtype.base_dtype.name, tensorflow_inputs.shape(tensor))
    found.tokens = tensorflow_inputs.rows_indexed(tensor)
    return found
