"""What several probes of tensors need."""

import torch
from torch.autograd import Variable

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def gradient(function, values):
    # type: (Any, Any) -> Any
    """Return the gradient of the sum of a function's result."""
    x = Variable(torch.Tensor(values), requires_grad=True)
    function(x).sum().backward()
    return x.grad.data.tolist()


def rounded(*tensors):
    # type: (*Any) -> Any
    return [round(value, 3) for tensor in tensors for value in tensor.contiguous().view(-1).tolist()]
