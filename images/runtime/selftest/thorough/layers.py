"""Each Keras layer's outputs and gradients on the GPU, against those of the CPU."""

from __future__ import absolute_import

import functools
from importlib import import_module

import numpy as np

from ... import MYPY, versions
from .. import reference
from ..backend import Skip, describe
from ..reference import Wrong
from . import answers
from .layer_cases import CASES

if MYPY:
    from typing import Any, Dict, List, Tuple  # noqa: F401

    from ..backend import (
        Array,  # noqa: F401
        Backend,  # noqa: F401
        Placement,  # noqa: F401
    )
    from .layer_cases import Case  # noqa: F401

# Two draws of a noisy layer differ in their moments by about 1%. A wrong rate or mask makes that 20% or more.
_NOISE_TOLERANCE = 0.08


def layer(backend, name):
    # type: (Backend, str) -> Dict[str, Any]
    import_module("keras")
    if not (2, 2) <= versions.series("keras") < (2, 4):
        raise Skip("the cases are written for Keras 2.2 and 2.3")
    # Theano compiles for seconds for each case.
    cases = [case for case in CASES[name] if case.main or backend.name != "theano"]
    if backend.mode.device == "cpu":
        for case in cases:
            answers.record(backend, case.label, lambda: _passes(backend, case)[0])  # noqa: B023
        return {}

    errors, shown, left_out = [], set(), []
    for case in cases:
        try:
            error, placement = _compare(backend, case)
            shown.update(_on_the_gpu(placement))
            errors.append(error)
        except Skip as reason:
            left_out.append("%s: %s" % (case.label, reason))
        except Exception as failure:
            raise Wrong("%s: %s" % (case.label, describe(failure)))
    if not shown:
        raise Skip(left_out[0] if left_out else "it computes nothing")
    count = "%d of %d cases" % (len(errors), len(cases)) if len(cases) > 1 else cases[0].label
    evidence = "%s; %s; error %.0e" % (count, ", ".join(sorted(shown, key=_rank)[:3]), max(errors))
    return dict({"left_out": left_out} if left_out else {}, error=max(errors), evidence=evidence)


def _compare(backend, case):
    # type: (Backend, Case) -> Tuple[float, Placement]
    expected = answers.expected(backend, case.label)
    got, placement = _passes(backend, case)
    tolerance = _NOISE_TOLERANCE if case.noisy else backend.tolerance
    return reference.compare(got, expected, tolerance, "the CPU"), placement


def _on_the_gpu(placement):
    # type: (Placement) -> List[str]
    """Return the ops, if all of them ran on the GPU."""
    strays = ", ".join(sorted({name for name, on_gpu in placement if not on_gpu}))
    if strays and not any(on_gpu for _, on_gpu in placement):
        raise Wrong("nothing ran on the GPU; the CPU ran %s" % strays)
    if strays:
        raise Skip("the numbers are right, but the CPU ran %s" % strays)
    return [name for name, _ in placement]


def _rank(op):
    # type: (str) -> Tuple[List[bool], str]
    """Put the ops that do a layer's main work first."""
    telling = ("RNN", "Conv", "Corr", "Pool", "Norm", "Softmax", "MatMul", "Gemm", "Dot", "Times", "Grad")
    return [word not in op for word in telling], op


def _passes(backend, case):
    # type: (Backend, Case) -> Tuple[List[Array], Placement]
    """Return the outputs, and then the gradients for the inputs and the weights."""
    import keras

    from . import layer_models

    passes = import_module(".passes_" + backend.name, __name__.rpartition(".")[0])  # type: Any
    passes.reset()
    np.random.seed(1)  # Keras draws its layers' seeds from NumPy.
    keras.backend.set_learning_phase(int(case.training))
    arrays = layer_models.inputs(case)
    tensors = [passes.keras_input(shape) for shape in case.shapes]
    model = keras.Model(tensors, layer_models.applied(case, layer_models.made(case.layer), tensors))
    for one in model.layers:
        one.set_weights(layer_models.weights_for(one))
    shapes = model.output_shape if isinstance(model.output_shape, list) else [model.output_shape]
    slopes = [layer_models.uniform(arrays[0].shape[:1] + s[1:], 9 + n) for n, s in enumerate(shapes)]
    wanted = ([] if case.layer.name == "Embedding" else tensors) + model.trainable_weights
    run = functools.partial(passes.of_model, model, wanted)
    if not case.noisy:
        return run(arrays, slopes)  # type: ignore[no-any-return]
    # The devices draw other numbers, so the moments are compared. The last ties the two passes' masks.
    x, slope = np.sign(arrays[0]), np.sign(slopes[0])
    (y, gradient), placement = run([x], [slope])
    if np.array_equal(x, y):
        raise Wrong("it made no noise in training")
    forward, backward = y * x, gradient * slope
    moments = (forward, forward**2, (y - x) ** 2, backward, backward**2, forward * backward)
    return [np.mean(values) for values in moments], placement
