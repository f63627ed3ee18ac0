"""Writes what the PyTorch export needs: the model's steps, its weights, and what the original computes."""

from __future__ import absolute_import

import json

import numpy as np

from .. import MYPY, step
from . import samples
from .network import Network, Tied

if MYPY:
    from typing import Any, Dict, List, Tuple  # noqa: F401

    from .model import Model  # noqa: F401
    from .network import Entry, Value  # noqa: F401


def describe(model, batches, writes_pieces):
    # type: (Model, List[List[Any]], bool) -> step.Result
    """With no batches, only the traced layers are written."""
    results = samples.computed(model, batches) if batches else []
    try:
        network, inputs, outputs = _network(model, model.describe)
    except Tied:
        network, inputs, outputs = _network(model, model.describe_as_one)
    if writes_pieces:
        _write_pieces(network)
    if batches:
        entries = [
            (n, k, e) for n, one in enumerate(network.modules) for k, e in sorted(one["state"].items())
        ]
        arrays = _recorded(model, network, batches, results, [entry for _, _, entry in entries])
        np.savez("out/original.npz", **arrays)
        described = {
            "inputs": [[one.name, value.number, one.shape] for one, value in zip(model.inputs, inputs)],
            "outputs": [[name, value.number] for (name, _), value in zip(model.outputs, outputs)],
            "modules": [
                {k: v for k, v in one.items() if k not in ("key", "state")} for one in network.modules
            ],
            "entries": [[n, key] for n, key, _ in entries],
            "steps": network.steps,
            "watched": [[name, value.number] for name, value, _ in network.watched],
        }
        with open("out/network.json", "w") as stream:
            json.dump(described, stream, default=lambda value: np.asarray(value).tolist())
    return {"pieces": len(network.pieces), "graph": model.framework.converter or None}


def _network(model, add_layers):
    # type: (Model, Any) -> Tuple[Network, List[Value], List[Value]]
    network = Network(model.framework, model.weights())
    inputs = [network.new(one.shape) for one in model.inputs]
    return network, inputs, [network.plain(one) for one in add_layers(network, inputs)]


def _write_pieces(network):
    # type: (Network) -> None
    framework, declared = network.framework, []
    for n, (inputs, outputs, weights) in enumerate(network.pieces):
        framework.write("out/piece_%d" % n, inputs, outputs, weights)
        given = [framework.declared(one) for one in inputs]
        given += [("float32", np.shape(framework.value(one))) for one in weights]
        declared.append([given, [framework.declared(one) for one in outputs]])
    with open("out/pieces.json", "w") as stream:
        json.dump(declared, stream)


def _recorded(model, network, batches, results, entries):
    # type: (Model, Network, List[List[Any]], List[List[Any]], List[Entry]) -> Dict[str, Any]
    framework = model.framework
    arrays = {"state_%d" % n: one.make(*map(framework.value, one.sources)) for n, one in enumerate(entries)}
    weights = list({id(w): w for one in entries if one.is_learnt for w in one.sources}.values())
    floats = [n for n, array in enumerate(results[0]) if array.dtype.kind == "f"]
    if not (weights and floats):
        cause = "no output of real numbers" if weights else "no weights that could learn"
        raise step.Refusal("The model has %s. Choose others with --outputs, or export it to ONNX." % cause)
    try:
        gradient = framework.gradient(model.input_tensors, [model.tensors()[n] for n in floats], weights)
        layers = framework.function(model.input_tensors, [tensor for _, _, tensor in network.watched])
        for run, (batch, outputs) in enumerate(zip(batches, results)):
            seeds = [_seed(outputs[n], run) for n in floats]
            found = dict(zip(map(id, weights), map(np.asarray, gradient(batch, seeds))))
            named = [("seed", zip(floats, seeds))]  # type: List[Tuple[str, Any]]
            named += [("input", enumerate(batch)), ("output", enumerate(outputs))]
            learnt = [(n, one) for n, one in enumerate(entries) if one.is_learnt]
            named += [
                ("gradient", [(n, one.make(*[found[id(w)] for w in one.sources])) for n, one in learnt])
            ]
            values = zip(network.watched, layers(batch))
            named += [("layer", enumerate(np.moveaxis(a, -1, 1) if w[1].is_moved else a for w, a in values))]
            arrays.update(("%s_%d_%d" % (kind, run, n), one) for kind, pairs in named for n, one in pairs)
    except Exception as error:  # Each framework has its own kinds.
        message = "The original gives no gradient (%s), so none can be proven. Export it to ONNX instead."
        raise step.Refusal(message % step.summary(error), step.FAILED)
    return arrays


def _seed(output, run):
    # type: (Any, int) -> Any
    """Return a gradient for an output. It is small for a probability near 1, where rounding would rule."""
    seed = np.random.RandomState(run).standard_normal(output.shape)
    is_probability = output.min() >= 0 and output.max() <= 1
    return np.asarray(seed * (1 - output) if is_probability else seed, output.dtype)
