"""The losses, other than binary cross-entropy, and the distances."""

from __future__ import absolute_import, division

import math

import torch
from torch import nn
from torch.nn import functional

from ... import MYPY
from ..wrapping import behaviours, replace
from .layer_calls import acts_for_old_code, for_old_layers, is_tracing

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


def reduction_of(size_average, reduce, reduction):
    # type: (Any, Any, Any) -> Any
    """Return the reduction that a loss's old and new arguments ask for."""
    if size_average is None and reduce is None:
        return "mean" if reduction == "elementwise_mean" else reduction
    if reduce is not None and not reduce:
        return "none"
    return "mean" if size_average is None or size_average else "sum"


def reduced(loss, reduction):
    # type: (Any, Any) -> Any
    if reduction not in ("none", "mean", "sum"):
        raise ValueError("%s is not a valid value for reduction" % reduction)
    return loss if reduction == "none" else getattr(loss, reduction)()


def _ignoring(size_average=None, ignore_index=-100, reduce=None, reduction="mean", label_smoothing=0.0):
    # type: (Any, Any, Any, Any, Any) -> Any
    return (
        ignore_index,
        reduction_of(size_average, reduce, reduction),
        [label_smoothing] if label_smoothing else [],
    )


def _zero_if_all_ignored(loss, inner, input, target, weight, args, kwargs):
    # type: (Any, Any, Any, Any, Any, Any, Any) -> Any
    ignore_index, reduction, later = _ignoring(*args, **kwargs)
    if reduction != "mean" or target.is_floating_point() or not target.numel():
        return loss
    ignored = target == ignore_index
    if weight is not None:
        total = weight.reshape(-1)[target.long().masked_fill(ignored, 0)].masked_fill(ignored, 0).sum()
        loss = inner(input, target, weight, None, ignore_index, None, "sum", *later)
        return loss / total.masked_fill(total == 0, 1)
    if is_tracing():
        return loss.masked_fill(ignored.all(), 0)
    loss.data.masked_fill_(ignored.all(), 0)  # The gradient is zero already.
    return loss


def _keep_from_nan(name):
    # type: (str) -> None
    """A recurrent network may call this at every step, so it asks who calls only when that matters."""
    plain, inner = behaviours(functional, name)

    def as_old(input, target, weight=None, *args, **kwargs):
        # type: (Any, Any, Any, *Any, **Any) -> Any
        loss = inner(input, target, weight, *args, **kwargs)
        if loss.is_cuda or is_tracing() or (not loss.dim() and math.isnan(loss.item())):
            return _zero_if_all_ignored(loss, inner, input, target, weight, args, kwargs)
        return loss

    def wrapper(input, target, weight=None, *args, **kwargs):
        # type: (Any, Any, Any, *Any, **Any) -> Any
        if weight is not None or not isinstance(input, torch.Tensor) or input.is_cuda or is_tracing():
            return (as_old if acts_for_old_code() else plain)(input, target, weight, *args, **kwargs)
        loss = plain(input, target, None, *args, **kwargs)
        if loss.dim() or not math.isnan(loss.item()) or not acts_for_old_code():
            return loss
        return _zero_if_all_ignored(loss, inner, input, target, None, args, kwargs)

    replace(functional, name, wrapper, as_old)


def all_targets_ignored(written_for):
    # type: (Release) -> None
    _keep_from_nan("nll_loss")
    _keep_from_nan("cross_entropy")


def _flat_weights(inner, input, target, weight=None, *args, **kwargs):
    # type: (Any, Any, Any, Any, *Any, **Any) -> Any
    return inner(
        input, target, weight if weight is None or weight.dim() == 1 else weight.reshape(-1), *args, **kwargs
    )


def class_weight_shape(written_for):
    # type: (Release) -> None
    for name in ("nll_loss", "cross_entropy"):
        for_old_layers(functional, name, _flat_weights)


def _positive_targets(
    inner, input, target, size_average=None, reduce=None, reduction="mean", log_target=False
):
    # type: (Any, Any, Any, Any, Any, Any, Any) -> Any
    if not log_target:
        skipped = (target > 0) == 0
        input = torch.where(skipped, input.new_zeros(()), input)
        target = target.masked_fill(skipped, 1)
    return inner(input, target, size_average, reduce, reduction, log_target)


def kl_div_targets(written_for):
    # type: (Release) -> None
    for_old_layers(functional, "kl_div", _positive_targets)


def _l1(inner, input, target, size_average=None, reduce=None, reduction="mean", *args, **kwargs):
    # type: (Any, Any, Any, Any, Any, Any, *Any, **Any) -> Any
    if args or target.requires_grad or not input.requires_grad or kwargs.get("weight") is not None:
        return inner(input, target, size_average, reduce, reduction, *args, **kwargs)
    difference = input - target
    signs = torch.ones_like(difference).masked_fill_(difference < 0, -1)
    return reduced(difference * signs, reduction_of(size_average, reduce, reduction))


def l1_gradient_at_zero(written_for):
    # type: (Release) -> None
    for_old_layers(functional, "l1_loss", _l1)


def _ranking(inner, input1, input2, target, *args, **kwargs):
    # type: (Any, Any, Any, Any, *Any, **Any) -> Any
    return inner(*(tuple(torch.broadcast_tensors(input1, input2, target)) + args), **kwargs)


def ranking_loss_shapes(written_for):
    # type: (Release) -> None
    for_old_layers(functional, "margin_ranking_loss", _ranking)


def _cosine_loss(inner, input1, input2, target, margin=0, size_average=None, reduce=None, reduction="mean"):
    # type: (Any, Any, Any, Any, Any, Any, Any, Any) -> Any
    if input1.dim() < 2 or (input1.dim() == input2.dim() == 2 and target.dim() == 1):
        return inner(input1, input2, target, margin, size_average, reduce, reduction)
    lengths = ((input1 * input1).sum(1) + 1e-12) * ((input2 * input2).sum(1) + 1e-12)
    cosine = (input1 * input2).sum(1) / lengths.sqrt()
    zero = torch.zeros_like(cosine)
    loss = torch.where(target == 1, 1 - cosine, zero) + torch.where(
        target == -1, (cosine - margin).clamp(min=0), zero
    )
    return reduced(loss, reduction_of(size_average, reduce, reduction))


def cosine_loss_shapes(written_for):
    # type: (Release) -> None
    for_old_layers(functional, "cosine_embedding_loss", _cosine_loss)


def _labels_in_dimension_one(
    inner, input, target, weight=None, size_average=None, reduce=None, reduction="mean"
):
    # type: (Any, Any, Any, Any, Any, Any, Any) -> Any
    if input.dim() <= 2:
        return inner(input, target, weight, size_average, reduce, reduction)
    loss = -(target * functional.logsigmoid(input) + (1 - target) * functional.logsigmoid(-input))
    loss = loss if weight is None else loss * weight
    return reduced(loss.sum(1) / input.size(1), reduction_of(size_average, reduce, reduction))


def multilabel_dimension(written_for):
    # type: (Release) -> None
    for_old_layers(functional, "multilabel_soft_margin_loss", _labels_in_dimension_one)


def _distance(inner, x1, x2, p=2.0, eps=1e-6, keepdim=False):
    # type: (Any, Any, Any, Any, Any, Any) -> Any
    if max(x1.dim(), x2.dim()) <= 2:
        return inner(x1, x2, p, eps, keepdim)
    return (x1 - x2 + eps).norm(p, 1, keepdim)


def _triplet(
    inner,
    anchor,
    positive,
    negative,
    margin=1.0,
    p=2,
    eps=1e-6,
    swap=False,
    size_average=None,
    reduce=None,
    reduction="mean",
):
    # type: (Any, Any, Any, Any, Any, Any, Any, Any, Any, Any, Any) -> Any
    if anchor.dim() == positive.dim() == negative.dim() <= 2:
        return inner(anchor, positive, negative, margin, p, eps, swap, size_average, reduce, reduction)

    def distance(x1, x2):
        # type: (Any, Any) -> Any
        return (x1 - x2 + eps).norm(p, 1)

    far = distance(anchor, negative)
    if swap:
        far = torch.min(far, distance(positive, negative))
    loss = (margin + distance(anchor, positive) - far).clamp(min=0)
    return reduced(loss, reduction_of(size_average, reduce, reduction))


def distance_dimension(written_for):
    # type: (Release) -> None
    for owner in (torch, functional):
        for_old_layers(owner, "pairwise_distance", _distance)
    for_old_layers(functional, "triplet_margin_loss", _triplet)


def cosine_epsilon(written_for):
    # type: (Release) -> None
    def similarity(inner, x1, x2, dim=1, eps=1e-8):
        # type: (Any, Any, Any, Any, Any) -> Any
        if written_for >= (1, 10):
            x1, x2 = torch.broadcast_tensors(x1, x2)
        lengths = x1.norm(2, dim) * x2.norm(2, dim)
        return (x1 * x2).sum(dim) / lengths.clamp(min=eps)

    for owner in (torch, functional):
        for_old_layers(owner, "cosine_similarity", similarity)


def _one_sample(shape):
    # type: (Any) -> Any
    def loss(inner, input, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> Any
        result = inner(input, *args, **kwargs)
        names = ("p", "margin", "weight") if shape == () else ()
        options = dict(zip(("target",) + names + ("size_average", "reduce", "reduction"), args), **kwargs)
        reduction = reduction_of(options.get("size_average"), options.get("reduce"), options.get("reduction"))
        return result.reshape(shape) if input.dim() == 1 and reduction == "none" else result

    return loss


def margin_loss_of_one(written_for):
    # type: (Release) -> None
    for_old_layers(functional, "multi_margin_loss", _one_sample(()))
    for_old_layers(functional, "multilabel_margin_loss", _one_sample((1,)))


def _no_margin(inner, self, margin=1.0, *args, **kwargs):
    # type: (Any, Any, Any, *Any, **Any) -> None
    inner(self, 1.0, *args, **kwargs)
    self.margin = margin


def _any_margin(
    inner,
    anchor,
    positive,
    negative,
    margin=1.0,
    p=2,
    eps=1e-6,
    swap=False,
    size_average=None,
    reduce=None,
    reduction="mean",
):
    # type: (Any, Any, Any, Any, Any, Any, Any, Any, Any, Any, Any) -> Any
    each = torch.triplet_margin_loss(anchor, positive, negative, margin, p, eps, swap, 0)
    return reduced(each, reduction_of(size_average, reduce, reduction))


def triplet_margin(written_for):
    # type: (Release) -> None
    for_old_layers(nn.TripletMarginLoss, "__init__", _no_margin)
    for_old_layers(functional, "triplet_margin_loss", _any_margin)


def _summed(inner, *args, **kwargs):
    # type: (Any, *Any, **Any) -> Any
    return inner(*args, **kwargs).sum()


def poisson_sum(written_for):
    # type: (Release) -> None
    for_old_layers(functional, "poisson_nll_loss", _summed)
