"""Code for TorchScript, which reads type comments, and takes a parameter that has none for a tensor."""

from __future__ import absolute_import, division

import torch
from torch.nn import functional

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def _distance(first, second):
    return functional.l1_loss(first, second)


def scripted_losses():
    # type: () -> Any
    first = torch.ones(1, requires_grad=True)
    torch.jit.script(_distance)(first, torch.ones(1)).backward()
    return first.grad.tolist()


def _divide(dividend, divisor):
    return dividend / divisor


def scripted_division():
    # type: () -> Any
    class Divider(torch.jit.ScriptModule):
        @torch.jit.script_method
        def forward(self, dividend, divisor):
            return dividend / divisor

    return [
        one(torch.tensor([7]), torch.tensor([2])).tolist() for one in (torch.jit.script(_divide), Divider())
    ]


def _halve(value):
    return value // 2


class _Halver(torch.nn.Module):
    def forward(self, value):
        return value // 2


def scripted_floor_division():
    # type: () -> Any
    return [torch.jit.script(one)(torch.tensor([-7])).tolist() for one in (_halve, _Halver())]
