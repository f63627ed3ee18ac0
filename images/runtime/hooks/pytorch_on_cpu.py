"""Stands in for torch.cuda, so that code for a GPU computes on the CPU."""

from __future__ import absolute_import

import linecache
import re
import sys
import time
from collections import namedtuple
from contextlib import contextmanager

from .. import MYPY
from ..errors import UNAVAILABLE, Refusal
from ..old_pytorch import wrapping
from ..old_pytorch.callers import is_old
from . import guard, no_gpu
from .pytorch_transfers import Transfers

if MYPY:
    from typing import Any, Callable, Iterator  # noqa: F401

    from ..devices.choice import Choice  # noqa: F401

_Properties = namedtuple("_Properties", "name major minor total_memory multi_processor_count")
# The functions of torch.cuda that do nothing here, by their result.
_RESULTS = {
    None: "empty_cache init ipc_collect reset_max_memory_allocated reset_peak_memory_stats set_device "
    "set_rng_state set_rng_state_all synchronize",
    0: "current_device max_memory_allocated max_memory_cached max_memory_reserved memory_allocated "
    "memory_cached memory_reserved",
    "CPU": "get_device_name",
    (0, 0): "get_device_capability",
    (): "get_rng_state_all",
    _Properties("CPU", 0, 0, 0, 0): "get_device_properties",
}
_INSISTS = re.compile(r"\s*(assert\b|(el)?if\b.*\bnot\b.*:\s*(.*\n\s*)?(raise\b|(sys\.)?exit\(|quit\())")


def install(chosen):
    # type: (Choice) -> None
    torch = sys.modules["torch"]  # type: Any
    _hide_the_cards(torch.cuda, chosen)
    _serve_functions(torch)
    _serve_replicas(torch)
    Transfers(torch).install()


def _hide_the_cards(cuda, chosen):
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
        message = "%s uses a part of torch.cuda that the CPU cannot stand in for, and %s."
        with guard.stopping():
            raise Refusal(
                UNAVAILABLE, message % (_place(), chosen.cause or "%s chose the CPU" % chosen.asker)
            )

    wrapping.replace(cuda, "is_available", is_available)
    # Scripts multiply their batch by this, or list the cards with it.
    wrapping.replace(cuda, "device_count", lambda: int(is_old()))
    cuda._lazy_init = refuse


def _place():
    # type: () -> str
    frame = sys._getframe()  # type: Any
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("torch", "dlstrata_runtime")):
        frame = frame.f_back
    return "%s:%d" % (frame.f_code.co_filename, frame.f_lineno)


def _giving(result):
    # type: (Any) -> Callable[..., Any]
    return lambda *_, **__: result


@contextmanager
def _no_change(_):
    # type: (Any) -> Iterator[None]
    yield


class _Marker(object):
    """A stream or an event. The CPU has done each piece of work before the next begins."""

    def __init__(self, *args, **kwargs):
        # type: (*Any, **Any) -> None
        self.record()

    def record(self, stream=None):
        # type: (Any) -> None
        self._time = time.time()

    def elapsed_time(self, end):
        # type: (_Marker) -> float
        return 1000 * (end._time - self._time)

    synchronize = wait = wait_event = wait_stream = _giving(None)
    query = _giving(True)


def _serve_functions(torch):
    # type: (Any) -> None
    cuda = torch.cuda
    for result, names in _RESULTS.items():
        for name in set(names.split()).intersection(vars(cuda)):
            setattr(cuda, name, _giving(result))
    cuda.device = cuda.device_of = cuda.stream = _no_change
    cuda.Stream = cuda.Event = cuda.current_stream = cuda.default_stream = _Marker
    cuda.get_rng_state, cuda.initial_seed = lambda *_: torch.get_rng_state(), torch.initial_seed


def _serve_replicas(torch):
    # type: (Any) -> None
    def data_parallel(module, inputs, device_ids=None, output_device=None, dim=0, module_kwargs=None):
        # type: (Any, Any, Any, Any, int, Any) -> Any
        return module(*(inputs if isinstance(inputs, tuple) else (inputs,)), **(module_kwargs or {}))

    torch.nn.parallel.data_parallel = data_parallel
