"""Edits the host's side of Theano's GPU convolutions. The kernels and the libraries' calls stay the same."""

from __future__ import absolute_import

from theano.gof import COp
from theano.gpuarray import blas, dnn

from ... import MYPY

if MYPY:
    from typing import Any, List, Tuple  # noqa: F401

# Each call asked the driver for the free memory, which only the choice of an algorithm needs.
_WITH_CUDNN = [("maxfree = c_get_largest_free", "maxfree = !params->choose_algo ? 0 : c_get_largest_free")]

# Each sample was unfolded by a launch of its own. The kernels can take several samples for one with more
# channels. Every sample's columns stay aligned to 16 bytes, since cuBLAS picks its kernel by that.
_COLUMNS = """
    const size_t col_size = col_dim[0] * col_dim[1];
    const size_t col_bytes = col_size * gpuarray_get_elsize(bottom->ga.typecode), most_bytes = 4 << 20;
    size_t together = !col_bytes || col_bytes % 16 || col_bytes > most_bytes ? 1 : most_bytes / col_bytes;
    if (batchSize && together > batchSize) together = batchSize;
    const size_t wide[2] = {together * col_dim[0], col_dim[1]};
    PyGpuArrayObject* col = pygpu_empty(2, wide, bottom->ga.typecode, GA_C_ORDER, bottom->context, Py_None);
    if (!col) PyErr_Clear(), together = 1;
    if (!col) col ="""
_WITHOUT_CUDNN = [
    ("\n    PyGpuArrayObject* col =", _COLUMNS),
    ("g * group_col_stride", "n % together * col_size + g * group_col_stride"),
    (
        "err = im2col(&bottom->ga, n * batch_bottom_stride,",
        "err = n % together ? 0 : im2col(&bottom->ga, n * batch_bottom_stride,"
        " (batchSize - n < together ? batchSize - n : together) *",
    ),
    (
        "err = col2im(&col->ga,",
        "err = (n + 1) % together && n + 1 < batchSize ? 0 : col2im(&col->ga, (n % together + 1) *",
    ),
    ("&bottom->ga, n * batch_bottom_stride);", "&bottom->ga, (n - n % together) * batch_bottom_stride);"),
]


def _edit(kind, changes):
    # type: (Any, List[Tuple[str, str]]) -> None
    """Make all of the changes, or none if a release of Theano has other code."""
    version = kind.c_code_cache_version

    def changed(code):
        # type: (str) -> str
        for old, new in changes:
            code = code.replace(old, new)
        return code

    def load_c_code(op, files):
        # type: (Any, Any) -> None
        COp.load_c_code(op, files)
        if all(old in "".join(op.code_sections.values()) for old, _ in changes):
            op.func_codes = [changed(code) for code in op.func_codes]
            op.code_sections = {name: changed(code) for name, code in op.code_sections.items()}

    kind.load_c_code = load_c_code
    kind.c_code_cache_version = lambda op: (version(op), COp.c_code_cache_version(op))


def install():
    # type: () -> None
    for kind in (dnn.GpuDnnConv, dnn.GpuDnnConvGradW, dnn.GpuDnnConvGradI):
        _edit(kind, _WITH_CUDNN)
    _edit(blas.BaseGpuCorrMM, _WITHOUT_CUDNN)
