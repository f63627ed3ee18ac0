"""Lets PyTorch code that was written for a GPU compute on the CPU."""

from __future__ import absolute_import

import linecache
import re
import sys
from contextlib import contextmanager

from .. import MYPY
from ..errors import UNAVAILABLE, Refusal
from ..old_pytorch import wrapping
from ..old_pytorch.callers import is_old
from . import guard, no_gpu

if MYPY:
    from typing import Any, Callable, Dict, Iterator, Set  # noqa: F401

    from ..devices.choice import Choice  # noqa: F401

_TYPES = ("Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short")
_FACTORIES = (
    "arange as_tensor bartlett_window blackman_window empty empty_like eye full full_like hamming_window "
    "hann_window linspace logspace ones ones_like rand rand_like randint randint_like randn randn_like "
    "randperm range sparse_coo_tensor tensor tril_indices triu_indices zeros zeros_like"
).split()
_DEVICES = ("device", "str", "unicode")
_NEW = ("new_empty", "new_full", "new_ones", "new_tensor", "new_zeros")
_IDLE = (
    "empty_cache init ipc_collect reset_max_memory_allocated reset_peak_memory_stats set_device synchronize"
)
_ZERO = (
    "current_device max_memory_allocated max_memory_cached max_memory_reserved memory_allocated "
    "memory_cached memory_reserved"
)
_INSISTS = re.compile(r"\s*(assert\b|(el)?if\b.*\bnot\b.*:\s*(.*\n\s*)?(raise\b|(sys\.)?exit\(|quit\())")
_moved = set()  # type: Set[int]  # the storages of the modules that the code has put on its GPU
_has_asked = []  # type: Any  # It is true once the code has asked for a GPU.


def install(chosen):
    # type: (Choice) -> None
    torch = sys.modules["torch"]  # type: Any
    _hide_the_cards(torch, chosen)
    _serve_transfers(torch)
    _serve_modules(torch)
    _serve_types(torch)
    for owner, names in ((torch, _FACTORIES), (torch.Tensor, _NEW)):
        for name in names:
            if hasattr(owner, name):
                _serve_factory(owner, name)
    # Only the first deserializer that gives a result counts, and CUDA's has the priority 20.
    torch.serialization.register_package(15, lambda _: None, _load_on_the_cpu)


def _announce():
    # type: () -> None
    if not _has_asked:
        _has_asked.append(True)
        no_gpu.announce()


def _is_cuda(device):
    # type: (Any) -> bool
    """A device may be a torch.device, a name or a card's number."""
    return type(device) is int or (type(device).__name__ in _DEVICES and str(device).startswith("cuda"))


def _load_on_the_cpu(storage, location):
    # type: (Any, str) -> Any
    return storage if location.startswith("cuda") else None


def _hide_the_cards(torch, chosen):
    # type: (Any, Choice) -> None
    def is_available():
        # type: () -> bool
        """Code with its own way for the CPU takes that. Code that would only stop gets its wish."""
        frame = sys._getframe(1)
        lines = linecache.getlines(frame.f_code.co_filename)[frame.f_lineno - 1 : frame.f_lineno + 2]
        return is_old() and bool(_INSISTS.match("".join(lines)))

    def refuse():
        # type: () -> None
        if no_gpu.has_own_fallback("(Runtime|Assertion)Error", "torch"):
            raise RuntimeError("PyTorch computes on the CPU here.")
        with guard.stopping():
            cause = chosen.cause or "%s chose the CPU" % chosen.asker
            raise Refusal(
                UNAVAILABLE,
                "%s uses a part of torch.cuda that the CPU cannot stand in for, and %s." % (_place(), cause),
            )

    @contextmanager
    def device(_):
        # type: (Any) -> Iterator[None]
        yield

    cuda = torch.cuda
    wrapping.replace(cuda, "is_available", is_available)
    # Scripts multiply their batch by this, or list the cards with it.
    wrapping.replace(cuda, "device_count", lambda: int(is_old()))
    cuda._lazy_init = refuse
    cuda.device = cuda.device_of = device
    cuda.get_device_name = lambda *_, **__: "CPU"
    for names, result in ((_IDLE, None), (_ZERO, 0)):
        for name in filter(vars(cuda).__contains__, names.split()):
            setattr(cuda, name, _giving(result))
    cuda.get_rng_state, cuda.get_rng_state_all = lambda *_: torch.get_rng_state(), lambda: []
    cuda.set_rng_state = cuda.set_rng_state_all = _giving(None)


def _giving(result):
    # type: (Any) -> Callable[..., Any]
    return lambda *_, **__: result


def _place():
    # type: () -> str
    frame = sys._getframe()  # type: Any
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("torch", "dlstrata_runtime")):
        frame = frame.f_back
    return "%s:%d" % (frame.f_code.co_filename, frame.f_lineno)


def _address(tensor):
    # type: (Any) -> int
    if tensor.is_sparse:
        return 0
    return int(
        (tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else tensor.storage()).data_ptr()
    )


def _serve_transfers(torch):
    # type: (Any) -> None
    """A transfer copies, and code counts on that when it changes either side in place."""
    tensor, clone = torch.Tensor, wrapping.behaviours(torch.Tensor, "clone")[0]
    plain_to, old_to = wrapping.behaviours(tensor, "to")

    def to_the_gpu(value):
        # type: (Any) -> Any
        _announce()
        return value if _address(value) in _moved else clone(value)

    def cuda(self, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        return to_the_gpu(self) if is_old() else self

    def cpu(self, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        return clone(self) if _has_asked and is_old() else self

    def to(self, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        device = kwargs.get("device", args[0] if args else None)
        is_for_gpu = _is_cuda(device)
        if is_for_gpu and "device" in kwargs:
            kwargs["device"] = "cpu"
        elif is_for_gpu:
            args = ("cpu",) + args[1:]
        if not is_old():
            return plain_to(self, *args, **kwargs)
        result = old_to(self, *args, **kwargs)
        if is_for_gpu and result is self:
            return to_the_gpu(self)
        return clone(self) if result is self and _has_asked and type(device) is str else result

    for name, function in (("cuda", cuda), ("cpu", cpu), ("to", to)):
        wrapping.replace(tensor, name, function)
    wrapping.replace(tensor, "pin_memory", lambda self, *_, **__: self)
    wrapping.replace(tensor, "get_device", lambda self: -1)
    storages = ("_StorageBase", "TypedStorage", "_TypedStorage")
    for owner in filter(None, map(vars(torch.storage).get, storages)):  # type: Any
        owner.cuda = lambda self, *_, **__: self


def _serve_modules(torch):
    # type: (Any) -> None
    module = torch.nn.Module
    plain_to = wrapping.behaviours(module, "to")[0]

    def cuda(self, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        _announce()
        _moved.update(filter(None, map(_address, list(self.parameters()) + list(self.buffers()))))
        return self

    def to(self, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        if _is_cuda(kwargs.get("device")):
            return cuda(plain_to(self, *args, **dict(kwargs, device="cpu")))
        if args and _is_cuda(args[0]):
            return cuda(plain_to(self, "cpu", *args[1:], **kwargs))
        return plain_to(self, *args, **kwargs)

    def data_parallel(module, inputs, device_ids=None, output_device=None, dim=0, module_kwargs=None):
        # type: (Any, Any, Any, Any, int, Any) -> Any
        return module(*(inputs if isinstance(inputs, tuple) else (inputs,)), **(module_kwargs or {}))

    wrapping.replace(module, "cuda", cuda)
    wrapping.replace(module, "to", to)
    torch.nn.parallel.data_parallel = data_parallel


def _serve_types(torch):
    # type: (Any) -> None
    on_cpu = {}  # type: Dict[Any, Any]
    for name in (kind + end for kind in _TYPES for end in ("Tensor", "Storage")):
        for cuda, cpu in ((torch.cuda, torch), (torch.cuda.sparse, torch.sparse)):
            if name in vars(cuda) and name in vars(cpu):
                on_cpu["%s.%s" % (cuda.__name__, name)] = "%s.%s" % (cpu.__name__, name)
                setattr(cuda, name, getattr(cpu, name))

    def named(owner, name, index):
        # type: (Any, str, int) -> None
        plain, old = wrapping.behaviours(owner, name)

        def function(*args, **kwargs):
            # type: (*Any, **Any) -> Any
            if args[index:] and isinstance(args[index], str) and args[index] in on_cpu:
                _announce()
                args = args[:index] + (on_cpu[args[index]],) + args[index + 1 :]
            return (old if is_old() else plain)(*args, **kwargs)

        wrapping.replace(owner, name, function)

    named(torch.Tensor, "type", 1)
    named(torch, "set_default_tensor_type", 0)


def _serve_factory(owner, name):
    # type: (Any, str) -> None
    plain, old = wrapping.behaviours(owner, name)

    def factory(*args, **kwargs):
        # type: (*Any, **Any) -> Any
        function = old if is_old() else plain
        if not _is_cuda(kwargs.get("device")):
            return function(*args, **kwargs)
        _announce()
        made = function(*args, **dict(kwargs, device="cpu"))
        return made.clone() if name == "as_tensor" else made

    wrapping.replace(owner, name, factory)
