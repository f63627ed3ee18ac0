"""Layers and losses, as they were before 1.0."""

from __future__ import absolute_import, division

import math

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import rnn

from ... import MYPY
from ..wrapping import behaviours, for_old_code, replace
from .scalars import module_called_by_old_code

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401

_LINEAR_MODES = ("linear", "bilinear", "trilinear")
_POINTWISE_LOSSES = {
    "mse_loss": "MSELoss",
    "l1_loss": "L1Loss",
    "smooth_l1_loss": "SmoothL1Loss",
    "kl_div": "KLDivLoss",
    "soft_margin_loss": "SoftMarginLoss",
    "multilabel_soft_margin_loss": "MultiLabelSoftMarginLoss",
}


def upsample_corners(written_for):
    # type: (Release) -> None
    def upsample(inner, input, size=None, scale_factor=None, mode="nearest", align_corners=None):
        # type: (Any, Any, Any, Any, str, Any) -> Any
        if align_corners is None and mode in _LINEAR_MODES:
            align_corners = True
        return inner(input, size, scale_factor, mode, align_corners)

    def build(inner, self, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> None
        inner(self, *args, **kwargs)
        if self.align_corners is None and self.mode in _LINEAR_MODES:
            self.align_corners = True

    for_old_code(functional, "upsample", upsample)
    for_old_code(nn.Upsample, "__init__", build)


def dropout_off_by_default(written_for):
    # type: (Release) -> None
    def dropout(inner, input, p=0.5, training=False, inplace=False):
        # type: (Any, Any, float, bool, bool) -> Any
        return inner(input, p, training, inplace)

    for name in ("dropout", "dropout2d", "dropout3d"):
        for_old_code(functional, name, dropout)


def convolution_initial_weights(written_for):
    # type: (Release) -> None
    """The same random numbers are drawn as before, so it is enough to scale them."""

    def scale(inner, self, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> None
        inner(self, *args, **kwargs)
        factor = math.sqrt(self.weight.size(1) / self.in_channels) if self.in_channels else 1
        for parameter in (self.weight, self.bias):
            if parameter is not None and factor != 1:
                parameter.data.mul_(factor)

    def build(inner, self, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> None
        # A subclass's own reset_parameters has already set the weights that it wants.
        if behaviours(type(self), "reset_parameters")[0] is reset:
            scale(inner, self, *args, **kwargs)
        else:
            inner(self, *args, **kwargs)

    base = nn.modules.conv._ConvNd
    reset = behaviours(base, "reset_parameters")[0]
    for_old_code(base, "reset_parameters", scale)
    for_old_code(base, "__init__", build)
    for dimensions in "123":
        for kind in ("Conv", "ConvTranspose"):
            for_old_code(getattr(nn, "%s%sd" % (kind, dimensions)), "__init__", build)


def _paired(input, target):
    # type: (Any, Any) -> Any
    both = isinstance(input, torch.Tensor) and isinstance(target, torch.Tensor)
    if both and input.shape != target.shape and input.numel() == target.numel():
        return target.reshape(input.shape)
    return target


def losses_pair_elements(written_for):
    # type: (Release) -> None
    def loss(inner, input, target, *args, **kwargs):
        # type: (Any, Any, Any, *Any, **Any) -> Any
        return inner(input, _paired(input, target), *args, **kwargs)

    for function, module in _POINTWISE_LOSSES.items():
        for_old_code(functional, function, loss)
        _pair_in_module(getattr(nn, module))


def _pair_in_module(module):
    # type: (Any) -> None
    inner = module.forward

    def forward(self, input, target):
        # type: (Any, Any, Any) -> Any
        paired = _paired(input, target)
        return inner(self, input, paired if paired is target or module_called_by_old_code() else target)

    replace(module, "forward", forward)


def distance_as_column(written_for):
    # type: (Release) -> None
    def distance(inner, x1, x2, p=2, eps=1e-6, **later):
        # type: (Any, Any, Any, float, float, **Any) -> Any
        if later or x1.dim() != 2:
            return inner(x1, x2, p, eps, **later)
        return ((x1 - x2).abs() + eps).pow(p).sum(1, keepdim=True).pow(1 / p)

    def forward(self, x1, x2):
        # type: (Any, Any, Any) -> Any
        if x1.dim() == 2 and module_called_by_old_code():
            return distance(None, x1, x2, self.norm, self.eps)
        return plain(self, x1, x2)

    def similarity(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        result = inner(*args, **kwargs).squeeze()
        return result if result.dim() else result.unsqueeze(0)

    def similarity_forward(self, x1, x2):
        # type: (Any, Any, Any) -> Any
        if module_called_by_old_code():
            return similarity(plain_similarity, self, x1, x2)
        return plain_similarity(self, x1, x2)

    plain, plain_similarity = nn.PairwiseDistance.forward, nn.CosineSimilarity.forward
    for_old_code(functional, "pairwise_distance", distance)
    for_old_code(functional, "cosine_similarity", similarity)
    replace(nn.PairwiseDistance, "forward", forward)
    replace(nn.CosineSimilarity, "forward", similarity_forward)


def sequence_lengths_as_lists(written_for):
    # type: (Release) -> None
    """A packed sequence's own batch_sizes stays a tensor, which PyTorch needs, and whose elements are numbers."""

    def pad(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        padded, lengths = inner(*args, **kwargs)
        return padded, lengths.tolist()

    def new(cls, data, batch_sizes=None, *args, **kwargs):
        # type: (Any, Any, Any, *Any, **Any) -> Any
        if isinstance(batch_sizes, list):
            batch_sizes = torch.tensor(batch_sizes, dtype=torch.int64, device="cpu")
        return plain(cls, data, batch_sizes, *args, **kwargs)

    plain = rnn.PackedSequence.__new__
    rnn.PackedSequence.__new__ = staticmethod(new)
    for_old_code(rnn, "pad_packed_sequence", pad)
