"""How the optimisers, and the functions around them, treat weights and gradients."""

from __future__ import absolute_import, division

import copy
import inspect
import math
import sys
from collections import OrderedDict

import torch
from torch import nn, optim

from ... import MYPY
from ..wrapping import add
from .layer_calls import for_old_layers

if MYPY:
    from typing import Any, Dict, List  # noqa: F401

    from ..table import Release  # noqa: F401


_COUNTING = ("Adam", "AdamW", "Adamax", "Adagrad", "Adadelta", "RMSprop", "Rprop", "ASGD", "NAdam", "RAdam")
# class -> the functions that rewrite the groups of a stand-in, which then takes the step
_rewrites = {}  # type: Dict[Any, List[Any]]


def _classes(*names):
    # type: (*Any) -> Any
    return [getattr(optim, name) for name in names if hasattr(optim, name)]


def _zero(parameters):
    # type: (Any) -> None
    grads = [grad for grad in (parameter.grad for parameter in parameters) if grad is not None]
    for grad in grads:
        if grad.grad_fn is not None:
            grad.detach_()
        elif grad.requires_grad:
            grad.requires_grad_(False)
    if grads:
        torch._foreach_zero_(grads)


def _zero_optimizer(inner, self, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> Any
    if args or kwargs:
        return inner(self, *args, **kwargs)
    return _zero(parameter for group in self.param_groups for parameter in group["params"])


def _zero_module(inner, self, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> Any
    return inner(self, *args, **kwargs) if args or kwargs else _zero(self.parameters())


def zero_grad(written_for):
    # type: (Release) -> None
    for_old_layers(optim.Optimizer, "zero_grad", _zero_optimizer)
    for_old_layers(nn.Module, "zero_grad", _zero_module)


def _rewrite(cls, rewrite):
    # type: (Any, Any) -> None
    """Make a class step through a stand-in, so that no thread or checkpoint sees the rewritten groups."""
    if cls in _rewrites:
        _rewrites[cls].append(rewrite)
        return
    rewrites = _rewrites[cls] = [rewrite]

    def step(inner, self, closure=None):
        # type: (Any, Any, Any) -> Any
        # Only later code sets these.
        if "found_inf" in vars(self) or vars(self).get("defaults", {}).get("differentiable"):
            return inner(self, closure)
        loss = None if closure is None else closure()
        stand_in = object.__new__(type(self))  # type: Any
        vars(stand_in).update(vars(self))
        stand_in.param_groups = [
            dict(group, params=[one for one in group["params"] if one.grad is not None])
            for group in self.param_groups
        ]
        for one in rewrites:
            one(stand_in)
        inner(stand_in)
        return loss

    for_old_layers(cls, "step", step)


def _move_epsilon(optimizer):
    # type: (Any) -> None
    """Later releases add epsilon after the bias correction, so it is divided by that correction here."""
    groups = []
    for group in optimizer.param_groups:
        by_step = OrderedDict()  # type: Dict[float, List[Any]]
        for parameter in group["params"]:
            by_step.setdefault(float(optimizer.state[parameter].get("step", 0)), []).append(parameter)
        for step, parameters in by_step.items():
            correction = math.sqrt(1 - group["betas"][1] ** (step + 1))
            groups.append(dict(group, params=parameters, eps=group["eps"] / correction))
    optimizer.param_groups = groups


def adam_epsilon(written_for):
    # type: (Release) -> None
    for cls in _classes("Adam", "AdamW"):
        if "step" in vars(cls):  # AdamW inherits it from 2.7.
            _rewrite(cls, _move_epsilon)


def _decay_in_gradients(optimizer):
    # type: (Any) -> None
    for group in optimizer.param_groups:
        decay, weights = group["weight_decay"], group["params"]
        if decay and weights and not group.get("decoupled_weight_decay") and not group.get("maximize"):
            grads = [weight.grad for weight in weights]
            with torch.no_grad():
                if hasattr(torch, "_foreach_zero_"):
                    torch._foreach_add_(grads, weights, alpha=decay)
                else:
                    for grad, weight in zip(grads, weights):
                        grad.add_(weight, alpha=decay)
            group["weight_decay"] = 0


def weight_decay_in_gradients(written_for):
    # type: (Release) -> None
    for cls in [optim.SGD] if written_for < (1, 0) else [optim.SGD, optim.Adam]:
        _rewrite(cls, _decay_in_gradients)


def _write_unseen(optimizer):
    # type: (Any) -> None
    """Autograd counts the writes to a tensor, but not those to its `data`."""
    states = {}
    for group in optimizer.param_groups:
        aliases = []
        for parameter in group["params"]:
            alias = parameter.data
            alias.grad = parameter.grad
            states[alias] = optimizer.state[parameter]
            aliases.append(alias)
        group["params"] = aliases
    optimizer.state = states


def backward_after_step(written_for):
    # type: (Release) -> None
    for cls in _classes("SGD", "SparseAdam", *_COUNTING):
        if "step" in vars(cls):
            _rewrite(cls, _write_unseen)


def _count_in_tensors(inner, self, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> Any
    defaults = vars(self).get("defaults", {})  # An optimiser that 1.0 pickled has none.
    if not (defaults.get("capturable") or defaults.get("fused")):
        for state in self.state.values():
            step = state.get("step") if isinstance(state, dict) else None
            # Old code moves every tensor of a loaded state to the GPU, which once left the count alone.
            if step is not None and getattr(step, "is_cuda", True):
                state["step"] = torch.tensor(float(step), dtype=torch.float32, device="cpu")
    return inner(self, *args, **kwargs)


def step_counts(written_for):
    # type: (Release) -> None
    for cls in _classes(*_COUNTING):
        if "step" in vars(cls):
            for_old_layers(cls, "step", _count_in_tensors)


def _float_betas(inner, self, params, lr=1e-3, betas=(0.9, 0.999), *args, **kwargs):
    # type: (Any, Any, Any, Any, Any, *Any, **Any) -> None
    if not all(isinstance(beta, float) or torch.is_tensor(beta) for beta in betas):
        betas = tuple(float(beta) for beta in betas)
    inner(self, params, lr, betas, *args, **kwargs)


def integer_betas(written_for):
    # type: (Release) -> None
    for cls in _classes("Adam", "AdamW"):
        for_old_layers(cls, "__init__", _float_betas)


def _load_a_copy(inner, self, state_dict):
    # type: (Any, Any, Any) -> Any
    return inner(self, copy.deepcopy(state_dict))


def optimizer_state_copy(written_for):
    # type: (Release) -> None
    for_old_layers(optim.Optimizer, "load_state_dict", _load_a_copy)


def _missing(self, name):
    # type: (Any, str) -> Any
    if name == "defaults":
        return vars(self).setdefault(name, {})
    if name.startswith("_optimizer_") and name.endswith("_hooks"):
        return vars(self).setdefault(name, OrderedDict())
    raise AttributeError("%r object has no attribute %r" % (type(self).__name__, name))


def optimizer_wrappers(written_for):
    # type: (Release) -> None
    add(optim.Optimizer, "__getattr__", _missing)


def _nadam_step(inner, self, closure=None):
    # type: (Any, Any, Any) -> Any
    loss = inner(self, closure)
    for group in self.param_groups:
        (first, second), decay = group["betas"], group["momentum_decay"]
        for parameter in (one for one in group["params"] if one.grad is not None):
            state = self.state[parameter]
            step, product = float(state["step"]), float(state["mu_product"])
            now, then = (first * (1 - 0.96 ** (at * decay) / 2) for at in (step, step + 1))
            # The bias correction counted this step's momentum twice, and this makes up the difference.
            excess = 1 / (1 - product * now * then) - 1 / (1 - product * then)
            deviation = (state["exp_avg_sq"] / (1 - second**step)).sqrt_().add_(group["eps"])
            parameter.data.addcdiv_(state["exp_avg"], deviation, value=-group["lr"] * then * excess)
    return loss


def nadam_correction(written_for):
    # type: (Release) -> None
    # Which release from 2.0 mended it was not measured.
    if "mu_product * mu * mu_next" not in inspect.getsource(sys.modules[optim.NAdam.__module__]):
        for_old_layers(optim.NAdam, "step", _nadam_step)
