"""Single values, before 0.4 brought tensors of no dimensions."""

from __future__ import division

import torch
from torch import nn
from torch.autograd import Variable
from torch.nn import functional

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def _loss(function):
    # type: (Any) -> Any
    return function(Variable(torch.Tensor([1, 2]), requires_grad=True), Variable(torch.zeros(2)))


def index_of_scalar():
    # type: () -> Any
    return float(_loss(nn.MSELoss()).data[0])


def elements_as_numbers():
    # type: () -> Any
    words = torch.LongTensor([3, 1, 3])
    shifted = Variable(words) + 0
    embedded = nn.Embedding(5, 4)(shifted[0])
    sizes = [list(Variable(words)[0].size()), list(embedded.size())]
    return [{3: "b"}.get(words[0]), words[0] / 2, len(set(words))] + sizes


def reductions_as_numbers():
    # type: () -> Any
    correct = torch.LongTensor([1, 2, 3]).eq(torch.LongTensor([1, 2, 0])).sum()
    x = Variable(torch.Tensor([1, 2]), requires_grad=True)
    mean = (Variable(x.data) * 1).mean().data[0]
    joined = torch.cat([x.sum(), x.mean()])
    numbers = ["%.2f" % (100.0 * correct / 3), isinstance(x.data.norm(), float)]
    return numbers + [list(joined.size()), mean, list(x.data.max(0)[1].size())]


def one_element_results():
    # type: () -> Any
    losses = [float(_loss(loss).data.cpu().numpy()[0]) for loss in (nn.MSELoss(), functional.mse_loss)]
    return losses + [list(torch.ones(1, 1).squeeze().size())]


def empty_has_no_dimensions():
    # type: () -> Any
    none = torch.zeros(3).nonzero()
    return [
        torch.Tensor().dim(),
        none.dim(),
        len(none.size()),
        bool(none.shape),
        none.size() == torch.Size([]),
    ]
