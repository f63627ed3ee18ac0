"""Loads TensorFlow 1's checkpoints, frozen graphs and SavedModels."""

from __future__ import absolute_import

from importlib import import_module

from .. import MYPY, step
from .frozen_graph import tf
from .tensorflow_model import TensorFlowModel, tensor_named

if MYPY:
    from typing import Any, Dict, Tuple  # noqa: F401

    from .model import Model, Named  # noqa: F401

# tf.contrib registers an op only when its package is imported.
_CONTRIB = ("rnn", "seq2seq", "image", "resampler", "layers")
# Each op that takes a variable's reference, and the one that gives the same result from its value.
_BY_VALUE = {"AssignAdd": "Add", "AssignSub": "Sub", "Assign": "Identity"}
_BY_VALUE.update({"Ref" + name: name for name in ("Switch", "Identity", "Enter", "Merge", "Exit")})


def load(task):
    # type: (Dict[str, Any]) -> Model
    session, signature = _open(task["kind"])
    inputs, outputs = (
        [(name, tensor_named(session.graph, table[name].name)) for name in sorted(table)]
        for table in (signature.inputs, signature.outputs)
    )
    return TensorFlowModel(session, inputs, [] if task["outputs"] else _numeric(outputs), task)


def _open(kind, has_contrib=False):
    # type: (str, bool) -> Tuple[Any, Any]
    session = tf.Session(graph=tf.Graph(), config=tf.ConfigProto(allow_soft_placement=True))
    try:
        with session.graph.as_default():
            return session, _restore(session, kind)
    except Exception as error:  # TensorFlow and protobuf have many kinds.
        if not has_contrib and (isinstance(error, KeyError) or "not registered" in str(error)):
            for name in _CONTRIB:
                import_module("tensorflow.contrib." + name)
            return _open(kind, has_contrib=True)
        message = "TensorFlow %s cannot load the model (%s). " % (tf.__version__, step.summary(error))
        if "not registered" in str(error):
            raise step.Refusal(message + "Custom ops are not exported. For TensorFlow 2, use tf2onnx itself.")
        raise step.Refusal(message + "Check that all of its files are whole.")


def _restore(session, kind):
    # type: (Any, str) -> Any
    """Load the model into the session, and return its signature, which may be empty."""
    from tensorflow.python.framework import meta_graph

    if kind == "checkpoint":
        saved = meta_graph.read_meta_graph_file("model.meta")
        # tf.contrib.cudnn_rnn lists an object there that TensorFlow cannot import. Its ops are in the graph.
        saved.collection_def.pop("saveable_objects", None)
        tf.train.import_meta_graph(saved, clear_devices=True).restore(session, "./model")
    elif kind == "frozen":
        graph = meta_graph._read_file("model")  # It takes both the binary and the text form.
        _without_references(graph)
        for node in graph.node:
            node.device = ""
        tf.import_graph_def(graph, name="")
    else:
        from tensorflow.python.saved_model import loader_impl

        tags = [list(one.meta_info_def.tags) for one in loader_impl._parse_saved_model("saved").meta_graphs]
        chosen = ["serve"] if ["serve"] in tags else tags[0]
        signatures = tf.saved_model.loader.load(session, chosen, "saved", clear_devices=True).signature_def
        # An Estimator's default signature gives class names, and `predict` gives the numbers.
        for name in ["predict", "serving_default"] + sorted(signatures):
            if name in signatures and not name.startswith("__"):
                if len(signatures) > 1:
                    step.note("The signature %s is exported. --outputs chooses other tensors." % name)
                return signatures[name]
    return tf.MetaGraphDef().signature_def["none"]


def _without_references(graph):
    # type: (Any) -> None
    """Freezing leaves the updates of batch normalisation with constants, which they cannot take."""
    if any(node.op in ("Variable", "VariableV2") for node in graph.node):
        return
    for node in graph.node:
        if node.op in _BY_VALUE:
            if node.op == "Assign":
                del node.input[0]
            node.op = _BY_VALUE[node.op]
            for key in ("use_locking", "validate_shape"):
                node.attr.pop(key, None)


def _numeric(outputs):
    # type: (Named) -> Named
    for name, tensor in outputs:
        if tensor.dtype == tf.string:
            step.note("The output %s is text, and is left out." % name)
    return [(name, tensor) for name, tensor in outputs if tensor.dtype != tf.string]
