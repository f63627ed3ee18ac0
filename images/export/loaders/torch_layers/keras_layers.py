"""Keras's layers that have no window and no loop. Each function gets the walk, the layer and its inputs."""

from __future__ import absolute_import, division

import functools

import numpy as np

from ... import MYPY
from ..keras_model import release
from ..model import listed
from ..network import Entry, require
from . import common

if MYPY:
    from typing import Any, Dict  # noqa: F401

    from ..network import Value  # noqa: F401
    from .keras_walk import Walk  # noqa: F401

_ACTIVATIONS = ("linear", "relu", "tanh", "sigmoid", "hard_sigmoid", "softmax", "softplus", "softsign")
_ACTIVATIONS += ("elu", "selu", "exponential")  # type: ignore[assignment]
_MERGES = {
    "Add": "sum",
    "Subtract": "difference",
    "Multiply": "mul",
    "Average": "ave",
    "Concatenate": "concat",
}
_MERGES.update(Maximum="max", Minimum="min")


def setting(layer, *names):
    # type: (Any, *str) -> Any
    """Return the first of these attributes that a layer has. Keras 2 renamed most of them."""
    return next((getattr(layer, name) for name in names if hasattr(layer, name)), None)


def bias_of(layer):
    # type: (Any) -> Any
    return setting(layer, "b", "bias") if setting(layer, "use_bias", "bias") is not False else None


def activation(function):
    # type: (Any) -> str
    name = getattr(function, "__name__", "")
    require(
        name in _ACTIVATIONS
        and function.__module__.endswith(".activations")
        and "keras" in function.__module__
    )
    return str(name)


def is_last(layer):
    # type: (Any) -> bool
    return setting(layer, "data_format", "dim_ordering") not in ("channels_first", "th")


def _dense(walk, layer, x):
    # type: (Walk, Any, Value) -> Value
    made = common.linear(walk.net, x, setting(layer, "kernel", "W"), bias_of(layer))
    return common.activated(walk.net, made, activation(layer.activation))


def _dropout(walk, layer, x):
    # type: (Walk, Any, Value) -> Value
    kind, share = type(layer).__name__, float(setting(layer, "rate", "p"))
    if kind.startswith("Spatial"):
        return walk.net.call("Dropout%sd" % kind[-2], [walk.net.channels_first(x, is_last(layer))], p=share)
    shape = getattr(layer, "noise_shape", None)
    if shape is None:
        return walk.net.call(kind, [x], p=share)
    require(kind == "Dropout" and isinstance(shape, (list, tuple)))
    return walk.net.call(
        "SharedDropout", [walk.net.plain(x)], p=share, dims=[n for n, s in enumerate(shape) if s == 1]
    )


def _batch_norm(walk, layer, x):
    # type: (Walk, Any, Value) -> Value
    axes, mode, backend = listed(layer.axis), getattr(layer, "mode", 0), walk.keras.backend
    require(len(axes) == 1 and mode != 1 and not getattr(layer, "renorm", False))
    mean, spread = (
        setting(layer, "moving_mean", "running_mean"),
        setting(layer, "moving_variance", "running_std"),
    )
    epsilon = float(layer.epsilon)

    def variance(array):
        # type: (Any) -> Any
        """What Keras 1 keeps in running_std, and where it adds epsilon, varies with its release."""
        if hasattr(layer, "moving_variance"):
            return array
        if not hasattr(backend, "batch_normalization"):
            return (array + epsilon) ** 2 - epsilon
        rows = (np.ones_like(array), np.zeros_like(array), array)
        ones, zeros, own = (backend.reshape(backend.variable(one), (1, len(one))) for one in rows)
        x = backend.variable(np.ones((2, len(array))))
        return (
            backend.eval(backend.batch_normalization(x, zeros, own, zeros, ones, epsilon))[0] ** -2 - epsilon
        )

    # A frozen layer normalises by its batch, but by its averages in TensorFlow 2.
    # From 2.1.3 on, it does not update them.
    weights = [one for one in (layer.gamma, layer.beta) if one is not None]
    is_frozen = not (any(map(walk.net.learns, weights)) if weights else layer.trainable)
    require(not (is_frozen and release(walk.keras) >= [2, 4]))
    is_kept = is_frozen and release(walk.keras) >= [2, 1, 3]
    settings = {"eps": epsilon, "momentum": 0.0 if is_kept else round(1 - float(layer.momentum), 9)}
    statistics = {"running_mean": Entry([mean], None, False), "running_var": Entry([spread], variance, False)}
    if mode == 2:
        settings, statistics = {"eps": epsilon, "track_running_stats": False}, {}
    size = len(walk.net.framework.value(mean))
    return common.batch_norm(walk.net, x, axes[0], size, [layer.gamma, layer.beta], statistics, **settings)


def _embedding(walk, layer, x):
    # type: (Walk, Any, Value) -> Value
    require(not getattr(layer, "dropout", 0))
    made = common.embedding(walk.net, x, setting(layer, "embeddings", "W"))
    made.mask = walk.net.apply("differs", walk.net.plain(x), other=0) if layer.mask_zero else None
    return made


def _masking(walk, layer, x):
    # type: (Walk, Any, Value) -> Value
    net, x = walk.net, walk.net.plain(x)
    mask = net.apply("any", net.apply("differs", x, other=float(layer.mask_value)))
    made = net.apply("masked", x, mask)
    made.mask = mask
    return made


def _merge(walk, layer, *given):
    # type: (Walk, Any, *Value) -> Value
    mode, net = _MERGES.get(type(layer).__name__) or layer.mode, walk.net
    require(mode in _MERGES.values() and len({len(one.shape) for one in given}) == 1)
    values = net.alike(given)
    if mode == "concat":
        return net.apply("cat", *values, dim=net.axis(values[0], setting(layer, "axis", "concat_axis")))
    made = functools.reduce(functools.partial(net.apply, "sum" if mode == "ave" else mode), values)
    return net.apply("scale", made, factor=1 / len(values)) if mode == "ave" else made


def _flatten(walk, layer, x):
    # type: (Walk, Any, Value) -> Value
    x = walk.net.plain(x)
    return walk.net.apply("flatten", x if is_last(layer) else walk.net.apply("channels_last", x))


def _prelu(walk, layer, x):
    # type: (Walk, Any, Value) -> Value
    slopes = setting(layer, "alphas", "alpha")
    shape = list(walk.net.framework.value(slopes).shape)
    if np.prod(shape) in (shape[0], shape[-1]):  # There is one for each channel.
        x = walk.net.channels_first(x, len(shape) > 1 and np.prod(shape) != shape[0])
        return walk.net.call(
            "PReLU", [x], {"weight": Entry([slopes], np.ravel)}, num_parameters=np.prod(shape)
        )
    return walk.net.call("ElementwisePReLU", [walk.net.plain(x)], {"weight": Entry([slopes])}, shape=shape)


def _relu(walk, layer, x):
    # type: (Walk, Any, Value) -> Value
    require(not (getattr(layer, "negative_slope", 0) or getattr(layer, "threshold", 0)))
    made = walk.net.apply("relu", x)
    return made if layer.max_value is None else walk.net.apply("at_most", made, max=float(layer.max_value))


def _softmax(walk, layer, x):
    # type: (Walk, Any, Value) -> Value
    require(isinstance(layer.axis, int) and not x.mask)
    return walk.net.apply("softmax", x, dim=walk.net.axis(x, layer.axis))


def _time_distributed(walk, layer, x):
    # type: (Walk, Any, Value) -> Value
    net, inner = walk.net, layer.layer
    if type(inner).__name__ == "Dense":
        return _dense(walk, inner, x)
    x = net.plain(x)
    steps = net.apply("join_steps", x)
    steps.shape = [None] + x.shape[2:]
    (made,) = walk.translated(inner, [steps])
    require(made.mask is None)
    return net.apply("split_steps", net.plain(made), x)


LAYERS = {
    "Dense": _dense,
    "TimeDistributedDense": _dense,
    "Activation": lambda walk, layer, x: common.activated(walk.net, x, activation(layer.activation)),
    "LeakyReLU": lambda walk, layer, x: walk.net.apply(
        "leaky_relu", x, negative_slope=round(float(layer.alpha), 7)
    ),
    "ELU": lambda walk, layer, x: walk.net.apply("elu", x, alpha=float(layer.alpha)),
    "PReLU": _prelu,
    "ReLU": _relu,
    "Softmax": _softmax,
    "GaussianNoise": lambda walk, layer, x: walk.net.call(
        "GaussianNoise", [x], std=setting(layer, "stddev", "sigma")
    ),
    "BatchNormalization": _batch_norm,
    "BatchNormalizationV1": _batch_norm,
    "Embedding": _embedding,
    "Masking": _masking,
    "Flatten": _flatten,
    "Reshape": lambda walk, layer, x: walk.net.apply(
        "reshape", walk.net.plain(x), shape=list(layer.target_shape)
    ),
    "Permute": lambda walk, layer, x: walk.net.apply(
        "permute", walk.net.plain(x), dims=[0] + list(layer.dims)
    ),
    "RepeatVector": lambda walk, layer, x: walk.net.apply("repeat", x, count=layer.n),
    "TimeDistributed": _time_distributed,
}  # type: Dict[str, Any]
LAYERS.update(dict.fromkeys(list(_MERGES) + ["Merge"], _merge))
LAYERS.update(dict.fromkeys(["SpatialDropout%dD" % n for n in (1, 2, 3)], _dropout))
LAYERS.update(dict.fromkeys(("Dropout", "AlphaDropout", "GaussianDropout"), _dropout))
