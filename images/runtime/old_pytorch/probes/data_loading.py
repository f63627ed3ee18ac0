from collections import OrderedDict

import numpy
import torch
from torch.utils import data

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def loader_next():
    # type: () -> Any
    batches = iter(data.DataLoader([1, 2], batch_size=2))  # type: Any
    return batches.next().tolist()


def shuffled_order():
    # type: () -> Any
    torch.manual_seed(0)
    order = list(data.RandomSampler(range(9)))
    torch.manual_seed(0)
    return order == torch.randperm(9, device="cpu").tolist()


def shuffled_order_after_seed():
    # type: () -> Any
    torch.manual_seed(0)
    return list(data.RandomSampler(range(6)))


def eager_samplers():
    # type: () -> Any
    torch.manual_seed(0)
    indices = iter(data.SubsetRandomSampler(range(9)))
    torch.manual_seed(1)
    order = list(indices)
    torch.manual_seed(0)
    return order == list(data.SubsetRandomSampler(range(9)))


class _Noise(object):
    def __len__(self):
        # type: (Any) -> Any
        return 1

    def __getitem__(self, index):
        # type: (Any, Any) -> Any
        return numpy.random.randint(1000)


def numpy_in_workers():
    # type: () -> Any
    numpy.random.seed(0)
    return list(data.DataLoader(_Noise(), num_workers=1, collate_fn=list))


def plain_batches():
    # type: () -> Any
    return type(next(iter(data.DataLoader([OrderedDict(label=1)])))).__name__


def loader_dataset():
    # type: () -> Any
    loader = data.DataLoader([1])
    loader.dataset = [2]
    return next(iter(loader)).tolist()


def prefetch_without_workers():
    # type: () -> Any
    return len(data.DataLoader([1], prefetch_factor=2))


class _Doubled(data.Subset):  # type: ignore[misc]
    def __getitem__(self, index):
        # type: (Any, Any) -> Any
        return 2 * self.dataset[self.indices[index]]


def subset_subclasses():
    # type: () -> Any
    return next(iter(data.DataLoader(_Doubled([1, 2], [1])))).tolist()


def boolean_batches():
    # type: () -> Any
    batch = next(iter(data.DataLoader([True])))
    return (batch + batch).tolist()
