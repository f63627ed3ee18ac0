"""Converts a Theano graph, op by op."""

import json
from typing import Any, Callable, Dict, List

import numpy as np

from . import theano_arithmetic, theano_layers, theano_scan, theano_shapes
from .onnx_graphs import ends
from .theano_nodes import Converter, held_as


def candidates(task: Dict[str, Any], runs: List[Any]) -> List[Callable[[], Any]]:
    def convert() -> Any:
        with open("graph.json") as stream:
            graph = json.load(stream)
        ops = theano_arithmetic.OPS | theano_layers.OPS | theano_scan.OPS | theano_shapes.OPS
        with np.load("constants.npz") as constants:
            converter = Converter(ops, constants)
        inputs, outputs = ends(task, runs)
        given = [converter.cast(one.name, held_as(v["dtype"])) for one, v in zip(inputs, graph["inputs"])]
        return converter.model(inputs, outputs, converter.graph(graph, given))

    return [convert]
