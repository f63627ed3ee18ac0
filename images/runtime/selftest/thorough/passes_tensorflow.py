"""Forward and backward passes in TensorFlow 1. A run gives both the numbers and its ops' devices."""

from __future__ import absolute_import

import os
import re

import numpy as np

from ... import MYPY
from ..ops_tensorflow import tf
from .rnn_reference import FEATURES, UNITS, packed

if MYPY:
    from typing import Any, Dict, List, Optional, Tuple  # noqa: F401

    from ..backend import (
        Array,  # noqa: F401
        Placement,  # noqa: F401
    )
    from .cudnn_rnns import Outcome  # noqa: F401
    from .rnn_reference import Network  # noqa: F401

# These only hand values on.
_PLUMBING = re.compile(
    "_(Host)?(Arg|Retval|Send|Recv)|Shape|(Identity|Size|Rank|Enter|Exit|Merge|Switch|NextIteration)$"
)
_FLOATS = {tf.float32.as_datatype_enum: "", tf.float16.as_datatype_enum: " in float16"}


def _type(node):
    # type: (Any) -> Any
    if re.search("Xla|PyFunc", node.op):
        return tf.float32.as_datatype_enum
    name = "dtype" if node.op.startswith("Random") else "Tparams" if "Tparams" in node.attr else "T"
    return node.attr[name].type


def placement(metadata):
    # type: (Any) -> Placement
    """Return the ops that computed on floats. Shapes are worked out on the host in any mode."""
    return [
        (node.op + _FLOATS[_type(node)], "gpu:" in node.device.lower())
        for graph in metadata.partition_graphs
        for node in graph.node
        if _type(node) in _FLOATS and not _PLUMBING.match(node.op)
    ]


def run(session, fetches, feed=None):
    # type: (Any, List[Any], Optional[Dict[Any, Array]]) -> Tuple[List[Array], Placement]
    metadata = tf.RunMetadata()
    results = session.run(fetches, feed, tf.RunOptions(output_partition_graphs=True), metadata)
    return results, placement(metadata)


def fed(array, feed):
    # type: (Array, Dict[Any, Array]) -> Any
    """Return a placeholder for an array, since what follows from a constant would be folded on the CPU."""
    tensor = tf.placeholder(array.dtype, array.shape)
    feed[tensor] = array
    return tensor


def gradients(outputs, wanted, slopes):
    # type: (List[Any], List[Any], List[Any]) -> List[Any]
    return [tf.convert_to_tensor(one) for one in tf.gradients(outputs, wanted, slopes)]


def reset():
    # type: () -> None
    from keras import backend

    backend.get_session().close()
    backend.clear_session()


def keras_input(shape):
    # type: (Tuple[int, ...]) -> Any
    import keras

    return keras.Input(shape)


def of_model(model, wanted, arrays, slopes):
    # type: (Any, List[Any], List[Array], List[Array]) -> Tuple[List[Array], Placement]
    from keras import backend

    feed = dict(zip(model.inputs, arrays))
    arriving = [fed(slope, feed) for slope in slopes] + [None] * len(model.losses)
    fetches = model.outputs + gradients(model.outputs + model.losses, wanted, arriving)
    # A tensor that is both fed and fetched would reach no device.
    return run(backend.get_session(), [tf.identity(one) for one in fetches], feed)


def _cudnn_layer(network, inputs, states, **options):
    # type: (Network, Any, List[Any], **Any) -> Tuple[Any, List[Any]]
    """Return tf.contrib's layer, and its outputs and last states."""
    from tensorflow.contrib import cudnn_rnn

    name = {"lstm": "LSTM", "gru": "GRU", "tanh": "RNNTanh", "relu": "RNNRelu"}[network.kind]
    layer = getattr(cudnn_rnn, "Cudnn" + name)(network.layers, UNITS, direction=network.direction, name="rnn")
    outputs, last = layer(inputs, tuple(states), **options)
    return layer, [outputs] + list(last)


def _sizes(network):
    # type: (Network) -> Dict[str, Any]
    sizes = {"num_layers": network.layers, "num_units": UNITS, "input_size": FEATURES}
    return dict(sizes, rnn_mode=network.mode, direction=network.direction, input_mode="linear_input")


def _fill(session, layer, network):
    # type: (Any, Any, Network) -> Array
    """Give a layer the network's weights, packed as the device packs them, and return that vector."""
    from tensorflow.python.ops.gen_cudnn_rnn_ops import cudnn_rnn_canonical_to_params

    vector = cudnn_rnn_canonical_to_params(weights=network.matrices, biases=network.biases, **_sizes(network))
    return session.run(tf.assign(layer.kernel, vector, validate_shape=False))


def of_cudnn_rnn(network):
    # type: (Network) -> Outcome
    from tensorflow.python.ops.gen_cudnn_rnn_ops import cudnn_rnn_params_to_canonical

    with tf.Graph().as_default(), tf.Session() as session:
        feed = {}  # type: Dict[Any, Array]
        given = [fed(array, feed) for array in [network.inputs] + network.states]
        options = {"sequence_lengths": np.int32(network.lengths)} if network.lengths else {}
        layer, outputs = _cudnn_layer(network, given[0], given[1:], **options)
        found = gradients(outputs, [layer.kernel] + given, [fed(slope, feed) for slope in network.slopes])
        count = len(network.matrices)
        parts = cudnn_rnn_params_to_canonical(params=found[0], num_params=count, **_sizes(network))
        vector = _fill(session, layer, network)
        (results, (matrices, biases), rest), where = run(session, [outputs, tuple(parts), found[1:]], feed)
    # On a CPU, and on cuDNN 9, the image packs the vector by itself. The card must pack it alike.
    got = [vector] + results + [packed(matrices + biases)] + rest
    return got, [network.packed()] + network.outputs() + network.gradients(), where


def of_cudnn_checkpoint(network):
    # type: (Network) -> Outcome
    network.states = [np.zeros_like(state) for state in network.states]
    path = os.path.abspath("checkpoint-of-an-rnn")
    with tf.Graph().as_default(), tf.Session() as session:
        _fill(session, _cudnn_layer(network, tf.constant(network.inputs), network.states)[0], network)
        tf.train.Saver().save(session, path)
    with tf.Graph().as_default(), tf.Session() as session:
        feed = {}  # type: Dict[Any, Array]
        outputs = _cudnn_layer(network, fed(network.inputs, feed), network.states, training=False)[1]
        tf.train.Saver().restore(session, path)
        got, where = run(session, outputs, feed)
    with tf.Graph().as_default(), tf.device("/cpu:0"), tf.variable_scope("rnn"), tf.Session() as session:
        plain = _plain_cells(network)
        tf.train.Saver().restore(session, path)
        got.append(session.run(plain))
    expected = network.outputs()
    return got, expected + expected[:1], where


def _plain_cells(network):
    # type: (Network) -> Any
    """Return the outputs of the cells that tf.contrib names as fit for a cuDNN RNN's checkpoint."""
    from tensorflow.contrib import cudnn_rnn, rnn

    def cells():
        # type: () -> List[Any]
        if network.kind in ("lstm", "gru"):
            kind = getattr(cudnn_rnn, "CudnnCompatible%sCell" % network.kind.upper())
            return [kind(UNITS) for _ in range(network.layers)]
        return [rnn.BasicRNNCell(UNITS, getattr(tf.nn, network.kind)) for _ in range(network.layers)]

    inputs, options = tf.constant(network.inputs), {"dtype": tf.float32, "time_major": True}
    if network.directions == 2:
        return rnn.stack_bidirectional_dynamic_rnn(cells(), cells(), inputs, **options)[0]
    return tf.nn.dynamic_rnn(rnn.MultiRNNCell(cells()), inputs, **options)[0]
