"""Tensor operations and their arguments, as they were before 0.4."""

from __future__ import absolute_import

import torch
from torch.utils import data

from ... import MYPY
from ..wrapping import add, behaviours, for_old_code, on_tensors, renamed, replace
from .layer_calls import for_all_code, for_old_layers

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401

# reduction -> where its dimension comes among the arguments, after the tensor
_KEPT = {"norm": 1, "kthvalue": 1, "sum": 0, "mean": 0, "prod": 0, "max": 0, "min": 0, "median": 0, "mode": 0}
_KEPT.update(std=0, var=0)
_ELEMENTWISE = "add sub mul div pow fmod remainder eq ne lt le gt ge max min dist atan2 lerp addcmul addcdiv"
_OPERATORS = "add sub mul div truediv mod pow and or xor eq ne lt le gt ge"


def float_arange(written_for):
    # type: (Release) -> None
    def arange(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        if kwargs.get("out") is None and kwargs.get("dtype") is None:
            kwargs["dtype"] = torch.get_default_dtype()
        return inner(*args, **kwargs)

    for_old_code(torch, "arange", arange)


def one_sample_by_default(written_for):
    # type: (Release) -> None
    def multinomial(inner, input, num_samples=1, replacement=False, **kwargs):
        # type: (Any, Any, int, bool, **Any) -> Any
        return inner(input, num_samples, kwargs.pop("with_replacement", replacement), **kwargs)

    for owner in (torch, torch.Tensor):
        for_old_layers(owner, "multinomial", multinomial)


def early_keywords(written_for):
    # type: (Release) -> None
    for owner in (torch.Tensor, torch.autograd):
        for_old_code(owner, "backward", renamed("retain_variables", "retain_graph"))
    for_old_code(torch.Tensor, "cuda", renamed("device_id", "device"))
    for_old_layers(torch.nn.Module, "cuda", renamed("device_id", "device"))
    for_old_code(torch, "normal", renamed("means", "mean"))
    add(torch.Tensor, "masked_copy", torch.Tensor.masked_scatter)
    add(torch.Tensor, "masked_copy_", torch.Tensor.masked_scatter_)


def copy_by_count(written_for):
    # type: (Release) -> None
    def copy(inner, self, source, *args, **kwargs):
        # type: (Any, Any, Any, *Any, **Any) -> Any
        if not kwargs.pop("broadcast", True):
            source = source.reshape(self.shape)
        try:
            return inner(self, source, *args, **kwargs)
        except RuntimeError:
            if source.shape == self.shape or source.numel() != self.numel():
                raise
        return inner(self, source.reshape(self.shape), *args, **kwargs)

    def put(inner, self, index, value):
        # type: (Any, Any, Any, Any) -> None
        try:
            inner(self, index, value)
        except (RuntimeError, IndexError):
            place = get(self.data, index) if isinstance(value, torch.Tensor) else None
            if not isinstance(place, torch.Tensor) or place.numel() != value.numel():
                raise
            inner(self, index, value.reshape(place.shape))

    def load(inner, self, state_dict, prefix, *args):
        # type: (Any, Any, Any, str, *Any) -> Any
        for name, own in list(self._parameters.items()) + list(self._buffers.items()):
            saved = state_dict.get(prefix + name)
            if own is not None and isinstance(saved, torch.Tensor) and saved.numel() == own.numel():
                state_dict[prefix + name] = saved.reshape(own.shape)  # load_state_dict has made a copy.
        return inner(self, state_dict, prefix, *args)

    get = behaviours(torch.Tensor, "__getitem__")[1]
    for_old_code(torch.Tensor, "copy_", copy)
    for_old_code(torch.Tensor, "__setitem__", put)
    for_all_code(torch.nn.Module, "_load_from_state_dict", load)


def _fit(tensor, mask, grows):
    # type: (Any, Any, bool) -> Any
    """Return a tensor and a mask of one shape. A Variable broadcast them first, and a tensor never did."""
    same_count = mask.numel() == tensor.numel()
    sizes = list(zip(reversed(tensor.shape), reversed(mask.shape)))
    broadcasts = all(own == other or other == 1 or (grows and own == 1) for own, other in sizes)
    if broadcasts and (not same_count or (grows and (tensor.requires_grad or tensor._is_variable))):
        return torch.broadcast_tensors(tensor, mask) if grows else (tensor, mask.expand_as(tensor))
    # What is left may be a later spelling, such as a mask of the rows.
    return tensor, mask.reshape(tensor.shape) if same_count else mask


def masks_by_count(written_for):
    # type: (Release) -> None
    def index(inner, self, mask, *value):
        # type: (Any, Any, Any, *Any) -> Any
        if type(mask) is torch.Tensor and mask.dtype is torch.uint8 and mask.shape != self.shape:
            self, mask = _fit(self, mask, not value and written_for >= (0, 2))
        return inner(self, mask, *value)

    def fill(inner, self, mask, *args, **kwargs):
        # type: (Any, Any, Any, *Any, **Any) -> Any
        return inner(
            self, mask.reshape(self.shape) if mask.numel() == self.numel() else mask, *args, **kwargs
        )

    for name in ("__getitem__", "__setitem__"):
        for_old_code(torch.Tensor, name, index)
    for name in ("masked_fill", "masked_fill_"):
        for_old_code(torch.Tensor, name, fill)


def tensor_dataset_pair(written_for):
    # type: (Release) -> None
    def build(inner, self, *tensors, **named):
        # type: (Any, Any, *Any, **Any) -> None
        tensors += tuple(named.pop(name) for name in ("data_tensor", "target_tensor") if name in named)
        inner(self, *tensors, **named)
        if len(tensors) == 2:
            self.data_tensor, self.target_tensor = tensors

    def getitem(self, index):
        # type: (Any, Any) -> Any
        if "data_tensor" not in vars(self):
            return plain(self, index)
        pair = self.data_tensor[index], self.target_tensor[index]
        return tuple(part if part.dim() else part.item() for part in pair)

    def length(self):
        # type: (Any) -> int
        return len(self.data_tensor if "data_tensor" in vars(self) else self.tensors[0])

    plain = data.TensorDataset.__getitem__
    for_old_code(data.TensorDataset, "__init__", build)
    replace(data.TensorDataset, "__getitem__", getitem)
    replace(data.TensorDataset, "__len__", length)


def _keeping(position):
    # type: (int) -> Any
    def reduce(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        dim = args[position + 1] if len(args) == position + 2 else kwargs.get("dim")
        if isinstance(dim, int):
            kwargs.setdefault("keepdim", True)
        return inner(*args, **kwargs)

    return reduce


def reductions_keep_dimension(written_for):
    # type: (Release) -> None
    for name, position in _KEPT.items():
        on_tensors(name, _keeping(position))


def _by_count(inner, *args, **kwargs):
    # type: (Any, *Any, **Any) -> Any
    first = args[0] if args else None
    if not isinstance(first, torch.Tensor):
        return inner(*args, **kwargs)
    rest = [
        other.reshape(first.shape)
        if isinstance(other, torch.Tensor) and other.shape != first.shape and other.numel() == first.numel()
        else other
        for other in args[1:]
    ]
    return inner(first, *rest, **kwargs)


def _dot(inner, first, second):
    # type: (Any, Any, Any) -> Any
    return inner(first.reshape(-1), second.reshape(-1))


def no_broadcasting(written_for):
    # type: (Release) -> None
    for name in _ELEMENTWISE.split() + ["masked_select"]:
        on_tensors(name, _by_count)
        on_tensors(name + "_", _by_count)
    for name in _OPERATORS.split():
        for method in ("__%s__" % name, "__i%s__" % name):
            if hasattr(torch.Tensor, method):
                for_old_code(torch.Tensor, method, _by_count)
    on_tensors("dot", _dot)
