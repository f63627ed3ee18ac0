"""cuDNN's RNNs, with several layers and both directions, against NumPy."""

from __future__ import absolute_import

import os
from importlib import import_module

import numpy as np

from ... import MYPY, versions
from .. import reference
from ..backend import Skip, describe, prove
from ..reference import Wrong
from .rnn_reference import FEATURES, STEPS, UNITS, Network

if MYPY:
    from typing import Any, Callable, Dict, List, Sequence, Tuple  # noqa: F401

    from ..backend import (
        Array,
        Backend,  # noqa: F401
        Placement,
    )

    Row = Dict[str, Any]
    # What a framework gave, what NumPy gives, and where the ops ran.
    Outcome = Tuple[List[Array], List[Array], Placement]

_STEP = "CudnnRNN(V[23])?$|GpuDnnRNNOp|OptimizedRNNStack"


def _passes(backend):
    # type: (Backend) -> Any
    return import_module(".passes_" + backend.name, __name__.rpartition(".")[0])


def _row(backend, networks, compute):
    # type: (Backend, Sequence[Network], Callable[[Network], Outcome]) -> Row
    errors = []
    for network in networks:
        try:
            got, expected, placement = compute(network)
            errors.append(reference.compare(got, expected, backend.tolerance))
            op = prove(placement, [_STEP], True)
        except Skip:
            raise
        except Exception as failure:
            raise Wrong("%s: %s" % (network, describe(failure)))
    evidence = "%s; %s; error %.0e" % (", ".join(map(str, networks)), op, max(errors))
    return {"error": max(errors), "evidence": evidence}


def _deep(kind):
    # type: (str) -> List[Network]
    return [Network(kind, 3, 1), Network(kind, 2, 2)]


def cudnn_rnn(backend, kind):
    # type: (Backend, str) -> Row
    """Compare the outputs, the last states and every gradient."""
    return _row(backend, _deep(kind), _passes(backend).of_cudnn_rnn)


def cudnn_lengths(backend, kind):
    # type: (Backend, str) -> Row
    if versions.series("tensorflow") < (1, 14):
        raise Skip("cuDNN's RNNs take the sequences' lengths from TensorFlow 1.14 on")
    return _row(backend, [Network(kind, 2, 2, [STEPS - 2, STEPS])], _passes(backend).of_cudnn_rnn)


def cudnn_checkpoint(backend, kind):
    # type: (Backend, str) -> Row
    """Save from the GPU, and restore both to the GPU and to the CPU's plain cells."""
    return _row(backend, _deep(kind), _passes(backend).of_cudnn_checkpoint)


def cudnn_keras(backend, kind):
    # type: (Backend, str) -> Row
    """Save stacked CuDNN layers, and load the file both as it is and into Keras's plain layers."""
    import keras

    passes = _passes(backend)

    def stack(network, name, **options):
        # type: (Network, str, **Any) -> Any
        values = inputs = keras.Input((STEPS, FEATURES))
        for _ in range(network.layers):
            one = getattr(keras.layers, name)(UNITS, return_sequences=True, **options)
            values = (keras.layers.Bidirectional(one) if network.directions == 2 else one)(values)
        return keras.Model(inputs, values)

    def compute(network):
        # type: (Network) -> Outcome
        passes.reset()
        network.states = [np.zeros_like(state) for state in network.states]
        model = stack(network, "CuDNN" + kind.upper())
        model.set_weights(_for_keras(network))
        model.save("model.h5")
        loaded = keras.models.load_model("model.h5", compile=False)
        options = {"reset_after": True} if kind == "gru" else {}
        plain = stack(network, kind.upper(), recurrent_activation="sigmoid", **options)
        plain.load_weights("model.h5")
        os.remove("model.h5")
        inputs = network.inputs.swapaxes(0, 1)
        got, placement = passes.run(keras.backend.get_session(), [loaded.output], {loaded.input: inputs})
        got += [model.predict_on_batch(inputs), plain.predict_on_batch(inputs)]
        return got, [network.outputs()[0].swapaxes(0, 1)] * 3, placement

    return _row(backend, _deep(kind), compute)


def _for_keras(network):
    # type: (Network) -> List[Array]
    """Keras puts the gates side by side with their memory unchanged, and a GRU's update gate first."""
    order = [1, 0, 2] if network.kind == "gru" else [0, 1, 2, 3]
    weights = []
    for first in range(0, len(network.matrices), 2 * network.gates):
        inward, recurrent = ([first + start + gate for gate in order] for start in (0, network.gates))
        for places in (inward, recurrent):
            weights.append(np.hstack([network.matrices[n].reshape(-1, UNITS) for n in places]))
        weights.append(np.concatenate([network.biases[n] for n in inward + recurrent]))
    return weights
