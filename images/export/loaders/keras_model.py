"""A model of Keras 0.3 to 2, on any backend."""

from __future__ import absolute_import

import inspect
import re

from .. import MYPY, step
from .model import Input, Model, chosen, listed

if MYPY:
    from typing import Any, Dict, Iterator, List, Tuple  # noqa: F401

    from .model import Framework  # noqa: F401
    from .network import Network, Value  # noqa: F401


class KerasModel(Model):
    has_penalties = False  # Whether its file had regularisers or constraints, which are not loaded.

    def __init__(self, model, keras, task):
        # type: (Any, Any, Dict[str, Any]) -> None
        self.original, self._keras, self._origin = model, keras, task["backend"]
        self.framework = _framework(keras.backend)
        if task["inputs"]:
            raise step.Refusal("A Keras model knows its inputs. Leave out --inputs.")
        self.inputs, self.input_tensors, self.outputs = self._ends()
        if task["layers"] or task["outputs"]:
            self.outputs = self._layers() if task["layers"] else chosen(task["outputs"], self._layers())
        if getattr(model, "stateful", False):
            step.note("The model is stateful. The export is not: each call starts from a reset state.")

    def _ends(self):
        # type: () -> Tuple[List[Input], List[Any], List[Tuple[str, Any]]]
        model = self.original
        if vars(model).get("model", model) is None:  # An early Sequential waits until it is used.
            model.build()
        nodes = nodes_of(self.original)
        inputs = []
        for name, tensor in zip(model.input_names, model.inputs):
            shape = getattr(tensor, "_keras_shape", None) or self._keras.backend.int_shape(tensor)
            dtype = getattr(tensor.dtype, "name", None) or getattr(tensor.dtype, "__name__", tensor.dtype)
            inputs.append(Input(name, dtype, shape))
            for layer in _readers(tensor, nodes):
                _learn_from(layer, inputs[-1])
        return inputs, list(model.inputs), list(zip(model.output_names, model.outputs))

    def _layers(self):
        # type: () -> List[Tuple[str, Any]]
        nodes = [
            node for node in nodes_of(self.original) if type(node.outbound_layer).__name__ != "InputLayer"
        ]
        outputs = [(node.outbound_layer.name, listed(node.output_tensors)) for node in nodes]
        return [(name + (":%d" % n if n else ""), one) for name, own in outputs for n, one in enumerate(own)]

    def weights(self):
        # type: () -> List[Any]
        model = self.original
        return list(model.trainable_weights if hasattr(model, "trainable_weights") else model.params)

    def describe(self, network, inputs):
        # type: (Network, List[Value]) -> List[Value]
        from .torch_layers import keras_walk

        settings = [one for node in nodes_of(self.original) for one in vars(node.outbound_layer).items()]
        if self.has_penalties or any(v for k, v in settings if k.endswith(("_regularizer", "_constraint"))):
            step.note("The model's regularisers and constraints are not exported. Add them to your training.")
        walk = keras_walk.Walk(network, self._keras, self._origin)
        return walk.outputs(self.original, list(zip(self.input_tensors, inputs)), self.tensors())


def release(keras):
    # type: (Any) -> List[int]
    """Return Keras's version as numbers. That of TensorFlow 2.14 does not state one."""
    return [int(part) for part in re.findall(r"\d+", getattr(keras, "__version__", "2.14"))[:3]]


def _framework(backend):
    # type: (Any) -> Framework
    name = getattr(backend, "_BACKEND", None) or backend.backend()
    if name == "theano":
        from .theano_framework import Theano

        return Theano()
    if name == "cntk":
        from .cntk_model import KerasOnCntk

        return KerasOnCntk(backend)
    from .tensorflow_framework import TensorFlow, tf

    return TensorFlow((backend if hasattr(backend, "get_session") else tf.keras.backend).get_session(), {})


def nodes_of(model):
    # type: (Any) -> List[Any]
    """Return each use of a layer, from the inputs on."""
    network = vars(model).get("model") or model  # Up to 2.1, a Sequential wraps a model.
    by_depth = getattr(network, "_nodes_by_depth", None) or network.nodes_by_depth
    return [node for depth in sorted(by_depth, reverse=True) for node in by_depth[depth]]


class AncientModel(KerasModel):
    """Keras 0.3, whose layers are asked for their output and hold no graph."""

    def _ends(self):
        # type: () -> Tuple[List[Input], List[Any], List[Tuple[str, Any]]]
        model = self.original
        if hasattr(model, "input_order"):
            firsts = [(name, model.inputs[name]) for name in model.input_order]
            outputs = [(name, model.outputs[name].get_output(False)) for name in model.output_order]
        else:
            found = list(_first_layers(model))
            firsts = [("input_%d" % (n + 1), layer) for n, layer in enumerate(found)]
            outputs = [("output", model.get_output(False))]
        inputs = [Input(name, layer.input.dtype, layer.input_shape) for name, layer in firsts]
        for one, (_, first) in zip(inputs, firsts):
            nodes = getattr(model, "nodes", {}).values()
            for layer in [first] + [node for node in nodes if getattr(node, "previous", None) is first]:
                _learn_from(layer, one)
        return inputs, [layer.input for _, layer in firsts], outputs

    def _layers(self):
        # type: () -> List[Tuple[str, Any]]
        if hasattr(self.original, "node_config"):
            named = [(node["name"], self.original.nodes[node["name"]]) for node in self.original.node_config]
        else:
            named = [
                ("%s_%d" % (type(x).__name__.lower(), n + 1), x) for n, x in enumerate(self.original.layers)
            ]
        return [(name, layer.get_output(False)) for name, layer in named]

    def describe(self, network, inputs):
        # type: (Network, List[Value]) -> List[Value]
        return self.describe_as_one(network, inputs)


def _first_layers(layer):
    # type: (Any) -> Iterator[Any]
    """Yield the layers that read the inputs of a Sequential, which may begin with a Merge of others."""
    inner = getattr(layer, "layers", None)
    if not inner:
        yield layer
    for branch in (inner or [])[: None if type(layer).__name__ == "Merge" else 1]:
        for first in _first_layers(branch):
            yield first


def _readers(tensor, nodes):
    # type: (Any, List[Any]) -> Iterator[Any]
    """Yield the layers that get an input's values unchanged."""
    tensors = [tensor]
    for node in nodes:
        if any(a is b for a in listed(node.input_tensors) for b in tensors):
            layer = node.outbound_layer
            if type(layer).__name__ in ("Reshape", "Flatten", "Permute", "Lambda"):
                tensors += listed(node.output_tensors)
            # A wrapper or a nested model hands them on.
            while hasattr(layer, "layer") or (hasattr(layer, "inputs") and getattr(layer, "layers", None)):
                inner = [layer.layer] if hasattr(layer, "layer") else layer.layers
                layer = next((one for one in inner if type(one).__name__ != "InputLayer"), None)
            yield layer


def _learn_from(layer, wanted):
    # type: (Any, Input) -> None
    kinds = [kind.__name__ for kind in inspect.getmro(type(layer))]
    if "Embedding" in kinds:
        wanted.tokens = min(wanted.tokens or layer.input_dim, layer.input_dim)
        if layer.mask_zero:
            wanted.mask_value = 0
        if wanted.shape and len(wanted.shape) == 2 and layer.input_length:
            wanted.shape[1] = listed(layer.input_length)[0]
    elif "Masking" in kinds:
        wanted.mask_value = layer.mask_value
