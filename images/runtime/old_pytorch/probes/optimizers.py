import torch
from torch import nn, optim

from ... import MYPY
from .layer_values import numbers, weight

if MYPY:
    from typing import Any  # noqa: F401


def _stepped(optimizer, parameter, gradient=1.0):
    # type: (Any, Any, Any) -> Any
    parameter.grad = torch.full_like(parameter, gradient)
    optimizer.step()
    return numbers(parameter)


def zero_grad():
    # type: () -> Any
    layer, parameter = nn.Linear(1, 1), weight(1.0)
    layer(torch.ones(1, 1)).backward()
    layer.zero_grad()
    optimizer = optim.SGD([parameter], 0.1, momentum=0.5)
    _stepped(optimizer, parameter)
    optimizer.zero_grad()
    optimizer.step()
    return [numbers(parameter), layer.weight.grad is None]


def adam_epsilon():
    # type: () -> Any
    parameter = weight(1.0)
    return _stepped(optim.Adam([parameter], 1.0), parameter, 1e-7)


def weight_decay_in_gradients():
    # type: () -> Any
    parameter = weight(2.0)
    return _stepped(optim.SGD([parameter], 0.1, weight_decay=0.5), parameter) + numbers(parameter.grad)


def backward_after_step():
    # type: () -> Any
    first, second = weight(2.0), weight(3.0)
    product = first * second
    _stepped(optim.SGD([second], 1.0), second)
    product.backward()
    return numbers(first.grad)


def step_counts():
    # type: () -> Any
    parameter = weight(1.0)
    optimizer = optim.Adam([parameter], 0.1)
    optimizer.state[parameter].update(step=0, exp_avg=torch.zeros(1), exp_avg_sq=torch.zeros(1))
    return _stepped(optimizer, parameter)


def integer_betas():
    # type: () -> Any
    parameter = weight(1.0)
    return _stepped(optim.Adam([parameter], 0.1, betas=(0, 0.9)), parameter)


def optimizer_state_copy():
    # type: () -> Any
    parameter = weight(1.0)
    first, second = (optim.SGD([parameter], 0.1, momentum=0.5) for _ in range(2))
    _stepped(first, parameter)
    second.load_state_dict(first.state_dict())
    second.step()
    return numbers(first.state[parameter]["momentum_buffer"])


class _Lookahead(optim.Optimizer):  # type: ignore[misc]
    def __init__(self, optimizer):
        # type: (Any, Any) -> None
        self.param_groups, self.state = optimizer.param_groups, optimizer.state


def optimizer_wrappers():
    # type: () -> Any
    return sorted(_Lookahead(optim.SGD([weight(1.0)], 0.1)).state_dict())


def nadam_correction():
    # type: () -> Any
    parameter = weight(1.0)
    return _stepped(optim.NAdam([parameter], 1.0), parameter)
