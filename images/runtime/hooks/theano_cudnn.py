"""Theano's cuDNN functions as portable ops, for code that calls them where there is no card."""

from __future__ import absolute_import

import functools
from importlib import import_module

from .. import MYPY
from . import no_gpu

if MYPY:
    from typing import Any, Dict  # noqa: F401


def _nnet(name):
    # type: (str) -> Any
    return import_module("theano.tensor.nnet." + name)


def _options(axes, border_mode, subsample, dilation, conv_mode, num_groups):
    # type: (int, Any, Any, Any, str, int) -> Dict[str, Any]
    return {
        "border_mode": border_mode,
        "subsample": tuple(subsample or [1] * axes),
        "filter_dilation": tuple(dilation or [1] * axes),
        "filter_flip": conv_mode == "conv",
        "num_groups": num_groups,
    }


def dnn_conv(img, kerns, border_mode="valid", subsample=None, dilation=None, conv_mode="conv", *_, **hints):
    # type: (Any, Any, Any, Any, Any, str, *Any, **Any) -> Any
    options = _options(img.ndim - 2, border_mode, subsample, dilation, conv_mode, hints.get("num_groups", 1))
    return getattr(_nnet("abstract_conv"), "conv%dd" % (img.ndim - 2))(img, kerns, **options)


def _gradient(kind, one, top, shape, border_mode="valid", subsample=None, dilation=None, *more, **hints):
    # type: (str, Any, Any, Any, Any, Any, Any, *Any, **Any) -> Any
    axes, conv_mode = top.ndim - 2, more[0] if more else hints.get("conv_mode", "conv")
    options = _options(axes, border_mode, subsample, dilation, conv_mode, hints.get("num_groups", 1))
    return getattr(_nnet("abstract_conv"), "AbstractConv%dd_%s" % (axes, kind))(**options)(
        one, top, shape[2:]
    )


def dnn_gradinput(kerns, topgrad, img_shp, *arguments, **options):
    # type: (Any, Any, Any, *Any, **Any) -> Any
    return _gradient("gradInputs", kerns, topgrad, img_shp, *arguments, **options)


def dnn_gradweight(img, topgrad, kerns_shp, *arguments, **options):
    # type: (Any, Any, Any, *Any, **Any) -> Any
    return _gradient("gradWeights", img, topgrad, kerns_shp, *arguments, **options)


def dnn_pool(img, ws, stride=None, mode="max", pad=None):
    # type: (Any, Any, Any, str, Any) -> Any
    axes = img.ndim - 2
    pool = getattr(import_module("theano.tensor.signal.pool"), "pool_%dd" % axes)
    stride, pad = (1,) * axes if stride is None else stride, (0,) * axes if pad is None else pad
    mode = "average_inc_pad" if mode == "average" else mode
    return pool(img, ws, ignore_border=True, stride=stride, pad=pad, mode=mode)


def dnn_batch_normalization_train(inputs, gamma, beta, mode="per-activation", *arguments, **options):
    # type: (Any, Any, Any, str, *Any, **Any) -> Any
    return _nnet("bn").batch_normalization_train(inputs, gamma, beta, mode, *arguments, **options)


def dnn_batch_normalization_test(inputs, gamma, beta, mean, var, mode="per-activation", epsilon=1e-4):
    # type: (Any, Any, Any, Any, Any, str, float) -> Any
    return _nnet("bn").batch_normalization_test(inputs, gamma, beta, mean, var, mode, epsilon)


PORTABLE = {
    "dnn_conv": dnn_conv,
    "dnn_conv3d": dnn_conv,
    "dnn_gradinput": dnn_gradinput,
    "dnn_gradinput3d": dnn_gradinput,
    "dnn_gradweight": dnn_gradweight,
    "dnn_gradweight3d": dnn_gradweight,
    "dnn_pool": dnn_pool,
    "dnn_batch_normalization_train": dnn_batch_normalization_train,
    "dnn_batch_normalization_test": dnn_batch_normalization_test,
}  # type: Dict[str, Any]


def install(gpuarray):
    # type: (Any) -> None
    for name in PORTABLE:
        setattr(gpuarray.dnn, name, _either(gpuarray, getattr(gpuarray.dnn, name), PORTABLE[name]))


def _either(gpuarray, original, portable):
    # type: (Any, Any, Any) -> Any
    @functools.wraps(original)
    def function(*arguments, **options):
        # type: (*Any, **Any) -> Any
        if gpuarray.pygpu_activated:
            return original(*arguments, **options)
        no_gpu.announce("theano-portable-cudnn")
        return portable(*arguments, **options)

    return function
