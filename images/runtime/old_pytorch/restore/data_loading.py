"""DataLoader and its samplers."""

from __future__ import absolute_import

import sys
from importlib import import_module

import torch
from torch.utils import data
from torch.utils.data import dataloader

from ... import MYPY
from ..wrapping import add
from .layer_calls import for_old_layers, running

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


_abc = import_module("collections.abc" if sys.version_info[0] > 2 else "collections")  # type: Any


def loader_next(written_for):
    # type: (Release) -> None
    add(dataloader._BaseDataLoaderIter, "next", lambda self: self.__next__())


def _is_later(sampler):
    # type: (Any) -> Any
    """Tell whether a sampler uses options that came with the later order."""
    return not sampler.replacement and sampler.num_samples != len(sampler.data_source)


def _shuffle(sampler):
    # type: (Any) -> Any
    generator = sampler.generator
    return torch.randperm(len(sampler.data_source), generator=generator, device="cpu").tolist()


def _at_once(inner, self):
    # type: (Any, Any) -> Any
    if _is_later(self):
        return inner(self)
    if not self.replacement:
        return iter(_shuffle(self))
    size = len(self.data_source)
    return iter(torch.randint(size, (self.num_samples,), generator=self.generator, device="cpu").tolist())


def shuffled_order(written_for):
    # type: (Release) -> None
    for_old_layers(data.RandomSampler, "__iter__", _at_once)


def _after_an_unused_seed(inner, self):
    # type: (Any, Any) -> Any
    def indices():
        # type: () -> Any
        if self.generator is None:
            torch.empty((), dtype=torch.int64, device="cpu").random_()
        for index in _shuffle(self):
            yield index

    return inner(self) if self.replacement or _is_later(self) else indices()


def shuffled_order_after_seed(written_for):
    # type: (Release) -> None
    for_old_layers(data.RandomSampler, "__iter__", _after_an_unused_seed)


def eager_samplers(written_for):
    # type: (Release) -> None
    for sampler in (data.SubsetRandomSampler, data.WeightedRandomSampler):
        for_old_layers(sampler, "__iter__", lambda inner, self: iter(list(inner(self))))


def _start_workers(inner, self, loader):
    # type: (Any, Any, Any) -> None
    worker = data._utils.worker
    before, worker.HAS_NUMPY = (
        worker.HAS_NUMPY,
        False,
    )  # The workers inherit this, and leave NumPy's seed alone.
    try:
        inner(self, loader)
    finally:
        worker.HAS_NUMPY = before


def numpy_in_workers(written_for):
    # type: (Release) -> None
    for_old_layers(dataloader._MultiProcessingDataLoaderIter, "__init__", _start_workers)


def _wrap_collate(old):
    # type: (Any) -> None
    collate = data._utils.collate
    for_old_layers(collate, "default_collate", old)
    for owner in (data, dataloader):
        if hasattr(owner, "default_collate"):
            owner.default_collate = collate.default_collate


def _collate_as(written_for):
    # type: (Release) -> None
    def collate(inner, batch):
        # type: (Any, Any) -> Any
        first = batch[0]
        if isinstance(first, _abc.Mapping):
            return {key: collate(inner, [sample[key] for sample in batch]) for key in first}
        if isinstance(first, _abc.Sequence) and not isinstance(first, (bytes, type(b"".decode()))):
            if written_for >= (1, 6) and any(len(sample) != len(first) for sample in batch):
                return inner(batch)  # It raises the error.
            fields = [collate(inner, samples) for samples in zip(*batch)]
            return type(first)(*fields) if hasattr(first, "_fields") and written_for >= (1, 1) else fields
        if isinstance(first, bool) and written_for < (1, 2):
            return torch.tensor(
                batch, dtype=torch.int64 if written_for < (1, 1) else torch.uint8, device="cpu"
            )
        return inner(batch)

    _wrap_collate(collate)


def plain_batches(written_for):
    # type: (Release) -> None
    _collate_as(written_for)


def boolean_batches(written_for):
    # type: (Release) -> None
    if running() < (1, 11):  # From there, plain_batches has done it.
        _collate_as(written_for)


def _set_attribute(inner, self, name, value):
    # type: (Any, Any, str, Any) -> None
    (object.__setattr__ if name in ("dataset", "batch_sampler") else inner)(self, name, value)


def loader_dataset(written_for):
    # type: (Release) -> None
    for_old_layers(data.DataLoader, "__setattr__", _set_attribute)


def _unused_prefetch(inner, self, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> None
    if not (args[5] if len(args) > 5 else kwargs.get("num_workers")):
        kwargs.pop("prefetch_factor", None)
    inner(self, *args, **kwargs)


def prefetch_without_workers(written_for):
    # type: (Release) -> None
    for_old_layers(data.DataLoader, "__init__", _unused_prefetch)


def subset_subclasses(written_for):
    # type: (Release) -> None
    if hasattr(data.Subset, "__getitems__"):
        for_old_layers(
            data.Subset, "__getitems__", lambda inner, self, indices: [self[one] for one in indices]
        )
