"""Stochastic functions, whose samples took a reward and gave the REINFORCE gradient."""

from __future__ import absolute_import, division

import torch

from ... import MYPY
from ..refusal import refuse
from ..wrapping import for_old_code
from .layer_calls import for_old_layers

if MYPY:
    from typing import Any, List  # noqa: F401

    from ..table import Release  # noqa: F401

_EPSILON = 1e-6
_rewarded = {}  # type: Any


def _multinomial(sample, reward, probabilities, *others):
    # type: (Any, Any, Any, *Any) -> List[Any]
    chosen = (probabilities / probabilities.sum(-1, keepdim=True)).gather(-1, sample)
    return [
        torch.zeros_like(probabilities).scatter_add_(sample.dim() - 1, sample, -reward / (chosen + _EPSILON))
    ]


def _bernoulli(sample, reward, probabilities):
    # type: (Any, Any, Any) -> List[Any]
    return [reward * (probabilities - sample) / (probabilities * (1 - probabilities) + _EPSILON)]


def _normal(sample, reward, mean, std=1):
    # type: (Any, Any, Any, Any) -> List[Any]
    variance = std * std + _EPSILON
    error = mean - sample
    return [reward * error / variance, reward * (variance - error * error) / (std * std * std + _EPSILON)]


def _sampler(estimator):
    # type: (Any) -> Any
    def sample(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        inputs = args + tuple(kwargs[name] for name in ("means", "mean", "std") if name in kwargs)
        if estimator is _normal and len(inputs) == 1:
            args += (1.0,)
        with torch.no_grad():
            result = inner(*args, **kwargs)
        if any(getattr(value, "requires_grad", False) for value in inputs):
            result._is_variable, result._drawn_from = True, (estimator, inputs)
        return result

    return sample


def _reward(self, reward):
    # type: (Any, Any) -> None
    if not hasattr(self, "_drawn_from"):
        raise RuntimeError("reinforce() needs a sample drawn from a Variable that requires a gradient")
    self._reward = reward
    _rewarded[id(self)] = self


def _backward(inner, variables, gradients=None, *args, **kwargs):
    # type: (Any, Any, Any, *Any, **Any) -> Any
    gradients = kwargs.pop("grad_variables", kwargs.pop("grad_tensors", gradients))
    if not _rewarded:
        return inner(variables, gradients, *args, **kwargs)
    variables = [variables] if isinstance(variables, torch.Tensor) else list(variables)
    gradients = [gradients] if isinstance(gradients, torch.Tensor) else gradients or [None] * len(variables)
    pairs = []
    for variable, gradient in zip(variables, gradients):
        if _rewarded.pop(id(variable), None) is None:
            pairs.append((variable, gradient))
            continue
        estimator, inputs = variable._drawn_from
        with torch.no_grad():
            estimates = estimator(variable, variable._reward, *inputs)
        pairs += [pair for pair in zip(inputs, estimates) if getattr(pair[0], "requires_grad", False)]
    if _rewarded:
        # The old graph may have led from these variables to the other samples, and this one cannot say.
        refuse("reinforce", "a sample has a reward, but is not among the variables that backward() is given")
    return inner([pair[0] for pair in pairs], [pair[1] for pair in pairs], *args, **kwargs)


def reinforce(written_for):
    # type: (Release) -> None
    def backward(inner, self, gradient=None, *args, **kwargs):
        # type: (Any, Any, Any, *Any, **Any) -> Any
        if not _rewarded:
            return inner(self, gradient, *args, **kwargs)
        if "retain_variables" in kwargs:
            kwargs["retain_graph"] = kwargs.pop("retain_variables")
        return _backward(torch.autograd.backward, self, gradient, *args, **kwargs)

    for name, estimator in (("multinomial", _multinomial), ("bernoulli", _bernoulli), ("normal", _normal)):
        for owner in (torch, torch.Tensor):
            if hasattr(owner, name):
                for_old_layers(owner, name, _sampler(estimator))
    torch.Tensor.reinforce = _reward
    for_old_code(torch.autograd, "backward", _backward)
    for_old_code(torch.Tensor, "backward", backward)
