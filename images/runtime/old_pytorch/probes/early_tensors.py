"""Tensor operations and their arguments, as they were before 0.4."""

import torch
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def float_arange():
    # type: () -> Any
    steps = torch.arange(0, 3)
    return [steps.type().split(".")[-1], (steps / 2).tolist()]


def one_sample_by_default():
    # type: () -> Any
    return Variable(torch.Tensor([[0, 1]])).multinomial().data.tolist()


def early_keywords():
    # type: () -> Any
    x = Variable(torch.ones(1), requires_grad=True)
    y = (x * x).sum()
    y.backward(retain_variables=True)
    y.backward()
    return [x.grad.data.tolist(), torch.normal(means=torch.Tensor([3]), std=1e-20).tolist()]


def copy_by_count():
    # type: () -> Any
    x = torch.zeros(2, 2).copy_(torch.Tensor([1, 2, 3, 4]))
    x[:, 0] = torch.Tensor([[5], [6]])
    return x.tolist()


def tensor_dataset_pair():
    # type: () -> Any
    pairs = TensorDataset(data_tensor=torch.ones(2, 3), target_tensor=torch.IntTensor([0, 1]))
    targets = next(iter(DataLoader(pairs, 2)))[1]
    return [len(pairs.target_tensor), targets.type().split(".")[-1]]


def reductions_keep_dimension():
    # type: () -> Any
    x = torch.ones(2, 3)
    return [list(x.sum(1).size()), list(torch.max(x, 0)[1].size())]


def no_broadcasting():
    # type: () -> Any
    column, row = torch.Tensor([[1], [2]]), torch.Tensor([1, 2])
    return [(column + row).tolist(), column.eq(row).numel()]


def masks_by_count():
    # type: () -> Any
    x = torch.Tensor([[1], [2], [3], [4]])
    x[torch.Tensor([[0, 1], [0, 0]]) > 0] = 0
    return x[torch.Tensor([1, 1, 0, 1]) > 0].tolist()
