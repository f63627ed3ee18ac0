"""Goes through a Keras model's layers, and through those of the models inside it."""

from __future__ import absolute_import

from ... import MYPY
from ..keras_model import nodes_of
from ..model import listed
from ..network import Value, require
from . import keras_layers, keras_recurrent, keras_windows

if MYPY:
    from typing import Any, Dict, List, Optional, Tuple  # noqa: F401

    from ..network import Network  # noqa: F401

    Given = Tuple[Any, Value]  # A tensor of the original, and its counterpart.

_LAYERS = dict(keras_layers.LAYERS, **keras_windows.LAYERS)
_LAYERS.update(keras_recurrent.LAYERS)


class Walk(object):
    def __init__(self, net, keras, origin):
        # type: (Network, Any, str) -> None
        """`origin` is the backend whose numbers are wanted."""
        self.net, self.keras, self.origin = net, keras, origin

    def outputs(self, model, inputs, tensors, is_nested=False):
        # type: (Any, List[Given], List[Any], bool) -> List[Value]
        """Return the values of some of a model's tensors.

        Keras keeps no tensors of a nested model's use. So its layers are applied again.
        """
        known = {id(own): given for own, given in zip(model.inputs, inputs)}
        for node in _needed(model, tensors):
            layer, own = node.outbound_layer, listed(node.output_tensors)
            given = [known[id(one)] for one in listed(node.input_tensors)]
            made = own  # type: List[Any]
            if any(tensor is None for tensor, _ in given):
                made = [None] * len(own)
            elif is_nested:
                fed, options = [tensor for tensor, _ in given], _options(node)
                options.pop("initial_state", None)  # It is among the inputs.
                made = listed(layer(fed if len(fed) > 1 else fed[0], **options))
            values = self._layer(layer, given, made, _options(node))
            for theirs, tensor, value in zip(own, made, values):
                # A nested model's own tensors are those of the sizes that it was defined with.
                watched = self.net.watch(
                    layer.name, value, tensor, self._shape(theirs if tensor is None else tensor)
                )
                watched.mask = value.mask
                known[id(theirs)] = (tensor, watched)
        return [known[id(one)][1] for one in tensors]

    def _shape(self, tensor):
        # type: (Any) -> Any
        return getattr(tensor, "_keras_shape", None) or self.keras.backend.int_shape(tensor)

    def translated(self, layer, values):
        # type: (Any, List[Value]) -> List[Value]
        """Return the outputs of a layer that has no tensors of its own. Raises Unsupported."""
        return self._layer(layer, [(None, one) for one in values], [None], {})

    def _layer(self, layer, given, made, options):
        # type: (Any, List[Given], List[Any], Dict[str, Any]) -> List[Value]
        net, values = self.net, [value for _, value in given]
        with net.layer(layer, layer.name) as attempt:
            require(not options.get("training") and not options.get("constants"))
            if getattr(layer, "inputs", None) and getattr(layer, "layers", None):
                require(_is_keras_own(type(layer)))
                return self.outputs(layer, given, layer.outputs, is_nested=True)
            kind = type(layer).__name__
            require(kind in _LAYERS and _is_keras_own(type(layer)))
            results = [_copy(one) for one in listed(_LAYERS[kind](self, layer, *values))]
            require(len(results) == len(made) or made[0] is None)
            for result, tensor in zip(results, made):
                if tensor is not None and _mask(tensor) is None:
                    result.mask = None
                elif result.mask is None:
                    require(
                        len(values) == 1 or kind in keras_recurrent.LAYERS or not any(v.mask for v in values)
                    )
                    result.mask = values[0].mask
        if not attempt.failed:
            return results
        require(made[0] is not None)  # The wrapper around it is then traced.
        return self._traced(layer, given, made)

    def _traced(self, layer, given, made):
        # type: (Any, List[Given], List[Any]) -> List[Value]
        masks = [(_mask(tensor), value.mask) for tensor, value in given if value.mask]
        known = {id(tensor): value for tensor, value in given + masks}
        wanted = [
            one for one in made + [_mask(one) for one in made] if one is not None and id(one) not in known
        ]
        if wanted:
            weights, kind = list(layer.trainable_weights), type(layer).__name__
            known.update(
                zip(map(id, wanted), self.net.traced(layer, layer.name, kind, given + masks, wanted, weights))
            )
        results = [_copy(known[id(one)]) for one in made]
        for result, tensor in zip(results, made):
            result.mask = known.get(id(_mask(tensor)))
        return results


def _copy(value):
    # type: (Value) -> Value
    made = Value(value.number, value.shape, value.is_moved)
    made.mask = value.mask
    return made


def _is_keras_own(kind):
    # type: (type) -> bool
    return kind.__module__.startswith(("keras.", "tensorflow.", "tensorflow_core.", "tf_keras."))


def _options(node):
    # type: (Any) -> Dict[str, Any]
    options = getattr(node, "call_kwargs", None) or getattr(node, "arguments", None) or {}
    return {name: value for name, value in options.items() if name != "mask"}


def _mask(tensor):
    # type: (Any) -> Any
    if hasattr(tensor, "_keras_mask") or not hasattr(tensor, "_keras_history"):
        return getattr(tensor, "_keras_mask", None)
    layer, use, place = tensor._keras_history
    masks = getattr(
        (getattr(layer, "_inbound_nodes", None) or layer.inbound_nodes)[use], "output_masks", None
    )
    return (listed(masks) + [None] * (place + 1))[place]


def _needed(model, tensors):
    # type: (Any, List[Any]) -> List[Any]
    """Return the uses of layers on which the tensors depend, in order."""
    wanted, nodes = set(map(id, tensors)), []
    for node in reversed(nodes_of(model)):
        if type(node.outbound_layer).__name__ != "InputLayer" and wanted.intersection(
            map(id, listed(node.output_tensors))
        ):
            nodes.append(node)
            wanted.update(map(id, listed(node.input_tensors)))
    return nodes[::-1]
