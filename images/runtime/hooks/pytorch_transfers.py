"""Imitates PyTorch's transfers on the CPU.

A transfer to the other side copies, and one to the same side gives the tensor itself. Code counts on both,
so the storages that it has put on its GPU are remembered.
"""

from __future__ import absolute_import

import linecache
import sys

from .. import MYPY
from ..old_pytorch import wrapping
from ..old_pytorch.callers import is_old
from . import no_gpu

if MYPY:
    from typing import Any, Dict  # noqa: F401

_DEVICES = ("device", "str", "unicode")
_TYPES = ("Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short")
_FACTORIES = (
    "arange as_tensor bartlett_window blackman_window empty empty_like eye full full_like hamming_window "
    "hann_window linspace logspace ones ones_like rand rand_like randint randint_like randn randn_like "
    "randperm range sparse_coo_tensor tensor tril_indices triu_indices zeros zeros_like"
)
_METHODS = "new new_empty new_full new_ones new_tensor new_zeros"


def _is_cuda(device):
    # type: (Any) -> bool
    """A device may be a torch.device, a name or a card's number."""
    return type(device) is int or (type(device).__name__ in _DEVICES and str(device).startswith("cuda"))


def _storage(tensor):
    # type: (Any) -> Any
    return wrapping.storage_of(tensor._values() if tensor.is_sparse else tensor)


class Transfers(object):
    def __init__(self, torch):
        # type: (Any) -> None
        self._torch, self._clone = torch, wrapping.behaviours(torch.Tensor, "clone")[0]
        # A weak reference keeps a storage's address from being given to another.
        self._on_gpu = {}  # type: Dict[int, Any]
        self._limit = 1000
        self._has_asked = self._is_gpu_the_default = False
        self._types = {}  # type: Dict[Any, Any]  # each CUDA type and its name -> the CPU's type

    def install(self):
        # type: () -> None
        torch = self._torch
        self._serve_tensors(torch.Tensor)
        self._serve_modules(torch.nn.Module)
        self._serve_types()
        for owner, names in ((torch, _FACTORIES), (torch.Tensor, _METHODS)):
            for name in names.split():
                if hasattr(owner, name):
                    self._serve_factory(owner, name)
        # Only the first deserializer that gives a result counts, and CUDA's has the priority 20.
        torch.serialization.register_package(
            15, lambda _: None, lambda storage, place: storage if place.startswith("cuda") else None
        )
        for name in {"_StorageBase", "TypedStorage", "_TypedStorage"}.intersection(vars(torch.storage)):
            getattr(torch.storage, name).cuda = lambda storage, *_, **__: storage

    def _is_on_gpu(self, tensor):
        # type: (Any) -> bool
        return _storage(tensor)._cdata in self._on_gpu

    def _put(self, tensor):
        # type: (Any) -> Any
        """Remember that a new tensor is on the GPU."""
        if not self._has_asked:
            self._has_asked = True
            no_gpu.announce()
        if len(self._on_gpu) > self._limit:
            self._on_gpu = {key: one for key, one in list(self._on_gpu.items()) if not one.expired()}
            self._limit = 2 * len(self._on_gpu) + 1000
        storage = _storage(tensor)
        self._on_gpu[storage._cdata] = self._torch.multiprocessing.reductions.StorageWeakRef(storage)
        return tensor

    def _to_gpu(self, tensor):
        # type: (Any) -> Any
        is_there = self._is_on_gpu(tensor) or (self._is_gpu_the_default and tensor.requires_grad)
        return tensor if is_there else self._put(self._clone(tensor))

    def _to_cpu(self, tensor):
        # type: (Any) -> Any
        """What was computed from the GPU's tensors is not remembered, so every other tensor is copied too."""
        return self._clone(tensor) if self._has_asked else tensor

    def _moved(self, tensor, converted, to_gpu):
        # type: (Any, Any, bool) -> Any
        """Finish a transfer, of which the CPU has only converted the type."""
        if converted is not tensor:
            return self._put(converted) if to_gpu else converted
        return self._to_gpu(tensor) if to_gpu else self._to_cpu(tensor)

    def _serve_tensors(self, owner):
        # type: (Any) -> None
        plain_to, old_to = wrapping.behaviours(owner, "to")
        plain_as, old_as = wrapping.behaviours(owner, "type_as")

        def cuda(tensor, *args, **kwargs):
            # type: (Any, *Any, **Any) -> Any
            return self._to_gpu(tensor) if is_old() else tensor

        def cpu(tensor, *args, **kwargs):
            # type: (Any, *Any, **Any) -> Any
            return self._to_cpu(tensor) if is_old() else tensor

        def to(tensor, *args, **kwargs):
            # type: (Any, *Any, **Any) -> Any
            device = kwargs.get("device", args[0] if args else None)
            to_gpu = _is_cuda(device)
            if to_gpu and "device" in kwargs:
                kwargs["device"] = "cpu"
            elif to_gpu:
                args = ("cpu",) + args[1:]
            if not is_old():
                return plain_to(tensor, *args, **kwargs)
            result = old_to(tensor, *args, **kwargs)
            if to_gpu or not (self._has_asked and type(device).__name__ in _DEVICES):
                return self._moved(tensor, result, True) if to_gpu else result
            # Every tensor's own `device` is the CPU here, so only the code's text tells which side is meant.
            frame = sys._getframe(1)
            line = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
            if type(device).__name__ != "device" or "cpu" in line:
                return self._moved(tensor, result, False)
            return result if tensor.requires_grad else self._moved(tensor, result, True)

        def type_as(tensor, other):
            # type: (Any, Any) -> Any
            if not is_old():
                return plain_as(tensor, other)
            result = old_as(tensor, other)
            return self._moved(tensor, result, True) if self._on_gpu and self._is_on_gpu(other) else result

        for function in (cuda, cpu, to, type_as):
            wrapping.replace(owner, function.__name__, function)
        wrapping.replace(owner, "pin_memory", lambda tensor, *_, **__: tensor)
        wrapping.replace(owner, "record_stream", lambda *_: None)
        wrapping.replace(owner, "get_device", lambda _: 0 if is_old() else -1)

    def _serve_modules(self, owner):
        # type: (Any) -> None
        plain_to = wrapping.behaviours(owner, "to")[0]

        def cuda(module, *args, **kwargs):
            # type: (Any, *Any, **Any) -> Any
            return module._apply(self._to_gpu)

        def cpu(module):
            # type: (Any) -> Any
            return module._apply(lambda tensor: self._clone(tensor) if self._is_on_gpu(tensor) else tensor)

        def to(module, *args, **kwargs):
            # type: (Any, *Any, **Any) -> Any
            device = kwargs.get("device", args[0] if args else None)
            if not _is_cuda(device):
                return plain_to(cpu(module) if str(device) == "cpu" else module, *args, **kwargs)
            if "device" in kwargs:
                return cuda(plain_to(module, *args, **dict(kwargs, device="cpu")))
            return cuda(plain_to(module, "cpu", *args[1:], **kwargs))

        for function in (cuda, cpu, to):
            wrapping.replace(owner, function.__name__, function)

    def _serve_types(self):
        # type: () -> None
        torch = self._torch
        for cuda, cpu in ((torch.cuda, torch), (torch.cuda.sparse, torch.sparse)):
            for kind in (kind for kind in _TYPES if kind + "Tensor" in vars(cuda)):
                real = getattr(cpu, kind + "Tensor")
                setattr(cuda, kind + "Tensor", self._stand_in(kind + "Tensor", cuda.__name__, real))
                self._types[getattr(cuda, kind + "Tensor")] = real
                self._types["%s.%sTensor" % (cuda.__name__, kind)] = real
                if cuda is torch.cuda:
                    setattr(cuda, kind + "Storage", getattr(cpu, kind + "Storage"))
        plain_type, old_type = wrapping.behaviours(torch.Tensor, "type")
        set_default = wrapping.behaviours(torch, "set_default_tensor_type")[1]

        def type_(tensor, dtype=None, *args, **kwargs):
            # type: (Any, Any, *Any, **Any) -> Any
            result = (old_type if is_old() else plain_type)(
                tensor, self._types.get(dtype, dtype), *args, **kwargs
            )
            names_a_side = dtype is not None and not isinstance(dtype, torch.dtype)
            if names_a_side and (dtype in self._types or self._is_on_gpu(tensor)):
                return self._moved(tensor, result, dtype in self._types)
            return result

        def set_default_tensor_type(kind):
            # type: (Any) -> None
            self._is_gpu_the_default = kind in self._types
            set_default(self._types.get(kind, kind))

        wrapping.replace(torch.Tensor, "type", type_)
        wrapping.replace(torch, "set_default_tensor_type", set_default_tensor_type)

    def _stand_in(self, name, module, real):
        # type: (str, str, Any) -> Any
        def make(_, *args, **kwargs):
            # type: (Any, *Any, **Any) -> Any
            kwargs.pop("device", None)
            return self._to_gpu(real(*args, **kwargs))

        members = {
            "__call__": make,
            "__instancecheck__": lambda _, value: isinstance(value, real),
            "__getattr__": lambda _, member: getattr(real, member),
        }
        return type("tensortype", (type,), members)(name, (object,), {"__module__": module})

    def _serve_factory(self, owner, name):
        # type: (Any, str) -> None
        plain, old = wrapping.behaviours(owner, name)

        def factory(*args, **kwargs):
            # type: (*Any, **Any) -> Any
            function = old if is_old() else plain
            if not _is_cuda(kwargs.get("device")):
                return function(*args, **kwargs)
            made = function(*args, **dict(kwargs, device="cpu"))
            return self._to_gpu(made) if name == "as_tensor" else self._put(made)

        wrapping.replace(owner, name, factory)
