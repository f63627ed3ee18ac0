"""A graph that a project's code builds with Theano itself."""

from __future__ import absolute_import

import numpy as np
import theano
from theano.gof import graph

from .. import MYPY, step
from . import theano_inputs
from .code import arrays, results
from .model import Model, chosen
from .theano_framework import Theano

if MYPY:
    from typing import Any, Dict, List, Optional, Set  # noqa: F401

    from .model import Named  # noqa: F401


def is_shared(value):
    # type: (Any) -> bool
    return isinstance(value, theano.compile.SharedVariable) and isinstance(
        value.type, theano.tensor.TensorType
    )


def free_variables(outputs):
    # type: (List[Any]) -> List[Any]
    """Return the variables that the outputs depend on, and that have no value."""
    leaves = graph.inputs(outputs)
    return [one for one in leaves if not isinstance(one, (graph.Constant, theano.compile.SharedVariable))]


def saved(weights, names, is_ordered):
    # type: (List[Any], List[Set[str]], bool) -> List[Any]
    """Return the user's array for each shared variable. `names` are those that each may be saved under."""
    if not weights:
        raise step.Refusal("The code builds no variables for the weights. Name the code of the model.")
    wanted = [(own | {one.name or "\0"}, np.shape(one.get_value())) for one, own in zip(weights, names)]
    return [np.asarray(array, one.dtype) for one, array in zip(weights, arrays.match(wanted, is_ordered))]


class TheanoModel(Model):
    framework = Theano()

    def __init__(self, parts, task):
        # type: (Named, Dict[str, Any]) -> None
        if task["inputs"]:
            raise step.Refusal("A Theano graph knows its inputs. Leave out --inputs.")
        variables = _variables(parts)
        computed = [(name, one) for name, one in variables if one.owner and free_variables([one])]
        if not computed:
            raise step.Refusal(
                "The code gives no model. Name a function that returns its inputs and outputs."
            )
        self.outputs = _outputs(computed, task["outputs"])
        free, returned = free_variables(self.tensors()), [one for _, one in variables]
        self.input_tensors = sorted(free, key=lambda one: (returned + free).index(one))
        self._weights = [
            one for one in graph.inputs(self.tensors()) if is_shared(one) and "float" in one.dtype
        ]
        if not task["loads_itself"]:
            self._load(parts)
        self.inputs = [
            theano_inputs.described(one.name or "input_%d" % (n + 1), one, self.tensors())
            for n, one in enumerate(self.input_tensors)
        ]
        if task["layers"]:
            nodes = graph.io_toposort(self.input_tensors, self.tensors())
            nodes = [
                one for one in nodes if type(one.op).__name__ in ("Dot", "AbstractConv2d", "ConvOp", "Pool")
            ]
            inner = [
                ("%s_%d" % (type(one.op).__name__, n + 1), one.outputs[0]) for n, one in enumerate(nodes)
            ]
            self.outputs = inner + self.outputs

    def _load(self, parts):
        # type: (Named) -> None
        lists = [list(one) for _, one in parts if isinstance(one, (list, tuple))]
        lists += [list(one.values()) for _, one in parts if type(one).__name__ == "OrderedDict"]
        lists = [one for one in lists if all(map(is_shared, one)) and set(one) >= set(self._unknown())]
        weights = min(lists, key=len) if lists else [one for one in self._weights if one.ndim]
        names = [{name for name, other in parts if other is one} for one in weights]
        for weight, value in zip(weights, saved(weights, names, bool(lists))):
            weight.set_value(value)
        for one in self._weights:
            if one not in weights:
                step.note(
                    "%s is not among the saved weights, and keeps the value that the code gives it." % one
                )

    def _unknown(self):
        # type: () -> List[Any]
        """Return the weights that the code draws at random, and that must come from the file."""
        return [one for one in self._weights if np.ptp(one.get_value())] or self._weights[:1]

    def weights(self):
        # type: () -> List[Any]
        return [one for one in self._weights if one.ndim]


def _variables(parts):
    # type: (Named) -> Named
    found = []
    for name, value in parts:
        if isinstance(value, theano.compile.function_module.Function):
            found += [("", one.variable) for one in value.maker.inputs if not one.implicit]
            found += [(name, one.variable) for one in value.maker.outputs]
        elif isinstance(value, theano.tensor.TensorVariable):
            found.append((name, value))
    return results.distinct(found)


def _outputs(computed, asked):
    # type: (Named, List[str]) -> Named
    named = [(name or one.name or "output_%d" % (n + 1), one) for n, (name, one) in enumerate(computed)]
    if asked:
        return chosen(asked, named)
    if len(named) > 1 and any(name for name, _ in computed):
        # A loss and a gradient need labels too, and a class's number says less than its probability.
        fewest = min(len(free_variables([one])) for _, one in named)
        plain = [
            pair for pair in named if len(free_variables([pair[1]])) == fewest and "float" in pair[1].dtype
        ]
        inner = set(graph.ancestors([x for _, one in plain for x in one.owner.inputs]))
        last = [pair for pair in plain if pair[1] not in inner]
        if len(last) == 1:
            step.note("The output is taken to be %s. --outputs chooses others." % last[0][0])
            return last
        names = ", ".join(sorted({name for name, _ in named}))
        raise step.Refusal(
            "The code does not say which are its outputs. Choose with --outputs from: %s." % names
        )
    return named
