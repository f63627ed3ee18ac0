"""Corrects the gradient of Theano's average and sum pooling on a GPU.

The published kernels read the first channel's gradient for sums and in 3-D, and always count the padding.
"""

import copy

from .. import MYPY

if MYPY:
    from typing import Any  # noqa: F401

_AXES = {"d": "depth", "h": "height", "w": "width"}
_WIDTH = "({0}end - {0}start)"
# A start is unsigned, and wraps around where the window begins in the padding.
_WIDTH_COUNTED = (
    "(inc_pad ? {0}end - {0}start : min({0}end, {1}) - (p{0} * stride_{0} < pad_{0} ? 0 : {0}start))"
)


def install(gpuarray):
    # type: (Any) -> None
    kind = gpuarray.pool.GpuAveragePoolGrad
    kernels, version = kind.gpu_kernels, kind.c_code_cache_version
    kind.gpu_kernels = lambda op, node, name: [_corrected(kernel) for kernel in kernels(op, node, name)]
    kind.c_code_cache_version = lambda op: version(op) + (1,)

    def without_sums(cls, mode="max"):
        # type: (Any, str) -> Any
        """cuDNN has no sums, and yet Theano's optimiser asks it for their gradient."""
        if mode != "sum":
            return object.__new__(cls)
        return lambda images, _, *rest: kind(True, mode, images.ndim - 2)(images, *rest)

    gpuarray.dnn.GpuDnnPoolGrad.__new__ = staticmethod(without_sums)


def _corrected(kernel):
    # type: (Any) -> Any
    row = "(pd*pooled_height + ph)" if "3d" in kernel.name else "ph"
    mended = copy.copy(kernel)
    mended.code = kernel.code.replace("gz[ph*", "gz_slice[%s*" % row)
    for letter, size in _AXES.items():
        mended.code = mended.code.replace(_WIDTH.format(letter), _WIDTH_COUNTED.format(letter, size))
    return mended
