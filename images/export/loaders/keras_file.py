"""Loads a file of Keras 0.3 to 2. The model is built for inference, so its graph has no learning phase."""

from __future__ import absolute_import

import json
import os
import re
import sys

from .. import MYPY, step
from . import custom_objects, keras_settings, lambdas
from .keras_model import AncientModel, KerasModel, release

if MYPY:
    from typing import Any, Callable, Dict, List, Tuple  # noqa: F401

    from .model import Model  # noqa: F401

_INITIAL = re.compile(r"((inner|forget_bias|beta|gamma)_)?init$|\w+_initializer$")
_ON_THE_CPU = {"CuDNNLSTM": ("LSTM", {}), "CuDNNGRU": ("GRU", {"reset_after": True})}  # type: Dict[str, Any]


def load(task):
    # type: (Dict[str, Any]) -> Model
    keras = prepared(task["tf_keras"], task)
    with open("architecture.json") as stream:
        config = json.load(stream, object_hook=_portable)
    if release(keras) < [1]:
        config.pop("optimizer", None)  # With one, loading would compile the training functions.
    text = json.dumps(config)
    if not (task["has_project"] or task["channels"]) and re.search('"(channels_first|th)"', text):
        keras_settings.refuse_questions(keras)

    def build(objects):
        # type: (Dict[str, Any]) -> Any
        model = keras.models.model_from_json(text, custom_objects=objects)
        model.load_weights("weights.h5")
        return model

    def whole():
        # type: () -> Any
        return custom_objects.load_with(build, keras, task["has_project"], task["channels"], text)

    return wrapped(whole, keras, task)


def prepared(is_tf_keras, task):
    # type: (bool, Dict[str, Any]) -> Any
    """Return Keras, set to build for inference."""
    keras = _import_keras(is_tf_keras)
    if hasattr(keras.backend, "set_learning_phase"):
        keras.backend.set_learning_phase(0)
    else:
        keras.backend.in_train_phase = lambda training, otherwise: otherwise
    tools = getattr(sys.modules.get("keras.backend.tensorflow_backend"), "tf_utils", None)
    if tools:  # Keras 2.3's loops ask what the learning phase reaches, and fail if it is a number.
        reached = tools.get_reachable_from_inputs
        tools.get_reachable_from_inputs = lambda given, **options: reached(
            [x for x in given if not isinstance(x, int)], **options
        )
    if _stands_in(task) or task["is_backend_given"]:  # The proof, or the user, answers for the other backend.
        os.environ["DLSTRATA_ALLOW_OTHER_BACKEND"] = "1"
    return keras


def _stands_in(task):
    # type: (Dict[str, Any]) -> bool
    return task["backend"] == "cntk" and not task["run"]


def wrapped(build, keras, task):
    # type: (Callable[[], Any], Any, Dict[str, Any]) -> Model
    """`build` returns Keras's model, with its weights."""
    model = _with_states_for_outputs(build(), build, keras.backend) if _stands_in(task) else build()
    return (AncientModel if release(keras) < [1] else KerasModel)(model, keras, task)


def _import_keras(is_tf_keras):
    # type: (bool) -> Any
    if not is_tf_keras:
        import keras.models

        return keras
    import tensorflow

    tensorflow.compat.v1.disable_v2_behavior()  # This gives one graph, with the loops that are frozen here.
    return tensorflow.compat.v1.keras


def _with_states_for_outputs(model, build, backend):
    # type: (Any, Callable[[], Any], Any) -> Any
    """Build the model again if its file says that, on CNTK, some layers gave their last state as output."""
    hooks = sys.modules["dlstrata_runtime.hooks"]  # type: Any
    layers = hooks.keras_layers.inner_layers(model) if hasattr(hooks, "keras_states") else ()
    names = {one.name for one in layers if hooks.keras_states.gives_state(one)}
    if not names:
        return model
    step.note("This LSTM was trained while it gave its cell's state on CNTK, and so does the export.")
    original = backend.rnn

    def rnn(function, inputs, initial, **options):
        # type: (Any, Any, List[Any], **Any) -> Any
        if hooks.keras_layers.calling_layer().name not in names:
            return original(function, inputs, initial, **options)

        # The states are turned round, since a masked step repeats the first one.
        def turned(values, states):
            # type: (Any, List[Any]) -> Tuple[Any, List[Any]]
            own, constants = list(states[: len(initial)]), list(states[len(initial) :])
            new = function(values, own[::-1] + constants)[1][::-1]
            return new[0], new

        last, outputs, states = original(turned, inputs, initial[::-1], **options)
        return last, outputs, states[::-1]

    backend.rnn = rnn
    return build()


def _portable(table):
    # type: (Dict[str, Any]) -> Dict[str, Any]
    """Replace what this machine or this Python could not run."""
    # Keras before 2.2 cannot convert all of these weights. There the runtime computes the layer itself.
    is_early = getattr(sys.modules.get("keras"), "__version__", "").startswith(("2.0.", "2.1."))
    if str(table.get("class_name")) in _ON_THE_CPU and not is_early:
        step.note("%s needs a GPU, so Keras's plain layer takes its weights." % table["class_name"])
        table["class_name"], more = _ON_THE_CPU[table["class_name"]]
        table["config"].update(more, recurrent_activation="sigmoid")
    for key, value in table.items():
        # These serve only training, and may be functions that were not saved.
        if _INITIAL.match(key) and isinstance(value, (dict, type(key))):
            table[key] = "zero"
        elif key.endswith(("_regularizer", "_constraint")) and value:
            table[key] = None
            KerasModel.has_penalties = True
    return lambdas.translated(table)
