"""Computes with a TensorFlow session."""

from __future__ import absolute_import

import numpy as np

from .. import MYPY
from . import frozen_graph
from .frozen_graph import tf as tf
from .model import Framework

if MYPY:
    from typing import Any, Callable, Dict, List, Optional, Tuple  # noqa: F401

    from .model import Input  # noqa: F401


class TensorFlow(Framework):
    converter = "tensorflow"

    def __init__(self, session, fixed, inputs=None):
        # type: (Any, Dict[Any, Any], Optional[Dict[Any, Input]]) -> None
        """`fixed` has the value of each setting, and `inputs` what is known of them beyond the graph."""
        self._session, self._fixed, self._inputs = session, fixed, inputs or {}

    def function(self, inputs, outputs):
        # type: (List[Any], List[Any]) -> Callable[[List[Any]], List[Any]]
        fixed = list(self._fixed.items())
        return lambda arrays: list(self._session.run(outputs, dict(fixed + list(zip(inputs, arrays)))))

    def gradient(self, inputs, outputs, weights):
        # type: (List[Any], List[Any], List[Any]) -> Callable[[List[Any], List[Any]], List[Any]]
        with self._session.graph.as_default():
            seeds = [tf.placeholder(one.dtype) for one in outputs]
            found = tf.gradients(outputs, weights, seeds)
            dense = [
                tf.zeros_like(w) if g is None else tf.convert_to_tensor(g) for w, g in zip(weights, found)
            ]
        function = self.function(inputs + seeds, dense)
        return lambda arrays, given: function(arrays + given)

    def value(self, weight):
        # type: (Any) -> Any
        return np.asarray(self._session.run(weight))

    def write(self, stem, inputs, outputs, weights=None):
        # type: (str, List[Any], List[Any], Optional[List[Any]]) -> None
        shaped = [(one, self.declared(one)[1]) for one in inputs]
        graph = frozen_graph.frozen(self._session, shaped, outputs, self._fixed, weights or [])
        with open(stem + ".pb", "wb") as stream:
            stream.write(graph.SerializeToString())

    def declared(self, tensor):
        # type: (Any) -> Tuple[str, Optional[List[Optional[int]]]]
        shape = tensor.get_shape()
        sizes = None if shape.ndims is None else shape.as_list()
        return tensor.dtype.base_dtype.name, self._inputs[tensor].shape if tensor in self._inputs else sizes
