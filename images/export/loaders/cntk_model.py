"""CNTK's models, which CNTK itself writes as ONNX."""

from __future__ import absolute_import

import json

import cntk
import numpy as np

from .. import MYPY, step
from .model import Framework, Input, Model

if MYPY:
    from typing import Any, Callable, Dict, List, Tuple  # noqa: F401


def _load():
    # type: () -> Any
    try:
        model = cntk.Function.load("model")
    except (RuntimeError, ValueError) as error:
        message = "CNTK %s cannot load the model (%s). Check that the file is whole."
        raise step.Refusal(message % (cntk.__version__, step.summary(error)))
    # A model that was saved before it was applied to an input has placeholders in its place.
    inputs = {
        one: cntk.input_variable(one.shape, dynamic_axes=one.dynamic_axes, name=one.name)
        for one in model.placeholders
    }
    return model.clone("share", inputs) if inputs else model


def weights():
    # type: () -> List[Tuple[str, Any]]
    model = _load()
    return [
        ("%s/%s" % (one.uid, one.name or "value"), one.value) for one in model.parameters + model.constants
    ]


class KerasOnCntk(Framework):
    """It writes no graph, since CNTK cannot export what Keras builds."""

    def __init__(self, backend):
        # type: (Any) -> None
        self._backend = backend

    def function(self, inputs, outputs):
        # type: (List[Any], List[Any]) -> Callable[[List[Any]], List[Any]]
        # CNTK refuses an output that is asked for twice.
        function = self._backend.function(inputs, [cntk.alias(one) for one in outputs])
        return lambda arrays: list(function(arrays))

    def gradient(self, inputs, outputs, weights):
        # type: (List[Any], List[Any], List[Any]) -> Callable[[List[Any], List[Any]], List[Any]]
        def gradients(arrays, seeds):
            # type: (List[Any], List[Any]) -> List[Any]
            totals = {one.uid: np.zeros(one.shape, one.dtype) for one in weights}
            for output, seed in zip(map(cntk.alias, outputs), seeds):  # CNTK goes back from one at a time.
                given = {one: array for one, array in zip(inputs, arrays) if one in output.arguments}
                wanted = {one for one in output.parameters if one.uid in totals}
                state, _ = output.forward(given, output.outputs, set(output.outputs))
                for one, found in (
                    output.backward(state, {output.output: seed}, wanted).items() if wanted else ()
                ):
                    totals[one.uid] += np.reshape(
                        found.toarray() if hasattr(found, "toarray") else found, one.shape
                    )
            return [totals[one.uid] for one in weights]

        return gradients

    def value(self, weight):
        # type: (Any) -> Any
        return weight.value


class CntkModel(Model):
    def __init__(self, task):
        # type: (Dict[str, Any]) -> None
        if task["inputs"]:
            raise step.Refusal("A CNTK model knows its inputs. Leave out --inputs.")
        model = _load()
        outputs = [_named(model, name) for name in task["outputs"]] or _predictions(model)
        self._model = cntk.combine(outputs)
        if task["layers"]:
            self._model = cntk.combine(_layers(self._model, outputs))
        self.inputs = [_input(one, self._model) for one in self._model.arguments]
        self.outputs = [(one.name or one.uid, one) for one in self._model.outputs]

    def run(self, arrays):
        # type: (List[Any]) -> List[Any]
        values = self._model.forward(dict(zip(self._model.arguments, arrays)), self._model.outputs)[1]
        return [np.asarray(values[one]) for one in self._model.outputs]

    def write(self, stem):
        # type: (str) -> str
        arguments = self._model.arguments
        dense = [
            cntk.input_variable(
                one.shape, one.dtype, dynamic_axes=one.dynamic_axes, name="dlstrata_input_%d" % n
            )
            for n, one in enumerate(arguments)
        ]
        model = self._model.clone("share", dict(zip(arguments, dense)))
        model = cntk.combine(
            [cntk.alias(one, "dlstrata_output_%d" % n) for n, one in enumerate(model.outputs)]
        )
        try:
            model.save(stem + ".onnx", format=cntk.ModelFormat.ONNX)
        except (RuntimeError, ValueError) as error:
            message = "CNTK cannot write this model as ONNX (%s). Name an earlier layer with --outputs."
            raise step.Refusal(message % step.summary(error), step.FAILED)
        with open(stem + ".json", "w") as stream:
            ends = dense + list(model.outputs)
            json.dump([[one.name, one.uid, len(one.dynamic_axes)] for one in ends], stream)
        return "cntk"


def _input(variable, model):
    # type: (Any, Any) -> Input
    shape = [None] * len(variable.dynamic_axes) + [size if size > 0 else None for size in variable.shape]
    found = Input(variable.name or variable.uid, np.dtype(variable.dtype).name, shape)
    found.one_hot = variable.is_sparse
    for function in _functions(model):
        if function.op_name == "OneHotOp" and function.inputs[0] == variable:
            found.tokens = function.attributes["numClass"]
    return found


def _needs(variable):
    # type: (Any) -> int
    return len(cntk.as_composite(variable.owner).arguments)


def _predictions(model):
    # type: (Any) -> List[Any]
    """Return the outputs that need no labels. A model that was saved in training also has its loss."""
    fewest = min(map(_needs, model.outputs))
    for one in model.outputs:
        if _needs(one) > fewest:
            step.note(
                "The output %s needs further inputs, such as labels, and is left out." % (one.name or one.uid)
            )
    return [one for one in model.outputs if _needs(one) == fewest]


def _functions(model):
    # type: (Any) -> List[Any]
    found = cntk.logging.graph.depth_first_search(model, lambda node: isinstance(node, cntk.Function))
    return [one for one in found if one.is_primitive and one.op_name != "Combine"]


def _named(model, name):
    # type: (Any, str) -> Any
    functions = _functions(model)
    for function in functions:
        if name in (function.name, function.uid):
            return function.outputs[0]
    names = ", ".join(sorted({function.name for function in functions if function.name}))
    raise step.Refusal("The model has no node %s. For --outputs, choose from: %s." % (name, names))


def _layers(model, outputs):
    # type: (Any, List[Any]) -> List[Any]
    """Return the layers in the order of their depth, and then the outputs. Those in a recurrence are not."""
    found = []
    for function in _functions(model):
        below = _functions(cntk.as_composite(function))
        is_in_a_loop = any(one.owner.uid == function.uid for f in below for one in f.inputs if one.is_output)
        value = function.outputs[0]
        # CNTK cannot write these as outputs.
        is_odd = value.is_sparse or function.op_name.startswith(("OneHotOp", "Sequence::"))
        if value.dynamic_axes and not (is_in_a_loop or is_odd or value in outputs):
            found.append((len(below), function.uid, value))
    return [variable for _, _, variable in sorted(found)] + outputs
