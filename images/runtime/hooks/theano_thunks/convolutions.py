"""Keeps cuDNN's convolutions from asking the driver for the free memory, unless they choose an algorithm."""

from __future__ import absolute_import

from theano.gof import COp
from theano.gpuarray import dnn

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401

_ALWAYS = "maxfree = c_get_largest_free_block_size(c);"
_IF_NEEDED = "maxfree = params->choose_algo ? c_get_largest_free_block_size(c) : 0;"


def _load_c_code(op, files):
    # type: (Any, Any) -> None
    COp.load_c_code(op, files)
    op.func_codes = [code.replace(_ALWAYS, _IF_NEEDED) for code in op.func_codes]
    op.code_sections = {name: code.replace(_ALWAYS, _IF_NEEDED) for name, code in op.code_sections.items()}


def install():
    # type: () -> None
    for kind in (dnn.GpuDnnConv, dnn.GpuDnnConvGradW, dnn.GpuDnnConvGradI):
        kind.load_c_code = _load_c_code
