"""Turns arithmetic on integer scalars into code for integers.cpp.

A scan's bounds and slices bring dozens of such nodes. Each would need a compiler run, and each model has its
own.
"""

from __future__ import absolute_import

import numpy as np
from theano import scalar

from ... import MYPY
from .extension import Recipe

if MYPY:
    from typing import Any, Dict, List, Optional  # noqa: F401

_OPERATIONS = ["Constant", "Identity", "Add", "Sub", "Mul", "IntDiv", "Mod", "Neg", "Abs", "Sgn", "Maximum"]
_OPERATIONS += ["Minimum", "Switch", "LT", "GT", "LE", "GE", "EQ", "NEQ", "AND", "OR", "XOR"]
_TYPES = {name: np.dtype(name).num for name in ("bool", "int8", "int16", "int32", "int64")}
_MOST_VALUES = 1024


class _Unsupported(Exception):
    pass


class _Code(object):
    def __init__(self, inputs):
        # type: (int) -> None
        self.steps = []  # type: List[int]
        self.values = inputs

    def step(self, operation, dtype, operands):
        # type: (str, str, List[int]) -> int
        """Add a step, and return the place of its result."""
        if operation not in _OPERATIONS or dtype not in _TYPES or self.values >= _MOST_VALUES:
            raise _Unsupported
        self.steps += [_OPERATIONS.index(operation), _TYPES[dtype]] + (operands + [0, 0])[:3]
        self.values += 1
        return self.values - 1

    def apply(self, op, dtype, operands):
        # type: (Any, str, List[int]) -> int
        name = type(op).__name__
        if type(op) is not getattr(scalar.basic, name, None) or op.nout != 1:
            raise _Unsupported
        if name == "Composite":
            return self.variable(op.outputs[0], dict(zip(op.inputs, operands)))
        while name in ("Add", "Mul") and len(operands) > 2:
            operands = [self.step(name, dtype, operands[:2])] + operands[2:]
        if name in ("Cast", "Second") or (name in ("Add", "Mul") and len(operands) == 1):
            name, operands = "Identity", operands[-1:]
        return self.step(name, dtype, operands)

    def variable(self, variable, places):
        # type: (Any, Dict[Any, int]) -> int
        if variable not in places:
            node = variable.owner
            if node:
                operands = [self.variable(one, places) for one in node.inputs]
                places[variable] = self.apply(node.op, variable.dtype, operands)
            elif variable.dtype in _TYPES:
                places[variable] = self.step("Constant", variable.dtype, [int(variable.data)])
            else:
                raise _Unsupported
        return places[variable]


def elemwise(node):
    # type: (Any) -> Optional[Recipe]
    inputs, dtype = node.inputs, node.outputs[0].dtype
    if not inputs or any(one.ndim or one.dtype not in _TYPES for one in inputs):
        return None
    code = _Code(len(inputs))
    try:
        code.step("Identity", dtype, [code.apply(node.op.scalar_op, dtype, list(range(len(inputs))))])
    except _Unsupported:
        return None
    types = [_TYPES[one.dtype] for one in inputs]
    return Recipe("integers", "integers", [node.op.inplace_pattern.get(0, -1)] + types + code.steps)
