"""Batch, instance and group normalisation."""

from __future__ import absolute_import

import torch
from torch.nn import functional
from torch.nn.modules import batchnorm

from ... import MYPY
from .layer_calls import for_old_layers

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


_BatchNorm = batchnorm._BatchNorm  # type: Any


def _uniform_weights(inner, self):
    # type: (Any, Any) -> None
    inner(self)
    if self.affine:
        self.weight.data.uniform_()


def batch_norm_weights(written_for):
    # type: (Release) -> None
    # Instance normalisation shares the method.
    for_old_layers(getattr(batchnorm, "_NormBase", _BatchNorm), "reset_parameters", _uniform_weights)


def batch_norm_untracked(written_for):
    # type: (Release) -> None
    def forward(inner, self, input):
        # type: (Any, Any, Any) -> Any
        if self.track_running_stats or self.running_mean is None:
            return inner(self, input)
        self._check_input_dim(input)
        momentum = 0.0 if written_for < (1, 1) or self.momentum is None else self.momentum
        return functional.batch_norm(
            input, self.running_mean, self.running_var, self.weight, self.bias, True, momentum, self.eps
        )

    def watch(self, name, value):
        # type: (Any, str, Any) -> None
        super(_BatchNorm, self).__setattr__(name, value)
        # TorchScript cannot compile a wrapped method, so it is wrapped only on demand.
        if (
            name == "track_running_stats"
            and not value
            and self._buffers.get("running_mean") is not None
            and pending
        ):
            for_old_layers(_BatchNorm, "forward", pending.pop())

    pending = [forward]
    _BatchNorm.__setattr__ = watch


def _instance_norm(
    inner,
    input,
    running_mean=None,
    running_var=None,
    weight=None,
    bias=None,
    use_input_stats=True,
    momentum=0.1,
    eps=1e-5,
):
    # type: (Any, Any, Any, Any, Any, Any, Any, Any, Any) -> Any
    cudnn = torch.backends.cudnn.enabled
    return torch.instance_norm(
        input, weight, bias, running_mean, running_var, use_input_stats, momentum, eps, cudnn
    )


def _group_norm(inner, input, num_groups, weight=None, bias=None, eps=1e-5):
    # type: (Any, Any, Any, Any, Any, Any) -> Any
    return torch.group_norm(input, num_groups, weight, bias, eps, torch.backends.cudnn.enabled)


def instance_norm_of_one(written_for):
    # type: (Release) -> None
    for_old_layers(functional, "instance_norm", _instance_norm)


def group_norm_of_one(written_for):
    # type: (Release) -> None
    for_old_layers(functional, "group_norm", _group_norm)
