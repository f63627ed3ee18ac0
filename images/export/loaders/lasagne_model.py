"""A network of Lasagne's layers, which a project's code has built."""

from __future__ import absolute_import

import itertools

import lasagne.layers
import numpy as np

from .. import MYPY, step
from . import theano_inputs, theano_model
from .code import results
from .model import Model, chosen
from .theano_framework import Theano

if MYPY:
    from typing import Any, Dict, List  # noqa: F401

    from .model import Input, Named  # noqa: F401
    from .network import Network, Value  # noqa: F401

_MOST_ENDS = 5  # Every order of this many is tried.


def incoming(layer):
    # type: (Any) -> List[Any]
    return list(getattr(layer, "input_layers", None) or filter(None, [getattr(layer, "input_layer", None)]))


class LasagneModel(Model):
    framework = Theano()

    def __init__(self, parts, task):
        # type: (Named, Dict[str, Any]) -> None
        if task["inputs"]:
            raise step.Refusal("A Lasagne network knows its inputs. Leave out --inputs.")
        given = [(key, one) for key, one in parts if isinstance(one, lasagne.layers.Layer)]
        every = lasagne.layers.get_all_layers([one for _, one in given])
        self._names = _names(every, given)
        ends = [one for _, one in results.distinct(given) if not any(one in incoming(x) for x in every)]
        asked = [one for _, one in chosen(task["outputs"], [(self._names[one], one) for one in every])]
        # A table's order is not that of the saved list.
        is_ordered = len(ends) == 1 or not any(key for key, _ in given)
        if not task["loads_itself"]:
            if not is_ordered and len(ends) > _MOST_ENDS and not asked:
                raise step.Refusal("The network has many ends. Give --outputs, in the saved order.")
            others = [] if len(ends) > _MOST_ENDS else list(map(list, itertools.permutations(ends)))
            ends = self._load([ends] if is_ordered else others + [asked] * bool(asked), asked)

        self._ends = asked or ends
        self._layers = lasagne.layers.get_all_layers(self._ends)
        firsts = [one for one in self._layers if isinstance(one, lasagne.layers.InputLayer)]
        # The code may have given an input layer an expression, or the same variable as another one.
        self.input_tensors = [one.input_var.type(self._names[one]) for one in firsts]
        tensors = lasagne.layers.get_output(
            self._layers, dict(zip(firsts, self.input_tensors)), deterministic=True
        )
        self._tensors = dict(zip(self._layers, tensors))
        ends = [one for one in self._layers if one not in firsts] if task["layers"] else self._ends
        self.outputs = [(self._names[one], self._tensors[one]) for one in ends]
        self.inputs = [self._input(one) for one in firsts]

    def _load(self, orders, asked):
        # type: (List[List[Any]], List[Any]) -> List[Any]
        """Give the weights to the ends in the one order that fits, and return that."""
        fitting, problem = [], None  # type: List[Any], Any
        for ends in orders:
            weights = lasagne.layers.get_all_params(ends)
            names = {one: set() for one in weights}  # type: Dict[Any, Any]
            for layer in lasagne.layers.get_all_layers(ends):
                for n, one in enumerate(layer.get_params()):  # nolearn saves a list for each layer.
                    names[one].add("%s/%d" % (self._names[layer], n))
            try:
                fitting.append(
                    (ends, dict(zip(weights, theano_model.saved(weights, [names[w] for w in weights], True))))
                )
            except step.Refusal as refusal:
                problem = problem or refusal
        if not fitting:
            raise problem
        ends, values = fitting[-1]
        if ends != asked and any(
            not np.array_equal(other[w], values[w]) for _, other in fitting for w in values
        ):
            listed = ", ".join(self._names[one] for one in ends)
            raise step.Refusal(
                "The network has ends that are alike. Give --outputs in the saved order: %s." % listed
            )
        for weight, value in values.items():
            weight.set_value(value)
        return list(ends)

    def _input(self, layer):
        # type: (Any) -> Input
        found = theano_inputs.described(self._names[layer], self._tensors[layer], self.tensors())
        found.shape = [None if size is None else int(size) for size in layer.shape]
        for other in self._layers:
            place = getattr(other, "mask_incoming_index", 1 if hasattr(other, "backwards") else -1)
            if place > 0 and layer in incoming(other)[place : place + 1]:
                found.is_mask, found.mask_value = True, 0
        return found

    def weights(self):
        # type: () -> List[Any]
        return list(lasagne.layers.get_all_params(self._ends, trainable=True))

    def describe(self, network, inputs):
        # type: (Network, List[Value]) -> List[Value]
        from .torch_layers import lasagne_layers

        values = {}  # type: Dict[Any, Value]
        for layer in self._layers:
            name, tensor = self._names[layer], self._tensors[layer]
            if isinstance(layer, lasagne.layers.InputLayer):
                values[layer] = inputs[self.input_tensors.index(tensor)]
                continue
            given = [(self._tensors[one], values[one]) for one in incoming(layer) if one is not None]
            with network.layer(layer, name) as attempt:
                value = lasagne_layers.translate(network, layer, [network.plain(one) for _, one in given])
            if attempt.failed:
                weights = layer.get_params(trainable=True)
                (value,) = network.traced(layer, name, type(layer).__name__, given, [tensor], weights)
            values[layer] = network.watch(name, value, tensor, layer.output_shape)
        return [values[one] for one in self._ends]


def _names(layers, given):
    # type: (List[Any], Named) -> Dict[Any, str]
    """A layer's name is its own, or its key in the code's table, or its kind with a number."""
    keys = {layer: key for key, layer in reversed(given) if sum(key == other for other, _ in given) == 1}
    names, counts = {}, {}  # type: Dict[Any, str], Dict[str, int]
    for layer in layers:
        kind = type(layer).__name__.replace("Layer", "").lower() or "layer"
        counts[kind] = counts.get(kind, 0) + 1
        names[layer] = layer.name or keys.get(layer) or "%s_%d" % (kind, counts[kind])
    return names
