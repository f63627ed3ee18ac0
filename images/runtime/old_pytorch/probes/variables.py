"""Variables, which were a class apart from tensors until 0.4."""

import torch
from torch.autograd import Variable

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def variable_class():
    # type: () -> Any
    x = Variable(torch.ones(1), requires_grad=True)
    y = x * 2
    (Variable(y) if isinstance(y, torch.FloatTensor) else y).backward()
    return [type(y) == Variable, torch.is_tensor(y), x.grad.data.tolist()]  # noqa: E721


def contiguous_in_place():
    # type: () -> Any
    x = Variable(torch.Tensor([[1, 2], [3, 4]]), requires_grad=True).t()
    x.contiguous()
    return x.view(-1).data.tolist()
