"""Checkpoints, and the layers that earlier releases pickled whole."""

from __future__ import absolute_import

from collections import OrderedDict

import torch
from torch import nn

from ... import MYPY
from ..wrapping import add, for_old_code
from .convolutions import halve_padding
from .layer_calls import for_all_code, for_old_layers, running
from .losses import reduction_of

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


def _load(inner, *args, **kwargs):
    # type: (Any, *Any, **Any) -> Any
    kwargs.setdefault("weights_only", False)
    return inner(*args, **kwargs)


def load_objects(written_for):
    # type: (Release) -> None
    for owner in (torch.serialization, torch):
        for_old_code(owner, "load", _load)


def _default(classes, **attributes):
    # type: (Any, **Any) -> None
    """Give classes the attributes that their later methods read, and that an earlier pickle lacks."""
    for cls in classes.split():
        for name, value in attributes.items():
            if hasattr(nn, cls):
                add(getattr(nn, cls), name, value)


def _mend(layer):
    # type: (Any) -> None
    state = vars(layer)
    if isinstance(layer, nn.modules.loss._Loss) and "reduction" not in state:
        layer.reduction = reduction_of(state.get("size_average"), state.get("reduce"), "mean")
    if isinstance(layer, nn.BCEWithLogitsLoss) and not hasattr(layer, "pos_weight"):
        layer._buffers["pos_weight"] = None
    if isinstance(layer, nn.EmbeddingBag):
        state.setdefault("sparse", False)
    if isinstance(layer, nn.modules.batchnorm._BatchNorm) and "num_batches_tracked" not in layer._buffers:
        layer.track_running_stats = state.get("track_running_stats", True)
        if layer.track_running_stats:
            layer._buffers["num_batches_tracked"] = layer.running_mean.new_zeros((), dtype=torch.int64)
    if (
        isinstance(layer, nn.Upsample) and "align_corners" not in state
    ):  # Before 0.4, they were always aligned.
        bilinear = isinstance(layer, nn.UpsamplingBilinear2d)
        layer.mode = state.get("mode", "bilinear" if bilinear else "nearest")
        layer.align_corners = None if layer.mode == "nearest" else True
    if isinstance(layer, nn.RNNBase) and "_flat_weights_names" not in state and running() >= (1, 4):
        names = state.get("_all_weights", [[None]])
        if isinstance(names[0][0], (str, type(b"".decode()))):
            state["_flat_weights_names"] = [name for level in names for name in level]
            state["_flat_weights"] = [getattr(layer, name, None) for name in state["_flat_weights_names"]]


def _unpickle(inner, self, state):
    # type: (Any, Any, Any) -> None
    inner(self, state)
    _mend(self)


def _with_defaults(inner, self, state):
    # type: (Any, Any, Any) -> None
    vars(self).setdefault("defaults", {})
    inner(self, state)


def pickled_layers(written_for):
    # type: (Release) -> None
    _default("AvgPool2d AvgPool3d", divisor_override=None)
    _default("Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d", padding_mode="zeros")
    _default("CTCLoss", zero_infinity=False)
    for_all_code(torch.optim.Optimizer, "__setstate__", _with_defaults)
    _default("Softmax LogSoftmax Softmin", dim=None)
    for_all_code(nn.Module, "__setstate__", _unpickle)


def pickled_recurrent_layers(written_for):
    # type: (Release) -> None
    if written_for >= (1, 2):  # For earlier code, pickled_layers has done it.
        for_all_code(nn.Module, "__setstate__", _unpickle)


def pickled_options(written_for):
    # type: (Release) -> None
    _default("Upsample", recompute_scale_factor=None)
    _default("CrossEntropyLoss", label_smoothing=0.0)
    _default("KLDivLoss", log_target=False)
    _default("SmoothL1Loss", beta=1.0)
    _default("EmbeddingBag", include_last_offset=False, padding_idx=None)
    _default("GELU", approximate="none")
    _default("MultiheadAttention Transformer", batch_first=False)
    _default("TransformerEncoderLayer TransformerDecoderLayer", norm_first=False)
    _default("TransformerEncoderLayer", activation_relu_or_gelu=0)
    _default("TransformerEncoder", enable_nested_tensor=False, mask_check=True)
    for_all_code(nn.modules.conv._ConvNd, "__setstate__", _early_padding)
    for cls in (nn.ParameterList, nn.ParameterDict):
        for_all_code(cls, "__setstate__", _index_parameters)


def _early_padding(inner, self, state):
    # type: (Any, Any, Any) -> None
    inner(self, state)
    if "_reversed_padding_repeated_twice" not in state:  # See padding_modes for the rule of that time.
        if self.padding_mode == "circular":
            halve_padding(self)
        else:
            self.padding_mode = "zeros"


def _index_parameters(inner, self, state):
    # type: (Any, Any, Any) -> None
    inner(self, state)
    if running() >= (1, 12) and isinstance(self, nn.ParameterList):
        vars(self).setdefault("_size", len(self._parameters))
    elif running() >= (1, 12):
        vars(self).setdefault("_keys", OrderedDict.fromkeys(self._parameters))


def _copy_unseen(inner, self, state_dict, prefix, local_metadata, *args, **kwargs):
    # type: (Any, Any, Any, Any, Any, *Any, **Any) -> Any
    """Autograd counts the writes to a tensor, but not those to its `data`."""
    own = self._parameters
    replaces = local_metadata.get("assign_to_params_buffers") or self._load_state_dict_pre_hooks
    if replaces or not isinstance(own, dict):
        return inner(self, state_dict, prefix, local_metadata, *args, **kwargs)
    vars(self)["_parameters"] = OrderedDict(
        (name, nn.Parameter(one.data, False) if type(one) is nn.Parameter else one)
        for name, one in own.items()
    )
    try:
        return inner(self, state_dict, prefix, local_metadata, *args, **kwargs)
    finally:
        vars(self)["_parameters"] = own


def _save_unseen(inner, self, destination, prefix, keep_vars):
    # type: (Any, Any, Any, Any, Any) -> None
    inner(self, destination, prefix, keep_vars)
    for name, parameter in self._parameters.items():
        if not keep_vars and type(parameter) is nn.Parameter:
            destination[prefix + name] = parameter.data


def backward_after_loading(written_for):
    # type: (Release) -> None
    for_old_layers(nn.Module, "_load_from_state_dict", _copy_unseen)
    for_old_layers(nn.Module, "_save_to_state_dict", _save_unseen)
