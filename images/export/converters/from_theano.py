"""Converts a Theano graph, op by op."""

import json
from typing import Any, Callable, List

import numpy as np

from . import theano_arithmetic, theano_layers, theano_scan, theano_shapes
from .onnx_graphs import Target
from .theano_nodes import Converter, held_as


def candidates(target: Target) -> List[Callable[[], Any]]:
    def convert() -> Any:
        with open(f"{target.stem}.json") as stream:
            graph = json.load(stream)
        ops = theano_arithmetic.OPS | theano_layers.OPS | theano_scan.OPS | theano_shapes.OPS
        ops |= theano_shapes.FOR_TRAINING if target.is_for_training else {}
        with np.load(f"{target.stem}.npz") as constants:
            converter = Converter(ops, constants, target.opset)
        pairs = zip(target.inputs, graph["inputs"])
        given = [converter.cast(one.name, held_as(variable["dtype"])) for one, variable in pairs]
        return converter.model(target.inputs, target.outputs, converter.graph(graph, given))

    return [convert]
