"""Lets a function's elementwise loops wait for each other, so that they share a launch.

Every other node is guarded: it first launches the waiting loops if it could touch what they do. Under a
profiler, a debugging mode or another linker, and with several cards in one function, no loop waits.
"""

from __future__ import absolute_import

import theano
from theano.compile import ops
from theano.gof import vm
from theano.gpuarray.elemwise import GpuDimShuffle
from theano.gpuarray.type import GpuArrayType
from theano.ifelse import IfElse

from ... import MYPY
from . import extension, kernel
from .extension import Recipe

if MYPY:
    from typing import Any, List  # noqa: F401

# They read no element of an array on the card.
_VIEWS = (ops.Shape, ops.Shape_i, ops.Rebroadcast, ops.ViewOp, ops.SpecifyShape, theano.tensor.opt.Assert)
# Any other type, such as a list, might hide an array.
_PLAIN_TYPES = (GpuArrayType, theano.tensor.TensorType, theano.scalar.Scalar, theano.gof.type.CDataType)


class _Machine(vm.CVM):  # type: ignore[misc]
    """Theano's machine. gpu.cpp makes its call end with a launch."""


def _is_usual(linker):
    # type: (Any) -> bool
    watchers = [linker.callback, linker.callback_input, getattr(linker, "profile", None)]
    watchers += [theano.config.profile, theano.config.print_global_stats]
    return bool(linker.use_cloop) and not any(watchers)


def _guarded(node, thunk, storage_map, compute_map):
    # type: (Any, Any, Any, Any) -> Any
    op, types = node.op, [one.type for one in node.inputs + node.outputs]
    is_known = hasattr(thunk, "cthunk") and type(op).__module__.startswith("theano.")
    if hasattr(thunk, "recipe") or (is_known and _only_views(op)):
        return thunk
    if type(op) is IfElse and op.as_view:
        guard = Recipe("gpu", "unknown", [], [compute_map[one] for one in node.inputs])
    elif not is_known or not all(isinstance(kind, _PLAIN_TYPES) for kind in types):
        guard = Recipe("gpu", "unknown", [])
    elif any(isinstance(kind, GpuArrayType) for kind in types):
        overwritten = {i for inputs in getattr(op, "destroy_map", {}).values() for i in inputs}
        guard = Recipe("gpu", "compiled", [i in overwritten for i in range(len(node.inputs))], thunk.cthunk)
    else:
        return thunk
    return guard.thunk(node, storage_map, compute_map, thunk, thunk.lazy)


def _only_views(op):
    # type: (Any) -> bool
    return type(op) in _VIEWS or (type(op) is GpuDimShuffle and op.inplace)


def install():
    # type: () -> None
    original = vm.VM_Linker.make_vm

    def make_vm(linker, nodes, thunks, inputs, outputs, storage_map, clear, computed, compute_map, updated):
        # type: (Any, List[Any], List[Any], Any, Any, Any, Any, Any, Any, Any) -> Any
        recipes = [thunk.recipe for thunk in thunks if hasattr(thunk, "recipe")]
        loops = [loop for recipe in recipes if recipe.module == "gpu" for loop in recipe.extra[1:]]
        contexts = {one.type.context for one in storage_map if isinstance(one.type, GpuArrayType)}
        shares = loops and len(contexts) == 1 and _is_usual(linker)
        if shares:
            thunks = [_guarded(node, thunk, storage_map, compute_map) for node, thunk in zip(nodes, thunks)]
        machine = original(
            linker, nodes, thunks, inputs, outputs, storage_map, clear, computed, compute_map, updated
        )
        if shares:
            extension.load("gpu").take_over(_Machine)
            machine.__class__ = _Machine
            kernel.share(loops, contexts.pop())
        return machine

    vm.VM_Linker.make_vm = make_vm
