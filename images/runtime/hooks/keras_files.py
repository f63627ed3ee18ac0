"""Keras's weight files: what was learnt on one backend is computed the same way, or refused."""

from __future__ import absolute_import, division

import functools
import json
import os
import re
import sys

from .. import MYPY, notices
from ..errors import USAGE, Refusal
from . import guard

if MYPY:
    from typing import Any, Dict, Iterator, List, Tuple  # noqa: F401

SWITCH = "_dlstrata_switch"  # A layer's variable that makes its loop give a state in place of its output.
_GIVES_STATE = "_dlstrata_gives_state"
# A file's attribute: by layer, the places of the inner layers that give a state. See docs/images.md.
_MARK = "dlstrata_state_outputs_1"
_ALLOW = "DLSTRATA_ALLOW_OTHER_BACKEND"
_WINDOWED = re.compile(r"(Separable|Depthwise)?Conv(olution)?[123]D(Transpose)?$|(Max|Average)Pooling[123]D$")


def takes_last_state(keras):
    # type: (str) -> bool
    """Tell whether a release of Keras, as it was published, takes a loop's last state for its output."""
    return [int(part) for part in re.findall(r"\d+", keras)[:3]] >= [2, 2, 3]


def masks_with_first_state(keras):
    # type: (str) -> bool
    """Tell whether a release on TensorFlow gives the first of stacked cells' states at a masked step."""
    return keras in ("2.2.3", "2.2.4")


def gives_state(layer):
    # type: (Any) -> bool
    return bool(vars(layer).get(_GIVES_STATE))


def calling_layer():
    # type: () -> Any
    kind, frame = sys.modules["keras.layers"].Layer, sys._getframe()  # type: Any, Any
    while frame and not isinstance(frame.f_locals.get("self"), kind):
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None


def inner_layers(layer):
    # type: (Any) -> Iterator[Any]
    yield layer
    wrapped = ["forward_layer", "backward_layer"] if hasattr(layer, "forward_layer") else ["layer"]
    inner = getattr(layer, "layers", None) or [getattr(layer, n) for n in wrapped if hasattr(layer, n)]
    for one in inner if isinstance(inner, list) else ():
        if hasattr(one, "get_weights") and type(one).__name__ != "InputLayer":
            for found in inner_layers(one):
                yield found


def padding_before(backend, is_pooling, size, window, stride):
    # type: (str, bool, int, int, int) -> int
    """Return how many of the zeros of `padding="same"` a backend puts before the first value."""
    unused = (size - 1) % stride  # The values after the last window's place.
    if backend == "tensorflow":
        return max(window - 1 - unused, 0) // 2
    if backend == "cntk":
        return max((window - 1) // 2 - unused // 2, 0)
    if is_pooling:
        return window - 2 if window > 2 and window % 2 else window - 1
    return window // 2


def pads_differently(layer, one, other):
    # type: (Any, str, str) -> bool
    kind = next((k.__name__ for k in type(layer).__mro__ if _WINDOWED.match(k.__name__)), "")
    if not kind or getattr(layer, "padding", None) != "same" or one == other:
        return False
    windows = layer.pool_size if "Pooling" in kind else layer.kernel_size
    rates = getattr(layer, "dilation_rate", [1] * len(windows))
    try:
        shape = layer.get_output_shape_at(0) if "Transpose" in kind else layer.get_input_shape_at(0)
    except (AttributeError, RuntimeError, ValueError):  # A wrapper calls it, so it does not know its input.
        shape = [None] * (len(windows) + 2)
    sizes = shape[2:] if getattr(layer, "data_format", "") == "channels_first" else shape[1:-1]
    return any(
        len({padding_before(b, "Pooling" in kind, n, (window - 1) * rate + 1, stride) for b in (one, other)})
        > 1
        for size, window, rate, stride in zip(sizes, windows, rates, layer.strides)
        for n in ([size] if size else range(1, stride + 1))
    )


def install():
    # type: () -> None
    saving = sys.modules.get("keras.engine.saving") or sys.modules["keras.engine.topology"]
    after = {
        "save_weights_to_hdf5_group": lambda _, group, layers, *a, **k: _mark(group, layers),
        "_serialize_model": lambda _, model, file, *a, **k: _mark(file["model_weights"], model.layers),
        "load_weights_from_hdf5_group": lambda _, group, layers, *a, **k: _adopt(group, layers),
        "load_weights_from_hdf5_group_by_name": lambda _, group, layers, *a, **k: _adopt(group, layers, True),
        "_deserialize_model": lambda model, file, *a, **k: _adopt(file["model_weights"], model.layers),
    }  # type: Dict[str, Any]
    for name, action in after.items():
        if hasattr(saving, name):
            setattr(saving, name, _followed_by(getattr(saving, name), action))


def _followed_by(original, action):
    # type: (Any, Any) -> Any
    @functools.wraps(original)
    def both(*arguments, **options):
        # type: (*Any, **Any) -> Any
        result = original(*arguments, **options)
        with guard.stopping():
            action(result, *arguments, **options)
        return result

    return both


def _backend():
    # type: () -> str
    return str(sys.modules["keras.backend"].backend())


def _attributes(group):
    # type: (Any) -> Any
    """From 2.2.3 on, Keras may wrap a group in a class of its own, which reads attributes as items."""
    return group if type(group).__name__ == "H5Dict" else group.attrs


def _text(value):
    # type: (Any) -> str
    return str(value.decode("utf-8") if isinstance(value, bytes) and not isinstance(value, str) else value)


def _mark(group, layers):
    # type: (Any, List[Any]) -> None
    if _backend() == "cntk" or any(SWITCH in vars(x) for one in layers for x in inner_layers(one)):
        places = {one.name: [n for n, x in enumerate(inner_layers(one)) if gives_state(x)] for one in layers}
        _attributes(group)[_MARK] = json.dumps({k: v for k, v in places.items() if v}).encode()


def _adopt(group, layers, by_name=False):
    # type: (Any, List[Any], bool) -> None
    stored = _attributes(group)
    origin = _text(stored.get("backend", _backend()))
    marks = json.loads(_text(stored[_MARK])) if _MARK in stored else None
    version = _text(stored.get("keras_version", ""))
    for name, layer in _pairs(group, layers, by_name):
        for place, inner in enumerate(inner_layers(layer)):
            is_state = _gave_state(inner, origin, version) if marks is None else place in marks.get(name, ())
            _set_output(inner, is_state, origin)
    names = set(_names(group)) if by_name else None
    for layer in (x for one in layers if names is None or one.name in names for x in inner_layers(one)):
        if origin in ("theano", "tensorflow", "cntk") and pads_differently(layer, origin, _backend()):
            _refuse(origin, 'which puts the zeros of padding="same" elsewhere in %s' % layer.name)


def _names(group):
    # type: (Any) -> List[str]
    stored = _attributes(group)
    keys = ["layer_names"] if "layer_names" in stored else []
    while keys[:1] != ["layer_names"] and "layer_names%d" % len(keys) in stored:  # A long list is split.
        keys.append("layer_names%d" % len(keys))
    return [_text(name) for key in keys for name in stored[key]]


def _pairs(group, layers, by_name):
    # type: (Any, List[Any], bool) -> List[Tuple[str, Any]]
    """Pair the file's names with the layers, as Keras did."""
    names = _names(group)
    if by_name:
        return [(layer.name, layer) for layer in layers if layer.name in names]
    names = [name for name in names if len(_attributes(group[name]).get("weight_names", [0]))]
    return list(zip(names, [layer for layer in layers if layer.weights]))


def _gave_state(layer, origin, keras):
    # type: (Any, str, str) -> bool
    """Tell whether a layer gave a state in place of its output, in a Keras that was not corrected."""
    if origin == "tensorflow":
        return _backend() == origin and SWITCH in vars(layer) and masks_with_first_state(keras)
    if origin != "cntk" or not takes_last_state(keras):
        return False
    if not hasattr(layer, "cell"):
        return _backend() == origin and SWITCH in vars(layer)
    return not (type(layer.cell).__name__ in ("SimpleRNNCell", "GRUCell") or layer.unroll)


def _set_output(layer, is_state, origin):
    # type: (Any, bool, str) -> None
    if is_state == gives_state(layer):
        return
    vars(layer)[_GIVES_STATE] = is_state
    if is_state and (origin != _backend() or SWITCH not in vars(layer)):
        _refuse(origin, "where %s gave a state in place of its output" % layer.name)
    elif SWITCH in vars(layer):
        value = sys.modules["numpy"].asarray(is_state, "float32")
        sys.modules["keras.backend"].set_value(vars(layer)[SWITCH], value)
        message = (
            "These weights were trained while Keras on %s made a recurrent layer give a state in place of "
            "its output. So the layers that got them do the same." % origin
        )
        notices.announce([message] if is_state else [])


def _refuse(origin, how):
    # type: (str, str) -> None
    if os.environ.get(_ALLOW) != "1":
        release = " and Keras 2.2.4" if origin == _backend() else ""
        raise Refusal(
            USAGE,
            "These weights were trained on %s, %s. They would give other numbers here. Use the mode %s-cpu "
            "or %s-gpu%s, or set %s=1 if they are only a start for more training."
            % (origin, how, origin, origin, release, _ALLOW),
        )
