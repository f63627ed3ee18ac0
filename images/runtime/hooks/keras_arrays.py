"""Weights as plain arrays have no mark of whether their layer gave its output or a state.

Those from `get_weights` take it with them to `set_weights`. For those from a file, the user is asked.
"""

from __future__ import absolute_import

import collections
import itertools
import os
import sys
from importlib import import_module

import numpy as np

from .. import MYPY
from ..errors import USAGE, Refusal
from . import keras_states
from .keras_layers import backend, follow, inner_layers

if MYPY:
    from typing import Any, Deque, Dict, Iterable, Iterator, Set, Tuple  # noqa: F401

_ANSWER = "DLSTRATA_RNN_WEIGHTS"
_READERS = {
    "pickle": ("load",),
    "_pickle": ("load",),
    "cPickle": ("load",),
    "json": ("load",),
    "numpy": ("loadtxt", "genfromtxt", "fromfile"),
    "numpy.lib.format": ("read_array", "open_memmap"),
    "scipy.io": ("loadmat",),
    "joblib": ("load",),
    "sklearn.externals.joblib": ("load",),
}
_MOST_ITEMS = 5000  # No more of a file's content is looked at, since it may be a large data set.
_read = collections.deque(maxlen=100000)  # type: Deque[bytes]
_given = {}  # type: Dict[bytes, bool]
_watched = set()  # type: Set[str]


def install():
    # type: () -> None
    """Follow Keras's arrays, and the readers that are imported by now. Each new loop calls this again."""
    if "keras" not in _watched:
        _watched.add("keras")
        layer = sys.modules["keras.engine.base_layer"].Layer
        for kind in (layer, sys.modules["keras.engine.network"].Network):
            follow(kind, {"get_weights": _give, "set_weights": _take})
        follow(import_module("h5py").Dataset, dict.fromkeys(("__getitem__", "__array__"), _remember))
    for name in set(_READERS).intersection(sys.modules) - _watched:
        _watched.add(name)
        follow(sys.modules[name], dict.fromkeys(_READERS[name], _remember))
        for function in _READERS[name]:
            getattr(sys.modules[name], function).__module__ = name  # A pool of processes finds it by name.


def _remember(content, *_, **__):
    # type: (Any, *Any, **Any) -> None
    found = [content]
    for item in found:
        if isinstance(item, np.ndarray) and item.dtype.kind == "f":
            _read.append(_fingerprint(item.flat[:4]))
        elif isinstance(item, list) and item and all(isinstance(one, float) for one in item[:4]):
            _read.append(_fingerprint(item[:4]))
        else:
            found += itertools.islice(_parts(item), _MOST_ITEMS - len(found))


def _parts(item):
    # type: (Any) -> Iterable[Any]
    if isinstance(item, np.ndarray):
        return item.flat if item.dtype.kind == "O" else ()
    if isinstance(item, (list, tuple)):
        return item
    return (item if isinstance(item, dict) else getattr(item, "__dict__", {})).values()


def _fingerprint(values):
    # type: (Any) -> bytes
    return bytes(np.asarray(values, "float32").tobytes())


def _loops(model):
    # type: (Any) -> Iterator[Tuple[Any, bytes]]
    """Yield each recurrent layer with the start of its recurrent kernel, unless that is a constant."""
    for layer in inner_layers(model):
        if (hasattr(layer, "cell") or keras_states.SWITCH in vars(layer)) and layer.weights:
            start = sys.modules["keras.backend"].get_value(layer.weights[:2][-1]).flat[:4]
            if len(set(start)) > 1:
                yield layer, _fingerprint(start)


def _give(_, model):
    # type: (Any, Any) -> None
    for layer, kernel in _loops(model):
        _given[kernel] = keras_states.gives_state(layer)


def _take(_, model, weights):
    # type: (None, Any, Any) -> None
    for layer, kernel in _loops(model):
        if kernel in _given:
            keras_states.set_output(layer, _given[kernel], backend())
        elif keras_states.gave_state(layer, backend(), sys.modules["keras"].__version__) and kernel in _read:
            keras_states.set_output(layer, _answer(layer) == "state", backend())


def _answer(layer):
    # type: (Any) -> str
    answer = os.environ.get(_ANSWER, "").strip().lower()
    if answer not in ("output", "state"):
        raise Refusal(
            USAGE,
            "%s got weights from a file that does not say how they were trained. Keras %s on %s, as it was "
            "published, made this layer give a state in place of its output. Set %s=state if they learnt "
            "that way, or %s=output if they learnt on another backend or with this image."
            % (layer.name, sys.modules["keras"].__version__, backend(), _ANSWER, _ANSWER),
        )
    return answer
