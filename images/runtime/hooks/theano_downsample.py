"""theano.tensor.signal.downsample, as code from 2015 knows it."""

from importlib import import_module

from .. import MYPY

if MYPY:
    from typing import Any  # noqa: F401

_pool = import_module("theano.tensor.signal.pool")

DownsampleFactorMax = _pool.Pool
DownsampleFactorMaxGrad = _pool.MaxPoolGrad
max_pool_2d_same_size = _pool.max_pool_2d_same_size


def max_pool_2d(input, ds, ignore_border=False, st=None, padding=(0, 0), mode="max"):
    # type: (Any, Any, bool, Any, Any, str) -> Any
    return _pool.pool_2d(input, ws=ds, ignore_border=ignore_border, stride=st, pad=padding, mode=mode)


pool_2d = _pool.pool_2d
