"""Describes a model as steps in PyTorch's terms. Another container writes code from this plain data."""

from __future__ import absolute_import

import re
from contextlib import contextmanager

import numpy as np

from .. import MYPY

if MYPY:
    from typing import Any, Callable, Dict, Iterator, List, Optional, Sequence, Tuple  # noqa: F401

    from .model import Framework  # noqa: F401


class Unsupported(Exception):
    """No layer of PyTorch's or of ours computes the same, so this one must be traced."""


class Tied(Exception):
    """Two layers share a weight, so the model must be traced whole."""


def require(condition):
    # type: (Any) -> None
    if not condition:
        raise Unsupported


class Value(object):
    """A tensor of the PyTorch model."""

    def __init__(self, number, shape=None, is_moved=False):
        # type: (int, Optional[Sequence[Any]], bool) -> None
        self.number = number
        self.shape = list(shape or ())  # type: List[Any]  # In the original's order.
        self.is_moved = is_moved  # Whether the original's last axis is its second, as PyTorch's layers want.
        self.mask = None  # type: Optional[Value]


class Entry(object):
    """An array of a module's state, made from some of the original's weights.

    Where it is learnt, `make` only moves and negates values, and so it also makes the array's gradient.
    """

    def __init__(self, sources, make=None, is_learnt=True):
        # type: (Sequence[Any], Optional[Callable[..., Any]], bool) -> None
        self.sources, self.make = list(sources), make or (lambda array: array)
        self.is_learnt = is_learnt and bool(sources)


def filled(size, value):
    # type: (Any, float) -> Entry
    """Return a parameter that PyTorch's layer has and the original lacks. It stays as it is."""
    return Entry([], lambda: np.full(size, value, "float32"))


class _Attempt(object):
    failed = False


class Network(object):
    def __init__(self, framework, trainable):
        # type: (Framework, List[Any]) -> None
        self.framework, self._trainable = framework, {id(one) for one in trainable}
        self.steps = []  # type: List[Dict[str, Any]]
        self.modules = []  # type: List[Dict[str, Any]]
        self.pieces = []  # type: List[Tuple[List[Any], List[Any], List[Any]]]
        self.watched = []  # type: List[Tuple[str, Value, Any]]
        self._count, self._layer, self._name = 0, None, ""  # type: int, Any, str

    def learns(self, weight):
        # type: (Any) -> bool
        return id(weight) in self._trainable

    def new(self, shape=None, is_moved=False):
        # type: (Optional[Sequence[Any]], bool) -> Value
        self._count += 1
        return Value(self._count, shape, is_moved)

    @contextmanager
    def layer(self, layer, name):
        # type: (Any, str) -> Iterator[_Attempt]
        """Add one layer's steps. If it is unsupported, they are taken back."""
        lists = (self.steps, self.modules, self.pieces, self.watched)  # type: Tuple[List[Any], ...]
        attempt, sizes, outer = _Attempt(), list(map(len, lists)), (self._layer, self._name)
        self._layer, self._name = layer, name
        try:
            yield attempt
        except Unsupported:
            attempt.failed = True
            for items, size in zip(lists, sizes):
                del items[size:]
        self._layer, self._name = outer

    def apply(self, function, *inputs, **settings):
        # type: (str, *Value, **Any) -> Value
        """Add a call of one of the writer's functions. The result has the layout of the first input."""
        return self._step({"function": function, "settings": settings}, inputs)

    def _step(self, step, inputs):
        # type: (Dict[str, Any], Sequence[Optional[Value]]) -> Value
        first = inputs[0] if inputs and inputs[0] else Value(0)
        made = self.new(first.shape, first.is_moved)
        numbers = [one and one.number for one in inputs]
        self.steps.append(dict(step, inputs=numbers, output=made.number, layer=self._name))
        return made

    def call(self, kind, inputs, state=None, part="", **settings):
        # type: (str, Sequence[Optional[Value]], Optional[Dict[str, Entry]], str, **Any) -> Value
        """Add a call of the layer's module. It has one for each `part`, however often it is used."""
        key, state = (id(self._layer), part), state or {}
        # A stateless module's padding may differ between the uses.
        alike = [n for n, one in enumerate(self.modules) if one["key"] == key and one["settings"] == settings]
        if not alike:
            sources = {id(one) for entry in state.values() for one in entry.sources}
            for module in self.modules:
                if any(id(one) in sources for entry in module["state"].values() for one in entry.sources):
                    raise Tied
            frozen = [k for k, entry in state.items() if not any(map(self.learns, entry.sources))]
            name = "_".join(filter(None, [self._name, part]))
            self.modules.append(
                {
                    "key": key,
                    "name": name,
                    "kind": kind,
                    "settings": settings,
                    "state": state,
                    "frozen": frozen,
                }
            )
        return self._step({"module": alike[0] if alike else len(self.modules) - 1}, inputs)

    def plain(self, value):
        # type: (Value) -> Value
        """Return the value with its axes in the original's order."""
        return self._moved(value, "channels_last") if value.is_moved else value

    def channels_first(self, value, is_last=True):
        # type: (Value, bool) -> Value
        """`is_last` says whether the original has the channels last."""
        if not is_last:
            return self.plain(value)
        return value if value.is_moved else self._moved(value, "channels_first")

    def _moved(self, value, function):
        # type: (Value, str) -> Value
        made = self.apply(function, value)
        made.is_moved = not value.is_moved
        return made

    def alike(self, values):
        # type: (Sequence[Value]) -> List[Value]
        """Return the values in one layout."""
        is_moved = any(one.is_moved for one in values) and len({len(one.shape) for one in values}) == 1
        return [self.channels_first(one, is_moved) for one in values]

    def axis(self, value, axis):
        # type: (Value, int) -> int
        """Return where one of the original's axes is."""
        require(value.shape)
        axis, last = axis % len(value.shape), len(value.shape) - 1
        return axis if not (value.is_moved and axis) else 1 if axis == last else axis + 1

    def watch(self, name, value, tensor, shape=None):
        # type: (str, Value, Any, Optional[Sequence[Any]]) -> Value
        """Have the proof compare a layer's output with the original's, and return it with its shape."""
        if tensor is not None and not any(value.number == other.number for _, other, _ in self.watched):
            self.watched.append((name, value, tensor))
        return Value(value.number, shape, value.is_moved)

    def traced(self, layer, name, kind, inputs, outputs, weights):
        # type: (Any, str, str, List[Tuple[Any, Value]], List[Any], List[Any]) -> List[Value]
        """Add a module that does what the original's graph does between these tensors, op by op."""
        inputs = [pair for n, pair in enumerate(inputs) if not any(pair[0] is one for one, _ in inputs[:n])]
        with self.layer(layer, name):
            state = {}  # type: Dict[str, Entry]
            for weight in weights:
                own = re.sub(r"^%s[/_.]|:0$" % re.escape(name), "", weight.name or "weight")
                state["%s %d" % (own, len(state))] = Entry([weight])
            # Each use of a layer has a graph of its own, and only one with weights needs to be one module.
            used = [one["settings"] for one in self.modules if one["key"] == (id(layer), "") and state]
            settings = used[0] if used else {"piece": len(self.pieces), "name": kind, "outputs": len(outputs)}
            if not used:
                self.pieces.append(([tensor for tensor, _ in inputs], outputs, weights))
            made = self.call("Traced", [self.plain(value) for _, value in inputs], state, **settings)
            return (
                [made]
                if len(outputs) == 1
                else [self.apply("item", made, index=n) for n in range(len(outputs))]
            )
