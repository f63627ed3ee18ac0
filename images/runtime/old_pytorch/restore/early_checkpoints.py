"""The keys of a module's state, as they were before 0.4."""

from __future__ import absolute_import

from torch import nn

from ... import MYPY
from .layer_calls import for_all_code, for_old_layers, running
from .loading import pickled_layers

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401

_COUNTER = "num_batches_tracked"


def no_batch_counter(written_for):
    # type: (Release) -> None
    """Code copies pretrained weights by their order in the state, which the counter would shift."""

    def state_dict(inner, self, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> Any
        state = inner(self, *args, **kwargs)
        for key in list(state):
            module, _, name = key.rpartition(".")
            if name == _COUNTER:
                del state[key]
                # At this version PyTorch loads a state that has no counter.
                getattr(state, "_metadata", {}).get(module, {})["version"] = 1
        return state

    for_old_layers(nn.Module, "state_dict", state_dict)


def instance_norm_statistics(written_for):
    # type: (Release) -> None
    """The statistics were saved but never used, so loading may drop them."""
    layer = nn.modules.instancenorm._InstanceNorm

    def load(inner, self, state_dict, prefix, *args):
        # type: (Any, Any, Any, str, *Any) -> Any
        if self.running_mean is None:
            for name in ("running_mean", "running_var"):
                state_dict.pop(prefix + name, None)  # load_state_dict has made a copy.
        return inner(self, state_dict, prefix, *args)

    for_all_code(layer, "_load_from_state_dict", load)


def _allow_dots(method, store):
    # type: (str, str) -> None
    def register(inner, self, name, *args, **kwargs):
        # type: (Any, Any, Any, *Any, **Any) -> None
        if name and "." not in name:
            inner(self, name, *args, **kwargs)
        else:
            inner(self, "dotted name", *args, **kwargs)
            getattr(self, store)[name] = getattr(self, store).pop("dotted name")

    for_old_layers(nn.Module, method, register)


def dotted_names(written_for):
    # type: (Release) -> None
    def load(inner, self, state_dict, prefix, metadata, strict, missing, unexpected, errors):
        # type: (Any, Any, Any, str, Any, bool, Any, Any, Any) -> None
        known = len(unexpected)
        inner(self, state_dict, prefix, metadata, strict, missing, unexpected, errors)
        children = tuple(prefix + name + "." for name in self._modules)
        own = {prefix + name for store in (self._parameters, self._buffers) for name in store if "." in name}
        unexpected[known:] = [
            key for key in unexpected[known:] if not key.startswith(children) and key not in own
        ]

    _allow_dots("add_module", "_modules")
    _allow_dots("register_parameter", "_parameters")
    _allow_dots("register_buffer", "_buffers")
    for_all_code(nn.Module, "_load_from_state_dict", load)


def pickled_early_layers(written_for):
    # type: (Release) -> None
    def unpickle(inner, self, state):
        # type: (Any, Any, Any) -> None
        if isinstance(self, nn.modules.instancenorm._InstanceNorm):
            state = dict({"track_running_stats": False}, **state)
        if isinstance(self, nn.Upsample):
            state = dict({"name": type(self).__name__}, **state)
        inner(self, state)

    if running() < (1, 2):  # From that release on, its own row has called this.
        pickled_layers(written_for)
    for_all_code(nn.Module, "__setstate__", unpickle)
