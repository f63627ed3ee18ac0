"""The comparisons that have left skimage.measure."""

from __future__ import absolute_import, division

from importlib import import_module

import numpy

from ... import MYPY
from ..wrapping import add
from .later_imports import when_imported

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


_SSIM_OPTIONS = ("K1", "K2", "sigma", "use_sample_covariance")


def _metrics():
    # type: () -> Any
    return import_module("skimage.metrics")


def _compare_mse(im1, im2):
    # type: (Any, Any) -> Any
    return _metrics().mean_squared_error(im1, im2)


def _compare_nrmse(im_true, im_test, norm_type="euclidean"):
    # type: (Any, Any, Any) -> Any
    return _metrics().normalized_root_mse(im_true, im_test, normalization=norm_type)


def _compare_psnr(im_true, im_test, data_range=None, dynamic_range=None):
    # type: (Any, Any, Any, Any) -> Any
    span = data_range if dynamic_range is None else dynamic_range
    return _metrics().peak_signal_noise_ratio(im_true, im_test, data_range=span)


def _compare_ssim(
    X, Y, win_size=None, gradient=False, data_range=None, multichannel=False, gaussian_weights=False,
    full=False, **kwargs
):  # fmt: skip
    # type: (Any, Any, Any, Any, Any, Any, Any, Any, **Any) -> Any
    """Later releases keep float32, need the range of floats, and ignore `multichannel`."""
    span = kwargs.get("dynamic_range") or data_range
    if span is None:
        low, high = import_module("skimage.util.dtype").dtype_range[X.dtype.type]
        span = high - low
    options = {name: kwargs[name] for name in _SSIM_OPTIONS if name in kwargs}
    options.update(
        win_size=win_size, gradient=gradient, data_range=span, gaussian_weights=gaussian_weights, full=full
    )
    first, second, compare = (
        X.astype(numpy.float64),
        Y.astype(numpy.float64),
        _metrics().structural_similarity,
    )
    if not multichannel or first.shape != second.shape:
        return compare(first, second, **options)
    channels = [compare(first[..., at], second[..., at], **options) for at in range(first.shape[-1])]
    if not (gradient or full):
        return numpy.mean(channels)
    means, maps = [one[0] for one in channels], zip(*[one[1:] for one in channels])
    return (numpy.mean(means),) + tuple(numpy.stack(one, -1) for one in maps)


def image_metrics(written_for):
    # type: (Release) -> None
    def change(measure):
        # type: (Any) -> None
        for function in (_compare_mse, _compare_nrmse, _compare_psnr, _compare_ssim):
            add(measure, function.__name__[1:], function)

    when_imported("skimage.measure", change)
