"""Builds a model with a project's code, and gives it the user's weights."""

from __future__ import absolute_import

import os
import re
from importlib import import_module

import numpy as np

from ... import MYPY, step
from .. import keras_file
from . import arrays, forks, results, script, whole_pickles, without_training

if MYPY:
    from typing import Any, Callable, Dict, List  # noqa: F401

    from ..model import Model, Named  # noqa: F401


def prepare(task):
    # type: (Dict[str, Any]) -> List[Any]
    """Import the backend, and return each Keras that the code may use."""
    import_module(task["backend"])
    text = "\n".join(script.sources().values())
    has_tf_keras = re.search(r"\b(tf|tensorflow)(\.python)?(\.| +import +)keras", text)
    kinds = [True] if task["backend"] == "tensorflow" and (has_tf_keras or task["tf_keras"]) else []
    kinds += [False] if re.search(r"(from|import) +keras", text) else []
    return [] if task["kind"] == "checkpoint" else [keras_file.prepared(one, task) for one in kinds]


def load(task):
    # type: (Dict[str, Any]) -> Model
    return built(task, prepare(task))


def built(task, kerases):
    # type: (Dict[str, Any], List[Any]) -> Model
    file, expression = task["code"]
    for keras in kerases:
        script.apply_settings(keras.backend, file, task["channels"])

    def evaluate(weights=task["weights_file"]):
        # type: (str) -> Any
        given = (
            {"weights": os.path.abspath(weights), "unpickle": whole_pickles.load}
            if task["loads_itself"]
            else {}
        )
        with without_training.patched(kerases, task["backend"], task["loads_itself"]):
            return script.evaluate(file, expression, given)

    if task["loads_itself"] and forks.problem(lambda: evaluate("absent")) is None:
        raise step.Refusal(
            "The code also builds a model where `weights` is no file, so it may not load them. "
            "Leave `weights` out of the call, and they are loaded afterwards."
        )
    value = evaluate()
    if results.is_a(value, "nolearn", "NeuralNet") and not hasattr(value, "layers_"):
        value.initialize_layers()
    parts = results.parts(getattr(value, "layers_", value))
    if _keras_models(parts):
        return _of_keras(parts, evaluate, kerases, task)
    if task["kind"] == "keras" and not task["loads_itself"]:
        raise step.Refusal("The weights are Keras's, and the code gives no Keras model. Name code that does.")
    if any(results.is_a(one, "lasagne", "Layer") for _, one in parts):
        from ..lasagne_model import LasagneModel

        return LasagneModel(parts, task)
    if task["backend"] == "theano":
        from ..theano_model import TheanoModel

        return TheanoModel(parts, task)
    if task["backend"] == "tensorflow":
        from . import tensorflow_code

        return tensorflow_code.load(parts, task)
    raise step.Refusal("The code gives no Keras model. Name a function that returns one.")


def _keras_models(parts):
    # type: (Named) -> Named
    kinds = ("Model", "Sequential", "Graph")
    return results.distinct([pair for pair in parts if results.is_a(pair[1], "keras", *kinds)])


def _of_keras(parts, evaluate, kerases, task):
    # type: (Named, Callable[[], Any], List[Any], Dict[str, Any]) -> Model
    """Of several models, such as an autoencoder and its halves, the one that the weights fit is taken."""
    models = _keras_models(parts)
    is_tf_keras = any(kind.__module__.startswith("tensorflow") for kind in type(models[0][1]).__mro__)
    keras = kerases[0 if is_tf_keras or task["tf_keras"] else -1]
    fitting, problem = [], None
    for n, (_, model) in enumerate(models):
        try:
            _load_into(model, task)
            fitting.append(n)
        except step.Refusal as refusal:
            problem = problem or refusal
    if problem and not fitting:
        raise problem
    # An agent's two networks are alike.
    if len(fitting) > 1 and len({_layers(models[n][1]) for n in fitting}) > 1:
        ends = " ".join(models[n][0] or "[%d]" % n for n in fitting)
        raise step.Refusal(
            "The weights fit several models of that code. End --model in one of these: %s" % ends
        )
    # The other models may share its layers, and have got the wrong weights.
    pending = [models] if len(models) == 1 else []

    def build():
        # type: () -> Any
        if pending:
            return pending.pop()[0][1]
        getattr(keras.backend, "reset_uids", dict)()  # Keras numbers its layers' names.
        model = _keras_models(results.parts(evaluate()))[fitting[0]][1]
        _load_into(model, task)
        return model

    model = keras_file.wrapped(build, keras, task)
    if task["run"]:
        model.check = lambda batch: _check_others(model, keras.backend, batch)
    return model


def _check_others(model, backend, batch):
    # type: (Any, Any, List[Any]) -> None
    """A Lambda may call another model, whose weights are not in the user's file and so are still random."""
    own = {id(one) for one in getattr(model.original, "weights", ())}
    others = [w for one in without_training.unloaded for w in getattr(one, "weights", ()) if id(w) not in own]
    before = model.run(batch) if others else []
    for weight in others:
        backend.set_value(weight, backend.get_value(weight) + 1)
    if others and not all(np.allclose(a, b, 1e-3, equal_nan=True) for a, b in zip(before, model.run(batch))):
        raise step.Refusal(
            "The model uses another, whose weights are not in that file. Have the code load both, "
            "as in 'FILE.py:FUNCTION(weights)'."
        )


def _layers(model):
    # type: (Any) -> str
    """Describe a model's layers without their names."""
    settings = [(type(one).__name__, sorted(one.get_config().items())) for one in model.layers]
    return str([(kind, [pair for pair in own if pair[0] != "name"]) for kind, own in settings])


def _load_into(model, task):
    # type: (Any, Dict[str, Any]) -> None
    if task["loads_itself"]:
        return
    if not getattr(model, "_is_graph_network", True) and not getattr(model, "inputs", None):
        raise step.Refusal(
            "The model does not know its inputs. Write a function that applies it to an Input, loads "
            "`weights` into it and returns Model(input, output). Name that as 'FILE.py:FUNCTION(weights)'."
        )
    try:
        shapes = [np.shape(one) for one in model.get_weights()]
        if task["kind"] == "keras":
            model.load_weights("weights.h5", **({"by_name": True} if _is_reordered(model) else {}))
        else:
            model.set_weights(arrays.match([(set(), shape) for shape in shapes], is_ordered=True))
        for shape, array in zip(shapes, model.get_weights()):
            if np.shape(array) != shape:  # Theano's variables take any shape.
                raise ValueError("it needs %s, and the file has %s" % (shape, np.shape(array)))
    except step.Refusal:
        raise
    except Exception as error:  # Keras 1 raises the base class.
        message = "The weights do not fit the model (%s). Check the function and its arguments."
        raise step.Refusal(message % step.summary(error))


def _is_reordered(model):
    # type: (Any) -> bool
    """Tell whether the file has the model's layers in another order. Keras goes by their places."""
    import h5py

    with h5py.File("weights.h5", "r") as file:
        group = file.get("model_weights", file)
        names = [np.asarray(name).astype(str).item() for name in group.attrs.get("layer_names", ())]
        saved = [name for name in names if len(group[name].attrs["weight_names"])]
    own = [layer.name for layer in model.layers if layer.get_weights()] if saved else []
    return saved != own and sorted(saved) == sorted(own)
