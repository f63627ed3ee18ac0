"""Autograd Functions, above all those of the first style, whose instances are called."""

from __future__ import absolute_import

import torch
from torch.autograd import Function
from torch.autograd.function import BackwardCFunction, once_differentiable

from ... import MYPY
from ..callers import is_old_module
from ..wrapping import for_old_code

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


class LegacyFunction(Function):  # type: ignore[misc]
    """Runs an instance's forward and backward, and lends it the context of the call."""

    @staticmethod
    def forward(context, function, *inputs):
        # type: (Any, Any, *Any) -> Any
        context.function, context.kinds = function, _kinds(inputs)
        vars(function)["needs_input_grad"] = context.needs_input_grad[1:]
        outputs = function.forward(*inputs)
        for name in ("to_save", "dirty_tensors", "non_differentiable"):
            if getattr(function, name, None) is not None:
                setattr(context, name, getattr(function, name))
                setattr(function, name, None)
        if not isinstance(outputs, tuple):
            return _own(outputs, inputs, context)
        return tuple(_own(each, inputs, context) for each in outputs)

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator]
    def backward(context, *gradients):
        # type: (Any, *Any) -> Any
        state = vars(context.function)
        state.update(needs_input_grad=context.needs_input_grad[1:], saved_tensors=context.saved_tensors)
        try:
            results = context.function.backward(*gradients)
        finally:
            del state["saved_tensors"]
        return (None,) + _with_zeros(results, context.kinds)


def _kinds(inputs):
    # type: (Any) -> Any
    """Describe each input that needs a gradient, by its place."""
    needed = [
        pair for pair in enumerate(inputs) if isinstance(pair[1], torch.Tensor) and pair[1].requires_grad
    ]
    return {place: (each.shape, each.dtype, each.device) for place, each in needed if not each.is_sparse}


def _with_zeros(results, kinds):
    # type: (Any, Any) -> Any
    """None stood for zeros, which lets an optimiser's decay and momentum act."""
    results = list(results) if isinstance(results, tuple) else [results]
    for place, (shape, dtype, device) in kinds.items():
        if place < len(results) and results[place] is None:
            results[place] = torch.zeros(shape, dtype=dtype, device=device)
    return tuple(results)


def _own(output, inputs, context):
    # type: (Any, Any, Any) -> Any
    """Let code write to an output that is an input, or a view of one, as it then could."""
    marked = tuple(context.to_save or ()) + tuple(context.dirty_tensors or ())
    if any(output is each for each in marked + tuple(context.non_differentiable or ())):
        return output
    is_alias = isinstance(output, torch.Tensor) and (
        output._base is not None or any(output is x for x in inputs)
    )
    return output.detach() if is_alias else output


def _lent(name):
    # type: (str) -> property
    def get(self):
        # type: (Any) -> Any
        return vars(self).get(name, ())

    return property(get)


def legacy_functions(written_for):
    # type: (Release) -> None
    # A Function of the later style never has instances, so PyTorch's own do not meet these.
    Function.needs_input_grad = _lent("needs_input_grad")
    Function.saved_tensors = Function.saved_variables = _lent("saved_tensors")
    for_old_code(Function, "__call__", lambda inner, self, *inputs: LegacyFunction.apply(self, *inputs))
    if "__init__" in vars(Function):  # It only warns.
        for_old_code(Function, "__init__", lambda inner, self, *args, **kwargs: None)


def none_as_zeros(written_for):
    # type: (Release) -> None
    own, backward = vars(Function).get("apply"), BackwardCFunction.apply

    def apply(kind, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        outputs = (own.__get__(None, kind) if own else super(Function, kind).apply)(*args, **kwargs)
        if is_old_module(kind.__module__):
            for output in outputs if isinstance(outputs, tuple) else (outputs,):
                node = getattr(output, "grad_fn", None)
                if getattr(node, "_forward_cls", None) is kind:
                    vars(node)["_input_kinds"] = _kinds(args)
                    break
        return outputs

    def apply_backward(node, *gradients):
        # type: (Any, *Any) -> Any
        results, kinds = backward(node, *gradients), vars(node).get("_input_kinds")
        return _with_zeros(results, kinds) if kinds else results

    Function.apply, BackwardCFunction.apply = classmethod(apply), apply_backward
