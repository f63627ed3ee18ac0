"""Arithmetic and random streams that changed by 1.0."""

from __future__ import absolute_import

import torch
from torch.nn import functional
from torch.utils import data

from ... import MYPY
from ..wrapping import for_old_code, is_tuple, on_tensors
from .layer_calls import for_old_layers, running

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401

_FILLED_AT_ONCE = 16  # From this size, the CPU now draws normal numbers in blocks.


def halves_round_away(written_for):
    # type: (Release) -> None
    def rounded(inner, input, **kwargs):
        # type: (Any, Any, **Any) -> Any
        if kwargs or not input.is_floating_point():
            return inner(input, **kwargs)
        whole = input.trunc()
        return torch.where((input - whole).abs() >= 0.5, whole + input.sign(), whole)

    on_tensors("round", rounded)
    for_old_code(torch.Tensor, "round_", lambda inner, self: self.copy_(rounded(inner, self.clone())))


def no_gradient_at_bound(written_for):
    # type: (Release) -> None
    def clamp(inner, input, min=None, max=None, **kwargs):
        # type: (Any, Any, Any, Any, **Any) -> Any
        bounds = {name: bound for name, bound in (("min", min), ("max", max)) if bound is not None}
        result = inner(input, **dict(kwargs, **bounds))
        # Only 0.4.0 did so with two bounds.
        if not result.requires_grad or (len(bounds) == 2 and written_for < (0, 4)):
            return result
        if len(bounds) == 2:
            return torch.where((input > min) & (input < max), input, result.detach())
        return torch.where(input > min if max is None else input < max, input, result.detach())

    on_tensors("clamp", clamp)


def integer_sums_keep_type(written_for):
    # type: (Release) -> None
    def total(inner, input, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> Any
        result = inner(input, *args, **kwargs)
        along = (args or "dim" in kwargs) and "dtype" not in kwargs
        return result.to(input.dtype) if along and input.dtype in narrow else result

    narrow = (torch.uint8, torch.int8, torch.int16, torch.int32)
    for name in ("sum", "prod", "cumsum", "cumprod"):
        on_tensors(name, total)


def first_of_ties(written_for):
    # type: (Release) -> None
    def extreme(inner, input, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> Any
        result = inner(input, *args, **kwargs)
        if not is_tuple(result) or input.is_cuda or not input.dim() or "out" in kwargs:
            return result
        dim = args[0] if args else kwargs["dim"]
        values, found = (part if part.dim() == input.dim() else part.unsqueeze(dim) for part in result)
        first = (input.eq(values).cumsum(dim) == 0).sum(dim, keepdim=True).min(found)  # A NaN equals nothing.
        return input.gather(dim, first).view(result[0].shape), first.view(result[1].shape)

    if running() < (1, 7):  # That release went back to the first.
        on_tensors("max", extreme)
        on_tensors("min", extreme)


def pooling_skips_padding(written_for):
    # type: (Release) -> None
    def pool(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        if len(args) < 6:  # The layers always give all their arguments.
            kwargs.setdefault("count_include_pad", False)
        return inner(*args, **kwargs)

    for name in ("avg_pool2d", "avg_pool3d"):
        for_old_layers(functional, name, pool)


def normal_stream(written_for):
    # type: (Release) -> None
    def normal(inner, self, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> Any
        if self.is_cuda or self.numel() < _FILLED_AT_ONCE or not self.is_contiguous():
            return inner(self, *args, **kwargs)
        # A tensor with gaps is still filled one number at a time.
        drawn = inner(self.new_empty((self.numel(), 2))[:, 0], *args, **kwargs)
        return self.copy_(drawn.view(self.shape))

    def randn(inner, *size, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        if kwargs:
            return inner(*size, **kwargs)
        return normal(plain, torch.empty(*size))

    plain = torch.Tensor.normal_
    for_old_layers(torch.Tensor, "normal_", normal)
    for_old_code(torch, "randn", randn)


def loader_draws_no_seed(written_for):
    # type: (Release) -> None
    def iterate(inner, self):
        # type: (Any, Any) -> Any
        # PyTorch's own batch sampler draws nothing before the first batch, so only the seed is taken back.
        if self.num_workers or type(self.batch_sampler) is not data.BatchSampler:
            return inner(self)
        state = torch.get_rng_state()
        batches = inner(self)
        torch.set_rng_state(state)
        return batches

    for_old_layers(data.DataLoader, "__iter__", iterate)
