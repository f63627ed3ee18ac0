"""Names that have moved or gone."""

from __future__ import absolute_import, division

from importlib import import_module

import torch
from torch.autograd import Variable

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def async_keyword():
    # type: () -> Any
    return eval(compile("torch.ones(1).type(torch.DoubleTensor, async=True).tolist()", "probe", "eval"))


def six_module():
    # type: () -> Any
    six = import_module("torch._six")
    return [isinstance("", six.string_classes), isinstance(1, six.int_classes), six.PY2 in (True, False)]


def later_six_module():
    # type: () -> Any
    six = import_module("torch._six")
    return [isinstance(1, six.int_classes), isinstance([], six.container_abcs.Sequence)]


def last_six_module():
    # type: () -> Any
    return isinstance("", import_module("torch._six").string_classes)


def tensor_module():
    # type: () -> Any
    return import_module("torch.tensor").Tensor is torch.Tensor


def gradcheck_helpers():
    # type: () -> Any
    x = Variable(torch.ones(1), requires_grad=True)
    x.sum().backward()
    import_module("torch.autograd.gradcheck").zero_gradients(x)
    return x.grad.data.tolist()


def testing_helpers():
    # type: () -> Any
    testing = import_module("torch.testing")
    return testing.make_non_contiguous(testing.randn_like(torch.ones(2, 2))).is_contiguous()


def accumulate():
    # type: () -> Any
    return list(import_module("torch._utils")._accumulate([1, 2]))


def first_arguments():
    # type: () -> Any
    x = torch.Tensor([[1, 2], [1, 2]])
    return [x.unique(True, False, 0).tolist(), x[0].index_add(0, x[0, :1].long(), tensor=x[0, :1]).tolist()]


def scalar_scatter():
    # type: () -> Any
    return torch.zeros(2, 2).scatter_(1, torch.Tensor([[1], [0]]).long(), torch.tensor(3)).tolist()
