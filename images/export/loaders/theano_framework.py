"""Computes with Theano."""

from __future__ import absolute_import

import numpy as np
import theano

from .. import MYPY
from . import theano_graph
from .model import Framework

if MYPY:
    from typing import Any, Callable, List, Optional, Tuple  # noqa: F401


class Theano(Framework):
    converter = "theano"

    def function(self, inputs, outputs):
        # type: (List[Any], List[Any]) -> Callable[[List[Any]], List[Any]]
        compiled = theano.function(inputs, outputs, allow_input_downcast=True, on_unused_input="ignore")
        return lambda arrays: list(compiled(*arrays))

    def gradient(self, inputs, outputs, weights):
        # type: (List[Any], List[Any], List[Any]) -> Callable[[List[Any], List[Any]], List[Any]]
        seeds = [one.type() for one in outputs]
        total = sum((one * seed).sum() for one, seed in zip(outputs, seeds))
        function = self.function(inputs + seeds, theano.grad(total, weights, disconnected_inputs="ignore"))
        return lambda arrays, given: function(arrays + given)

    def value(self, weight):
        # type: (Any) -> Any
        return np.asarray(weight.get_value())

    def write(self, stem, inputs, outputs, weights=None):
        # type: (str, List[Any], List[Any], Optional[List[Any]]) -> None
        theano_graph.write(stem, inputs, outputs, weights or [])

    def declared(self, tensor):
        # type: (Any) -> Tuple[str, Optional[List[Optional[int]]]]
        return tensor.dtype, [None] * tensor.ndim
