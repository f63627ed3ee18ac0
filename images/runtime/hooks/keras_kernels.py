"""Theano flips a convolution's kernel and the other backends do not. A kernel that is reversed is refused.

Keras 2 turns the kernels of a file that names its backend, and Keras 1 named none. They are not turned here
either, since the backend that wrote a converted file is not the one that it is meant for.
"""

from __future__ import absolute_import

import io
import os
import re
import sys
import zlib

import numpy as np

from .. import MYPY
from . import keras_files
from .keras_files import attributes, text
from .keras_layers import backend, follow, inner_layers, refuse

if MYPY:
    from typing import Any, Dict, List, Optional, Tuple  # noqa: F401

_CONVOLUTION = re.compile(r"(Conv|Convolution|ConvLSTM)[123]D$")
_CONVERSION = re.compile(r"convert_\w*kernel|::-1\s*,\s*::-1|\b(rot90|flipud|np\.flip)\(")
_NAMED = re.compile(r"(?<![a-z])(th|tf)[_-]kernels")  # Keras's own downloads are named so.
_KERAS_ITSELF = re.compile(r"/keras/(engine/|models\.py)|/dlstrata_runtime/")
_REVERSED = "_dlstrata_reversed"  # A layer's attribute: the wrong kernel's checksum, and the file's backend.
_CHECKED = "_dlstrata_checked"  # A model's attribute: how many loads there had been at its last check.
_loads = [0]


def install():
    # type: () -> None
    keras_files.after_loading(_note)
    makers = ["_make_%s_function" % name for name in ("predict", "test", "train")]
    follow(sys.modules["keras.engine.training"].Model, dict.fromkeys(makers, _before_computing))


def _note(group, layers, by_name):
    # type: (Any, List[Any], bool) -> None
    """Remember which kernels would be wrong. Code that converts them is given time until its model runs."""
    loaded = [one for one in keras_files.loaded_layers(group, layers, by_name) if _is_flipped_by_theano(one)]
    for layer in loaded:
        vars(layer).pop(_REVERSED, None)
    origin = _origin(group) if loaded else None
    converts = bool(origin) and _code_converts()
    if origin is None or (origin == backend() and not converts):
        return
    is_other_way = (origin == "theano") != (backend() == "theano")
    may_be_turned = "backend" in attributes(group) and origin != backend()
    stored = [np.asarray(one) for one in _arrays(group)] if may_be_turned else []
    for layer, kernel in zip(loaded, _kernels(loaded)):
        flipped = _flipped(layer, kernel)
        is_turned = any(x.shape == kernel.shape and (x.astype(kernel.dtype) == flipped).all() for x in stored)
        if not np.array_equal(kernel, flipped):
            vars(layer)[_REVERSED] = (_checksum(kernel if is_other_way != is_turned else flipped), origin)
    _loads[0] += 1
    if not converts:
        _check(loaded)


def _before_computing(_, model):
    # type: (None, Any) -> None
    # Loading a whole model also makes its training function, before the code could convert anything.
    is_loading = sys._getframe(2).f_code.co_name in ("load_model", "_deserialize_model")
    if vars(model).get(_CHECKED, 0) != _loads[0] and not is_loading:
        vars(model)[_CHECKED] = _loads[0]
        _check(list(inner_layers(model)))


def _check(layers):
    # type: (List[Any]) -> None
    layers = [one for one in layers if _REVERSED in vars(one)]
    for layer, kernel in zip(layers, _kernels(layers)):
        wrong, origin = vars(layer).get(_REVERSED, (None, ""))  # A shared layer may come twice.
        if _checksum(kernel) == wrong and origin != backend():
            refuse(origin, "which applies the kernel of %s the other way round" % layer.name)
        elif _checksum(kernel) == wrong:
            other = "tensorflow" if origin == "theano" else "theano"
            refuse(origin, "and the code turns the kernel of %s for another backend" % layer.name, other)
        vars(layer).pop(_REVERSED, None)


def _origin(group):
    # type: (Any) -> Optional[str]
    stored = attributes(group)
    if "backend" in stored:
        return (
            text(stored["backend"]) if text(stored["backend"]) in ("theano", "tensorflow", "cntk") else None
        )
    file = getattr(vars(group).get("data", group), "file", None)
    named = _NAMED.search(os.path.basename(getattr(file, "filename", "")).lower())
    if named:
        return "theano" if named.group(1) == "th" else "tensorflow"
    # TensorFlow ends its variables' names in :0.
    return "tensorflow" if any(weight.endswith(":0") for _, weight in _weight_names(group)) else "theano"


def _weight_names(group):
    # type: (Any) -> List[Tuple[str, str]]
    names = keras_files.layer_names(group)
    return [(name, text(one)) for name in names for one in attributes(group[name]).get("weight_names", ())]


def _arrays(group):
    # type: (Any) -> List[Any]
    return [x for x in (group[name][weight] for name, weight in _weight_names(group)) if len(x.shape) > 2]


def _code_converts():
    # type: () -> bool
    """Tell whether the project's modules, or those that are loading the weights, may turn kernels."""
    modules = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    paths = {re.sub(r"\.pyc$", ".py", path) for path in modules if isinstance(path, str)}
    paths = {path for path in paths if not re.search(r"/lib/python\d|^/opt/dlstrata/", path)}
    frame, names = sys._getframe(), []  # type: Any, List[str]
    while frame:
        if not _KERAS_ITSELF.search(frame.f_code.co_filename):
            paths.add(frame.f_code.co_filename)
            names += frame.f_code.co_names  # A notebook's cell has no file.
        frame = frame.f_back
    sources = (_source(path) for path in paths if path.endswith(".py") and os.access(path, os.R_OK))
    return bool(_CONVERSION.search(" ".join(names))) or any(_CONVERSION.search(one) for one in sources)


def _source(path):
    # type: (str) -> str
    with io.open(path, encoding="latin-1") as stream:
        return stream.read()


def _is_flipped_by_theano(layer):
    # type: (Any) -> bool
    kinds = [kind.__name__ for kind in type(layer).__mro__]
    # Keras's Theano backend turns a depthwise kernel back by itself.
    is_convolution = any(_CONVOLUTION.match(kind) for kind in kinds) and "DepthwiseConv2D" not in kinds
    return is_convolution and bool(hasattr(layer, "W") or getattr(layer, "weights", None))


def _kernels(layers):
    # type: (List[Any]) -> List[Any]
    module = sys.modules["keras.backend"]
    variables = [one.W if hasattr(one, "W") else one.weights[0] for one in layers]
    if hasattr(module, "batch_get_value"):
        return list(module.batch_get_value(variables))
    return [module.get_value(one) for one in variables]


def _flipped(layer, kernel):
    # type: (Any, Any) -> Any
    is_keras_1 = hasattr(layer, "nb_filter")
    is_last = getattr(layer, "dim_ordering", "") == "tf" or kernel.shape[:2] == (
        getattr(layer, "filter_length", 0),
        1,
    )
    channels = (slice(None),) * (2 if is_keras_1 and not is_last else 0)
    return kernel[channels + (slice(None, None, -1),) * (kernel.ndim - 2)]


def _checksum(kernel):
    # type: (Any) -> int
    return zlib.crc32(kernel.tobytes())
