"""Keras's weight files: what was learnt on one backend is computed the same way, or refused."""

from __future__ import absolute_import

import json
import sys

from .. import MYPY
from .keras_layers import backend, follow, inner_layers, refuse
from .keras_padding import pads_differently
from .keras_states import SWITCH, gave_state, gives_state, set_output

if MYPY:
    from typing import Any, Callable, Dict, List, Tuple  # noqa: F401

# A file's attribute: by layer, the places of the inner layers that give a state. See docs/images.md.
_MARK = "dlstrata_state_outputs_1"


def install():
    # type: () -> None
    after = {
        "save_weights_to_hdf5_group": lambda _, group, layers, *a, **k: _mark(group, layers),
        "_serialize_model": lambda _, model, file, *a, **k: _mark(file["model_weights"], model.layers),
    }  # type: Dict[str, Any]
    follow(_saving(), after)
    after_loading(_adopt)


def after_loading(action):
    # type: (Callable[[Any, List[Any], bool], None]) -> None
    """Have each load of a file end with `action(group, layers, by_name)`."""
    after = {
        "load_weights_from_hdf5_group": lambda _, group, layers, *a, **k: action(group, layers, False),
        "load_weights_from_hdf5_group_by_name": lambda _, group, layers, *a, **k: action(group, layers, True),
        "_deserialize_model": lambda model, file, *a, **k: action(file["model_weights"], model.layers, False),
    }  # type: Dict[str, Any]
    if hasattr(_saving(), "load_weights_from_hdf5_group"):
        follow(_saving(), after)
        return

    # In Keras 1 these are a model's methods, and its first releases have only load_weights.
    def loaded(by_name):
        # type: (bool) -> Any
        return lambda _, model, f: action(f, getattr(model, "flattened_layers", model.layers), by_name)

    def opened(_, model, filepath):
        # type: (None, Any, str) -> None
        with sys.modules["h5py"].File(filepath, "r") as file:
            loaded(False)(None, model, file)

    network = _saving().Container
    after = {name: loaded(name.endswith("by_name")) for name in after if hasattr(network, name)}
    follow(network, after or {"load_weights": opened})


def _saving():
    # type: () -> Any
    return sys.modules.get("keras.engine.saving") or sys.modules["keras.engine.topology"]


def attributes(group):
    # type: (Any) -> Any
    """From 2.2.3 on, Keras may wrap a group in a class of its own, which reads attributes as items."""
    return group if type(group).__name__ == "H5Dict" else group.attrs


def text(value):
    # type: (Any) -> str
    return str(value.decode("utf-8") if isinstance(value, bytes) and not isinstance(value, str) else value)


def _mark(group, layers):
    # type: (Any, List[Any]) -> None
    if backend() == "cntk" or any(SWITCH in vars(x) for one in layers for x in inner_layers(one)):
        places = {one.name: [n for n, x in enumerate(inner_layers(one)) if gives_state(x)] for one in layers}
        attributes(group)[_MARK] = json.dumps({k: v for k, v in places.items() if v}).encode()


def _adopt(group, layers, by_name):
    # type: (Any, List[Any], bool) -> None
    stored = attributes(group)
    origin = text(stored.get("backend", backend()))
    marks = json.loads(text(stored[_MARK])) if _MARK in stored else None
    version = text(stored.get("keras_version", ""))
    for name, layer in _pairs(group, layers, by_name):
        for place, inner in enumerate(inner_layers(layer)):
            is_state = gave_state(inner, origin, version) if marks is None else place in marks.get(name, ())
            set_output(inner, is_state, origin)
    for layer in loaded_layers(group, layers, by_name):
        if origin in ("theano", "tensorflow", "cntk") and pads_differently(layer, origin, backend()):
            refuse(origin, 'which puts the zeros of padding="same" elsewhere in %s' % layer.name)


def loaded_layers(group, layers, by_name):
    # type: (Any, List[Any], bool) -> List[Any]
    names = set(layer_names(group)) if by_name else None
    return [x for one in layers if names is None or one.name in names for x in inner_layers(one)]


def layer_names(group):
    # type: (Any) -> List[str]
    stored = attributes(group)
    keys = ["layer_names"] if "layer_names" in stored else []
    while keys[:1] != ["layer_names"] and "layer_names%d" % len(keys) in stored:  # A long list is split.
        keys.append("layer_names%d" % len(keys))
    return [text(name) for key in keys for name in stored[key]]


def _pairs(group, layers, by_name):
    # type: (Any, List[Any], bool) -> List[Tuple[str, Any]]
    """Pair the file's names with the layers, as Keras did."""
    names = layer_names(group)
    if by_name:
        return [(layer.name, layer) for layer in layers if layer.name in names]
    names = [name for name in names if len(attributes(group[name]).get("weight_names", [0]))]
    return list(zip(names, [layer for layer in layers if layer.weights]))
