"""Writes a Theano graph as plain data, with all that does not depend on the inputs computed already.

The graph holds what the layers really do, such as flipped kernels, hard sigmoids and masks.
"""

from __future__ import absolute_import

import json

import numpy as np
import theano
from theano.gof import graph

from .. import MYPY, step

if MYPY:
    from typing import Any, Dict, List, Optional, Set  # noqa: F401

_PROPERTIES = """
    new_order axis outdim i set_instead_of_inc ndim mode ignore_border
    border_mode subsample filter_flip filter_dilation num_groups unshared out_mode dx dy
    n_seqs n_mit_mot n_mit_sot n_sit_sot n_nit_sot n_shared_outs as_while
    clip_lower_bound clip_upper_bound multiplier
""".split()  # noqa: SIM905


def write(stem, inputs, outputs, weights):
    # type: (str, List[Any], List[Any], List[Any]) -> None
    """The `weights` become further inputs, whose shapes are known."""
    writer = _Writer(weights)
    described = writer.graph(inputs + weights, outputs)
    with open(stem + ".json", "w") as stream:
        json.dump(described, stream, default=lambda value: np.asarray(value).tolist())
    np.savez(stem + ".npz", **writer.constants)


class _Writer(object):
    def __init__(self, weights):
        # type: (List[Any]) -> None
        self.constants = {}  # type: Dict[str, Any]
        self._values = {one: np.asarray(one.get_value()) for one in weights}  # type: Dict[Any, Any]
        self._learnt = set(weights)  # type: Set[Any]
        self._names = {}  # type: Dict[Any, str]

    def graph(self, inputs, outputs):
        # type: (List[Any], List[Any]) -> Dict[str, Any]
        for leaf in set(graph.inputs(outputs, inputs)) - set(inputs):
            if isinstance(leaf, graph.Constant):
                self._values[leaf] = leaf.data
            elif hasattr(leaf, "get_value") and isinstance(leaf.type, theano.tensor.TensorType):
                self._values[leaf] = np.asarray(leaf.get_value())
            else:
                message = "The model depends on %s, which is neither an input nor a weight. " % leaf
                raise step.Refusal(message + "Name an earlier layer with --outputs.", step.FAILED)
        nodes = [self._node(node) for node in graph.io_toposort(inputs, outputs) if not self._fold(node)]
        return {"inputs": self._variables(inputs), "nodes": nodes, "outputs": self._variables(outputs)}

    def _fold(self, node):
        # type: (Any) -> bool
        # The converter recognises a filled array as padding, or as the buffer of a loop.
        is_kept = type(node.op).__name__ in ("Alloc", "AllocEmpty", "Scan")
        if is_kept or not all(one in self._values for one in node.inputs):
            return False
        storage = {one: [self._values.get(one)] for one in node.inputs + node.outputs}
        computed = {one: [one in self._values] for one in storage}
        node.op.make_thunk(node, storage, computed, [], impl="py")()
        self._values.update((one, storage[one][0]) for one in node.outputs)
        if self._learnt.intersection(node.inputs) and type(node.op).__name__ not in ("Shape", "Shape_i"):
            self._learnt.update(node.outputs)
            return False
        return True

    def _node(self, node):
        # type: (Any) -> Dict[str, Any]
        op = node.op
        scalar = op if isinstance(op, theano.scalar.ScalarOp) else getattr(op, "scalar_op", None)
        kind = "Elemwise" if scalar is op or isinstance(op, theano.tensor.Elemwise) else type(op).__name__
        properties = {name: getattr(op, name) for name in _PROPERTIES if hasattr(op, name)}
        if scalar:
            properties["scalar"] = type(scalar).__name__
        if isinstance(op, theano.tensor.elemwise.CAReduce):
            kind = "Reduce"
        if hasattr(op, "idx_list"):  # Each part that is given takes the next input.
            properties["indices"] = [
                [part is not None for part in (x.start, x.stop, x.step)] if isinstance(x, slice) else None
                for x in op.idx_list
            ]
        if kind == "Scan":
            for inner, outer in zip(op.inner_non_seqs(op.inputs), op.outer_non_seqs(node.inputs)):
                if outer in self._values:
                    self._values[inner] = self._values[outer]
                    self._learnt.update([inner] if outer in self._learnt else [])
            properties["body"] = self.graph(op.inputs, op.outputs)
        elif isinstance(scalar, theano.scalar.Composite):
            kind, properties["body"] = "Inline", self.graph(scalar.inputs, scalar.outputs)
        elif isinstance(op, theano.OpFromGraph):
            kind, properties["body"] = "Inline", self.graph(op.local_inputs, op.local_outputs)
        ends = {"inputs": self._variables(node.inputs), "outputs": self._variables(node.outputs)}
        return dict(ends, op=kind, properties=properties)

    def _variables(self, variables):
        # type: (List[Any]) -> List[Dict[str, Any]]
        described = []
        for variable in variables:
            name = self._names.setdefault(variable, "v%d" % len(self._names))
            dtype = getattr(variable.type, "dtype", None)  # A slice and None have none.
            shape = None  # type: Optional[List[int]]
            if variable in self._learnt:
                shape = list(np.shape(self._values[variable]))
            elif dtype and variable in self._values:
                self.constants[name] = np.asarray(self._values[variable], dtype)
            broadcastable = list(getattr(variable.type, "broadcastable", ()))
            described.append({"name": name, "dtype": dtype, "broadcastable": broadcastable, "shape": shape})
        return described
