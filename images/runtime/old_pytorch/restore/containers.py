"""nn.Module, its containers, and Embedding."""

from __future__ import absolute_import

import functools
from collections import OrderedDict

from torch import nn

from ... import MYPY
from .layer_calls import for_all_code, for_old_layers

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


def _sorted_update(inner, self, modules):
    # type: (Any, Any, Any) -> Any
    if isinstance(modules, dict) and not isinstance(modules, OrderedDict):
        modules = OrderedDict((key, modules[key]) for key in sorted(modules))
    return inner(self, modules)


def sorted_module_dict(written_for):
    # type: (Release) -> None
    for_old_layers(nn.ModuleDict, "update", _sorted_update)


def _keep_names(inner, self, idx):
    # type: (Any, Any, Any) -> None
    names = list(self._modules)[idx]
    for name in names if isinstance(idx, slice) else [names]:
        delattr(self, name)


def sequential_names(written_for):
    # type: (Release) -> None
    for_old_layers(nn.Sequential, "__delitem__", _keep_names)


def train_with_number(written_for):
    # type: (Release) -> None
    for_all_code(nn.Module, "train", lambda inner, self, mode=True: inner(self, bool(mode)))


def _set_parameter(inner, self, key, value):
    # type: (Any, Any, Any, Any) -> None
    if not isinstance(key, str):
        raise TypeError("A ParameterDict's key must be a string, and not %s." % type(key).__name__)
    inner(self, key, value)


def parameter_dict_keys(written_for):
    # type: (Release) -> None
    for_all_code(nn.ParameterDict, "__setitem__", _set_parameter)


def pretrained_embedding(written_for):
    # type: (Release) -> None
    plain = vars(nn.Embedding)["from_pretrained"].__func__

    @functools.wraps(plain)
    def from_pretrained(cls, embeddings, freeze=True, *args, **kwargs):
        # type: (Any, Any, Any, *Any, **Any) -> Any
        if len(args) == 1 and isinstance(args[0], bool):  # No later code gives a boolean as padding_idx.
            return plain(cls, embeddings, freeze, sparse=args[0], **kwargs)
        return plain(cls, embeddings, freeze, *args, **kwargs)

    nn.Embedding.from_pretrained = classmethod(from_pretrained)
