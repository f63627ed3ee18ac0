"""Linear algebra under its old names."""

from __future__ import absolute_import, division

import torch

from ... import MYPY
from .tensor_tools import gradient, rounded

if MYPY:
    from typing import Any  # noqa: F401


def lapack_names():
    # type: () -> Any
    a, b = torch.Tensor([[4, 2], [2, 5]]), torch.Tensor([[8], [12]])
    upper = torch.potrf(a)
    return rounded(torch.gesv(b, a)[0], upper, torch.potrs(b, upper))


def gels():
    # type: () -> Any
    return rounded(torch.gels(torch.Tensor([[1], [3]]), torch.ones(2, 1))[0].abs())


def solve():
    # type: () -> Any
    return rounded(torch.solve(torch.Tensor([[8], [12]]), torch.Tensor([[4, 2], [2, 5]]))[0])


def solvers():
    # type: () -> Any
    a = torch.Tensor([[1, -2], [2, 1]])
    return rounded(torch.eig(a)[0])


def symeig():
    # type: () -> Any
    return rounded(torch.symeig(torch.Tensor([[2, 1], [9, 2]]))[0])


def wide_orgqr():
    # type: () -> Any
    return rounded(torch.orgqr(*torch.geqrf(torch.Tensor([[3, 1, 2], [4, 0, 5]]).cpu())))


def cholesky_gradient():
    # type: () -> Any
    return rounded(torch.Tensor(gradient(torch.cholesky, [[4, 2], [2, 5]])))


def symeig_gradient():
    # type: () -> Any
    return rounded(torch.Tensor(gradient(lambda a: torch.symeig(a, True)[0][0], [[2, 1], [1, 2]])))
