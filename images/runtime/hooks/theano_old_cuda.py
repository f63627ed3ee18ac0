"""The parts of theano.sandbox.cuda that have a plain equivalent, for code from before Theano 1.0.

The graphs are Theano's portable ones, which its optimizer moves to the GPU and to cuDNN in those modes.
"""

import functools
import opcode
import sys
import types
from contextlib import contextmanager
from importlib import import_module

from .. import MYPY, journal
from . import no_gpu, theano_cudnn

if MYPY:
    from typing import Any, Iterator, Optional  # noqa: F401

_NAME = "theano.sandbox.cuda"


def use(*arguments, **options):
    # type: (*Any, **Any) -> None
    """Do nothing. The device was chosen, and announced, when Theano was imported."""


def dnn_conv(img, kerns, border_mode="valid", subsample=(1, 1), conv_mode="conv", **hints):
    # type: (Any, Any, Any, Any, str, **Any) -> Any
    return theano_cudnn.dnn_conv(img, kerns, border_mode, subsample, conv_mode=conv_mode, **hints)


def dnn_conv3d(img, kerns, border_mode="valid", subsample=(1, 1, 1), conv_mode="conv", **hints):
    # type: (Any, Any, Any, Any, str, **Any) -> Any
    return dnn_conv(img, kerns, border_mode, subsample, conv_mode, **hints)


def _correlation(border_mode="valid", subsample=(1, 1), pad=None, **hints):
    # type: (Any, Any, Any, **Any) -> Any
    return lambda img, kerns: _recorded(dnn_conv)(img, kerns, pad or border_mode, subsample, "cross", **hints)


def _recorded(portable):
    # type: (Any) -> Any
    @functools.wraps(portable)
    def function(*arguments, **options):
        # type: (*Any, **Any) -> Any
        journal.repair("theano-portable-cudnn")
        return portable(*arguments, **options)

    return function


def _same(value):
    # type: (Any) -> Any
    return value


def install():
    # type: () -> None
    # Code that asks first then takes its portable path, which reaches the GPU too.
    _module(_NAME, use=use, cuda_available=False, cuda_enabled=False)
    functions = {name: one for name, one in theano_cudnn.PORTABLE.items() if "_grad" not in name}
    functions.update(dnn_conv=dnn_conv, dnn_conv3d=dnn_conv3d)
    _module(_NAME + ".dnn", dnn_available=lambda: False, **{k: _recorded(v) for k, v in functions.items()})
    _module(_NAME + ".basic_ops", gpu_contiguous=_same, gpu_from_host=_same, host_from_gpu=_same)
    sys.meta_path.append(_StandIns())  # type: ignore[arg-type]


class _StandIns(object):
    """Lets code import the rest of the old back end, which it often does and then never uses."""

    def find_module(self, name, path=None):
        # type: (str, Any) -> Optional[_StandIns]
        if not name.startswith(_NAME + "."):
            return None
        frames = [frame for frame in _callers() if "importlib" not in frame.f_code.co_filename]
        # A pickle must not be given one, and Theano's own code asks in order to learn what there is.
        if not _is_importing(frames[0]) or frames[0].f_globals.get("__name__", "").startswith("theano."):
            return None
        has_fallback = any(_is_importing(one) and no_gpu.catches(one, "ImportError") for one in frames)
        return None if has_fallback else self

    def load_module(self, name):
        # type: (str) -> Any
        def refuse(*arguments, **options):
            # type: (*Any, **Any) -> None
            raise NotImplementedError("%s is part of the old GPU back end, which Theano 1.0 removed." % name)

        # A class can also be a base class, or the second argument of isinstance.
        stand_in = type(name, (object,), {"__new__": refuse, "__path__": []})  # type: Any
        return sys.modules.setdefault(name, stand_in)


def _callers():
    # type: () -> Iterator[Any]
    frame = sys._getframe()  # type: Any
    while frame:
        if not frame.f_globals.get("__name__", "").startswith("dlstrata_runtime"):
            yield frame
        frame = frame.f_back


def _is_importing(frame):
    # type: (Any) -> bool
    return opcode.opname[bytearray(frame.f_code.co_code)[int(frame.f_lasti)]] == "IMPORT_NAME"


@contextmanager
def lasagne():
    # type: () -> Iterator[None]
    """Let Lasagne's cuDNN and CorrMM layers import. They ask for the old back end, and so get these ops."""
    cuda = sys.modules.get(_NAME)  # type: Any
    if getattr(cuda, "use", None) is not use or no_gpu.has_own_fallback("ImportError"):
        yield
        return
    on_gpu = import_module("theano.gpuarray").pygpu_activated  # Its import must see the real device.
    device = vars(type(sys.modules["theano"].config))["device"]
    before = device.val, cuda.dnn.dnn_available
    device.val, cuda.dnn.dnn_available, cuda.cuda_enabled = "gpu", lambda: True, True
    _module(_NAME + ".blas", GpuCorrMM=_correlation)
    try:
        yield
    finally:
        device.val, cuda.dnn.dnn_available = before
        cuda.cuda_enabled = False
        del cuda.blas, sys.modules[_NAME + ".blas"]
    if not on_gpu:
        no_gpu.announce()


def _module(name, **members):
    # type: (str, **Any) -> None
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(members, __path__=[])
    parent, _, last = name.rpartition(".")
    setattr(import_module(parent), last, module)
