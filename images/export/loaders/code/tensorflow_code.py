"""Gives the user's weights to a TensorFlow graph that a project's code has built."""

from __future__ import absolute_import

from ... import MYPY, step
from .. import tensorflow_ends
from ..frozen_graph import tf
from ..tensorflow_model import TensorFlowModel
from . import arrays, results

if MYPY:
    from typing import Any, Dict, List  # noqa: F401

    from ..model import Model, Named  # noqa: F401


def load(parts, task):
    # type: (Named, Dict[str, Any]) -> Model
    tensors = results.distinct([pair for pair in parts if isinstance(pair[1], tf.Tensor)])
    graphs = [one if isinstance(one, tf.Graph) else one.graph for _, one in parts if _has_graph(one)]
    graph = graphs[0] if graphs else tf.get_default_graph()
    sessions = [one for _, one in parts if isinstance(one, (tf.Session, tf.InteractiveSession))]
    session = sessions[0] if task["loads_itself"] and sessions else None
    session = session or tf.Session(graph=graph, config=tf.ConfigProto(allow_soft_placement=True))

    inputs = [(one.op.name, one) for name, one in tensors if one.op.type == "Placeholder" and not name]
    # An object's attributes also have its loss and its optimiser, so only the graph can tell its outputs.
    outputs = [(one.op.name, one) for name, one in tensors if one.op.type != "Placeholder" and not name]
    named = {name: one.name for name, one in tensors}
    task = dict(task, kind="checkpoint", outputs=[named.get(name, name) for name in task["outputs"]])
    model = TensorFlowModel(session, inputs, outputs, task)

    model.has_averages = any("moving_mean" in one.name for one in graph.get_collection("variables"))
    ops = tensorflow_ends.before(model.tensors(), model.input_tensors)
    variables = [one for one in graph.get_collection("variables") if one.op in ops]
    with graph.as_default():
        if not task["loads_itself"]:
            for variable, value in zip(variables, _values(variables, task)):
                variable.load(value, session)
        elif variables and not sessions:
            _initialise(variables, session)
    return model


def _initialise(variables, session):
    # type: (List[Any], Any) -> None
    """Code that reads the weights itself may give them to its variables as their initial values."""
    if any(
        "Random" in op.type or "Normal" in op.type
        for op in tensorflow_ends.before(v.initial_value for v in variables)
    ):
        raise step.Refusal("The weights are in a session of the code's own. Have it return that session too.")
    session.run([one.initializer for one in variables])


def _has_graph(value):
    # type: (Any) -> bool
    return isinstance(value, (tf.Graph, tf.Tensor, tf.Operation, tf.Session))


def _values(variables, task):
    # type: (List[Any], Dict[str, Any]) -> List[Any]
    if not variables:
        raise step.Refusal("The code builds no variables for the weights. Name the code of the model.")
    wanted = [({one.op.name, one.name}, tuple(one.shape.as_list())) for one in variables]
    if task["weights_file"] != "model":
        return arrays.match(wanted, is_ordered=True)
    try:
        reader = tf.train.NewCheckpointReader("./model")
        shapes = reader.get_variable_to_shape_map()
        for one, (_, shape) in zip(variables, wanted):
            if shapes.get(one.op.name) != list(shape):
                message = "The checkpoint has no %s of shape %s. Check the function and its arguments."
                raise step.Refusal(message % (one.op.name, list(shape)))
        return [reader.get_tensor(one.op.name) for one in variables]
    except tf.errors.OpError as error:
        message = "TensorFlow cannot read the checkpoint (%s). Check that its files are whole."
        raise step.Refusal(message % step.summary(error))
