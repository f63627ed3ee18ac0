"""Which nodes TensorFlow 2 can run."""

from tensorflow.core.framework import kernel_def_pb2, op_def_pb2
from tensorflow.python import pywrap_tensorflow as native
from tensorflow.python.util.compat import as_bytes, as_str

from .. import MYPY
from .library import api, call, take_buffer

if MYPY:
    from typing import Any, Dict, List, Set, Tuple  # noqa: F401

# TensorFlow 2 keeps a kernel for these that only fails.
_WITHDRAWN = ("LMDBReader", "LMDBDataset", "ExperimentalLMDBDataset")
_known = {}  # type: Dict[str, Tuple[List[Any], List[Any]]]
_ops_in_2 = set()  # type: Set[str]


def only_in_1(node):
    # type: (Any) -> bool
    """Tell whether TensorFlow 2 lacks the node's op, or the CPU kernel that 1.15 has for its types."""
    if node.op not in _WITHDRAWN and any(_fits(kernel, node) for kernel in _kernels(node.op)[1]):
        return False
    return has_kernel_in_1(node) or not _is_known_to_2(node.op)


def has_kernel_in_1(node):
    # type: (Any) -> bool
    return any(_fits(kernel, node) for kernel in _kernels(node.op)[0])


def _is_known_to_2(op):
    # type: (str) -> bool
    if op not in _ops_in_2:  # A library of custom ops may have been loaded since.
        _ops_in_2.update(one.name for one in op_def_pb2.OpList.FromString(take_buffer(api.GetAllOpList())).op)
    return op in _ops_in_2


def _kernels(op):
    # type: (str) -> Tuple[List[Any], List[Any]]
    """Return the op's kernels in TensorFlow 1.15 and in TensorFlow 2."""
    if op not in _known:
        buffer = native.TF_GetRegisteredKernelsForOp(as_str(op))
        old = _parse(native.TF_GetBuffer(buffer))
        native.TF_DeleteBuffer(buffer)
        _known[op] = old, _parse(take_buffer(call(api.GetRegisteredKernelsForOp, as_bytes(op))))
    return _known[op]


def _parse(data):
    # type: (bytes) -> List[Any]
    """Return each CPU kernel's label, and the types that it allows, by attribute."""
    return [
        (kernel.label, [(limit.name, set(limit.allowed_values.list.type)) for limit in kernel.constraint])
        for kernel in kernel_def_pb2.KernelList.FromString(data).kernel
        if kernel.device_type in ("CPU", "DEFAULT")
    ]


def _fits(kernel, node):
    # type: (Any, Any) -> bool
    label, limits = kernel
    if label != (as_str(node.attr["_kernel"].s) if "_kernel" in node.attr else ""):
        return False
    # An attribute that the node lacks is one that came after 1.15, and has its default.
    values = ((node.attr[name], allowed) for name, allowed in limits if name in node.attr)
    return all(
        allowed.issuperset([value.type] if value.type else value.list.type) for value, allowed in values
    )
