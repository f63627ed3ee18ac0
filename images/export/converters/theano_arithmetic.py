"""Theano's elementwise ops, products and reductions."""

import functools
import math
from typing import Any, Callable, Dict, List

import numpy as np

from .theano_nodes import Converter, Node, Op, axes_of

# Theano's name -> ONNX's. Those with more than two inputs are applied in turn.
_SAME = {
    name: name for name in ("Add", "Sub", "Mul", "Pow", "Abs", "Neg", "Exp", "Log", "Sqrt", "Erf", "Identity")
}
_SAME |= {name: name for name in ("Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh")}
_SAME |= {"TrueDiv": "Div", "Inv": "Reciprocal", "Maximum": "Max", "Minimum": "Min", "Sgn": "Sign"}
_SAME |= {"ArcSin": "Asin", "ArcCos": "Acos", "ArcTan": "Atan", "ScalarSoftplus": "Softplus"}
_SAME |= {"AND": "BitwiseAnd", "OR": "BitwiseOr", "XOR": "BitwiseXor"}
_LOGIC = {"AND": "And", "OR": "Or", "XOR": "Xor"}
_ROUNDING = {"Floor": "Floor", "Ceil": "Ceil", "RoundHalfToEven": "Round"}
_TESTS = {"EQ": "Equal", "LT": "Less", "GT": "Greater", "LE": "LessOrEqual", "GE": "GreaterOrEqual"}
_TESTS |= {"NEQ": "Equal", "IsNan": "IsNaN", "IsInf": "IsInf"}
_COMPOSED: Dict[str, Callable[..., str]] = {
    "Sqr": lambda b, x: b("Mul", x, x),
    "Clip": lambda b, x, low, high: b("Min", b("Max", x, low), high),
    "Second": lambda b, x, y: b("Expand", y, b("Shape", x)),
    # ONNX Runtime's own Sigmoid is accurate to 1e-7 of 1, and so not for an output near 0.
    "ScalarSigmoid": lambda b, x: b("Reciprocal", b("Add", 1.0, b("Exp", b("Neg", x)))),
    "ScalarSoftsign": lambda b, x: b("Softsign", x),
    "Log1p": lambda b, x: b("Log", b("Add", x, 1.0)),
    "Expm1": lambda b, x: b("Sub", b("Exp", x), 1.0),
    "Log2": lambda b, x: b("Div", b("Log", x), math.log(2)),
    "Log10": lambda b, x: b("Div", b("Log", x), math.log(10)),
    "RoundHalfAwayFromZero": lambda b, x: b("Mul", b("Sign", x), b("Floor", b("Add", b("Abs", x), 0.5))),
}
_REDUCTIONS = {"Add": "ReduceSum", "Mul": "ReduceProd", "Maximum": "ReduceMax", "Minimum": "ReduceMin"}
_REDUCTIONS |= {"AND": "ReduceMin", "OR": "ReduceMax"}


def _elemwise(b: Converter, node: Node) -> str:
    kind, dtype = node.properties["scalar"], node.outputs[0].dtype
    is_float = dtype.startswith("float")
    if kind in _TESTS:
        common = "float32" if any(one.dtype.startswith("float") for one in node.inputs) else "int64"
        test = b(_TESTS[kind], *(b.as_type(one, common) for one in node.inputs))
        return b.cast(b("Not", test) if kind == "NEQ" else test, "int64")
    if kind == "Cast" and dtype == "bool":
        return b.cast(b.cast(node.names[0], bool), "int64")
    names = [b.as_type(one, dtype) for one in node.inputs]
    if kind == "Switch":
        return b("Where", b.cast(node.names[0], bool), *names[1:])
    if kind == "Cast" or (kind in _ROUNDING and not is_float):
        return names[0]
    if kind == "Invert":
        return b("Sub", 1 if dtype == "bool" else -1, names[0])
    if kind in _LOGIC and dtype == "bool":
        return b.cast(
            functools.reduce(lambda x, y: b(_LOGIC[kind], x, y), (b.cast(n, bool) for n in names)), "int64"
        )
    if kind in ("IntDiv", "Mod"):  # Both round down, as in Python.
        if is_float:
            whole = b("Floor", b("Div", *names))
            return whole if kind == "IntDiv" else b("Sub", names[0], b("Mul", whole, names[1]))
        rest = b("Mod", *names)
        return rest if kind == "Mod" else b("Div", b("Sub", names[0], rest), names[1])
    if kind in _COMPOSED:
        made = _COMPOSED[kind](b, *names)
        if kind == "Second" and not b.constants.get(names[1], np.ones(1)).any():
            b.zeros.add(made)
        return made
    op = _SAME.get(kind) or _ROUNDING.get(kind)
    if op is None:
        raise NotImplementedError(f"Theano's {kind} has no counterpart here")
    if len(names) == 1 and kind not in ("Add", "Mul"):
        return b(op, names[0])
    return functools.reduce(lambda x, y: b(op, x, y), names)


def _reduced(b: Converter, op: str, name: str, axes: Any) -> str:
    return b(op, name, list(axes), keepdims=0) if axes else name


def _reduce(b: Converter, node: Node) -> str:
    kind, (value,) = node.properties["scalar"], node.inputs
    name = (
        b.cast(b.cast(value.name, bool), "int64")
        if kind in ("AND", "OR")
        else b.as_type(value, node.outputs[0].dtype)
    )
    return _reduced(b, _REDUCTIONS[kind], name, axes_of(node))


def _argmax(b: Converter, node: Node) -> str:
    """Theano counts through all of the axes, as if they were one."""
    axes, (value,) = axes_of(node), node.inputs
    kept = [axis for axis in range(value.ndim) if axis not in axes]
    rows = b("Reshape", b("Transpose", value.name, perm=[*kept, *axes]), [0] * len(kept) + [-1])
    return b("ArgMax", rows, axis=-1, keepdims=0)


def _max_and_argmax(b: Converter, node: Node) -> List[str]:
    return [_reduced(b, "ReduceMax", node.names[0], axes_of(node)), _argmax(b, node)]


def _dot(b: Converter, node: Node) -> str:
    return b("MatMul", *(b.as_type(one, node.outputs[0].dtype) for one in node.inputs))


def _batched_dot(b: Converter, node: Node) -> str:
    left, right = ("bij" if node.inputs[0].ndim == 3 else "bj"), ("bjk" if node.inputs[1].ndim == 3 else "bj")
    equation = f"{left},{right}->{left[:-1]}{right[2:]}"
    return b("Einsum", *(b.as_type(one, node.outputs[0].dtype) for one in node.inputs), equation=equation)


def _cumulative(b: Converter, node: Node) -> str:
    if node.properties["mode"] != "add":
        raise NotImplementedError("Theano's cumprod has no counterpart here")
    axis = node.properties["axis"]
    return b("CumSum", b("Reshape", node.names[0], [-1]) if axis is None else node.names[0], axis or 0)


def _if_else(b: Converter, node: Node) -> List[str]:
    """The branches may differ in shape, so Where would not do."""
    count, index = len(node.outputs), b.cast(b("Not", b.cast(node.names[0], bool)), "int64")
    pairs = zip(node.names[1 : 1 + count], node.names[1 + count :])
    return [b("SequenceAt", b("SequenceConstruct", *pair), index) for pair in pairs]


OPS: Dict[str, Op] = {
    "Elemwise": _elemwise,
    "Inline": lambda b, node: b.graph(node.properties["body"], node.names),
    "Reduce": _reduce,
    "Argmax": _argmax,
    "MaxAndArgmax": _max_and_argmax,
    "Dot": _dot,
    "BatchedDot": _batched_dot,
    "CumOp": _cumulative,
    "IfElse": _if_else,
}
