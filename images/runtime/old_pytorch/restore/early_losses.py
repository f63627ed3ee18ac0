"""Losses and distances, as they were before 1.0."""

from __future__ import absolute_import, division

import numbers

import torch
from torch.nn import functional

from ... import MYPY
from ..wrapping import behaviours
from .layer_calls import for_old_layers

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401

_POINTWISE = "mse_loss l1_loss smooth_l1_loss kl_div soft_margin_loss hinge_embedding_loss"


def _paired(input, target):
    # type: (Any, Any) -> Any
    both = isinstance(input, torch.Tensor) and isinstance(target, torch.Tensor)
    if both and input.shape != target.shape and input.numel() == target.numel():
        return target.reshape(input.shape)
    return target


def _reduction(size_average=None, reduce=None, reduction="mean"):
    # type: (Any, Any, str) -> str
    if size_average is None and reduce is None:
        return "mean" if reduction == "elementwise_mean" else reduction
    if reduce is not None and not reduce:
        return "none"
    return "mean" if size_average is None or size_average else "sum"


def losses_pair_elements(written_for):
    # type: (Release) -> None
    def pointwise(inner, input, target, *args, **kwargs):
        # type: (Any, Any, Any, *Any, **Any) -> Any
        return inner(input, _paired(input, target), *args, **kwargs)

    def ranking(inner, input1, input2, target, margin=0, *args, **kwargs):
        # type: (Any, Any, Any, Any, float, *Any, **Any) -> Any
        loss = inner(input1, _paired(input1, input2), _paired(input1, target), margin, *args, **kwargs)
        # The sum was divided by the number of the target's rows.
        return loss * (input1.numel() / len(target)) if _reduction(*args, **kwargs) == "mean" else loss

    def cosine(inner, input1, input2, target, *args, **kwargs):
        # type: (Any, Any, Any, Any, *Any, **Any) -> Any
        return inner(input1, input2, target.reshape(-1), *args, **kwargs)

    for name in _POINTWISE.split():
        for_old_layers(functional, name, pointwise)
    for_old_layers(functional, "margin_ranking_loss", ranking)
    for_old_layers(functional, "cosine_embedding_loss", cosine)


def multilabel_by_element(written_for):
    # type: (Release) -> None
    def loss(inner, input, target, weight=None, *args, **kwargs):
        # type: (Any, Any, Any, Any, *Any, **Any) -> Any
        reduction = _reduction(*args, **kwargs)
        return cross_entropy(input.sigmoid(), target, weight, reduction=reduction)

    cross_entropy = behaviours(functional, "binary_cross_entropy")[1]
    for_old_layers(functional, "multilabel_soft_margin_loss", loss)


def size_average_attribute(written_for):
    # type: (Release) -> None
    def attribute(name, without):
        # type: (str, str) -> Any
        def get(self):
            # type: (Any) -> Any
            return vars(self).get(name, vars(self).get("reduction") != without)

        def put(self, value):
            # type: (Any, Any) -> None
            vars(self)[name] = value
            if written_for < (0, 4):  # In 0.4.1 a layer no longer read it.
                self.reduction = _reduction(self.size_average, self.reduce)

        return property(get, put)

    torch.nn.modules.loss._Loss.size_average = attribute("size_average", "sum")
    torch.nn.modules.loss._Loss.reduce = attribute("reduce", "none")


def distance_as_column(written_for):
    # type: (Release) -> None
    def distance(inner, x1, x2, p=2, eps=1e-6, keepdim=False):
        # type: (Any, Any, Any, float, float, bool) -> Any
        if x1.dim() != 2:
            return inner(x1, x2, p, eps, keepdim)
        return ((x1 - x2).abs() + eps).pow(p).sum(1, keepdim=True).pow(1 / p)

    def similarity(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        result = inner(*args, **kwargs).squeeze()
        return result if result.dim() else result.unsqueeze(0)

    for_old_layers(functional, "pairwise_distance", distance)
    for_old_layers(functional, "cosine_similarity", similarity)


def numbers_as_weights(written_for):
    # type: (Release) -> None
    def loss(inner, input, target, *args, **kwargs):
        # type: (Any, Any, Any, *Any, **Any) -> Any
        def as_tensor(weight):
            # type: (Any) -> Any
            return input.new_tensor(float(weight)) if isinstance(weight, numbers.Real) else weight

        named = {name: as_tensor(kwargs[name]) for name in ("weight", "pos_weight") if name in kwargs}
        args = tuple(map(as_tensor, args[:1])) + args[1:]
        return inner(input, target, *args, **dict(kwargs, **named))

    for_old_layers(functional, "binary_cross_entropy_with_logits", loss)
