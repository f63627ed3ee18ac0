"""Theano on a CUDA GPU: lets a script name its card after the import, and corrects cuDNN's 3-D gradients."""

import functools
import os
import sys
from contextlib import contextmanager

from .. import MYPY, journal, notices
from ..devices import cards, settings
from . import guard, job_cards, no_gpu

if MYPY:
    from typing import Any, Iterator  # noqa: F401


def install(gpuarray):
    # type: (Any) -> None
    _let_scripts_choose(gpuarray)
    _allow_3d_gradients(gpuarray.dnn.GpuDnnConvGradW)


@contextmanager
def pygpu():
    # type: () -> Iterator[None]
    """Give each kind of card its own kernel cache.

    libgpuarray's key has two digits of the compute capability, which are the same for 12.0 and 12.1.
    """
    yield
    module = sys.modules["pygpu"]
    original = module.init

    def init(device, *arguments, **options):
        # type: (str, *Any, **Any) -> Any
        if device.startswith("cuda") and options.get("kernel_cache_path"):
            found = [card["capability"] for card in guard.probe(False, os.environ)["cards"]]
            index = device[len("cuda") :]
            meant = sorted(set(found[int(index) : int(index) + 1] if index.isdigit() else found))
            path = options.pop("kernel_cache_path")
            if len(meant) == 1:
                options["kernel_cache_path"] = "%s-%s" % (path.rstrip("/"), meant[0])
        return original(device, *arguments, **options)

    vars(module)["init"] = init


@contextmanager
def types():
    # type: () -> Iterator[None]
    """Keep an address out of the context type's name.

    Theano hashes that name into the source of many ops, so no other process could reuse their modules.
    """
    yield
    kind = getattr(sys.modules["theano.gpuarray.type"], "GpuContextType", None)
    if kind:
        kind.__str__ = lambda self: "GpuContextType"


def _let_scripts_choose(gpuarray):
    # type: (Any) -> None
    """Let a script call `use`, which expects no device yet, although one was taken at the import."""
    original = gpuarray.use

    @functools.wraps(original)
    def use(device, force=False, *arguments, **options):
        # type: (str, bool, *Any, **Any) -> None
        is_cpu_mode = os.environ.get("DLSTRATA_MODE", "").endswith("-cpu")
        if device.startswith("cuda") and is_cpu_mode and not no_gpu.has_own_fallback("GpuArrayException"):
            no_gpu.announce()
            return
        if device.startswith("cuda") and not cards.hidden(os.environ):
            contexts = gpuarray.init_dev.devmap
            taken = next((name for name, context in contexts.items() if _is_default(gpuarray, context)), "")
            if device == "cuda":  # That means any card.
                device = taken or device
            elif device[len("cuda") :].isdigit():
                count = len(guard.probe(False, os.environ)["cards"])
                device = "cuda%d" % job_cards.fit([int(device[len("cuda") :])], count)[0]
            if device not in contexts:
                flags = settings.format_flags({"device": device, "floatX": gpuarray.config.floatX})
                with guard.stopping():
                    guard.choose("theano", dict(os.environ, THEANO_FLAGS=flags))
                guard.driver_starts()
                if taken:
                    gpuarray.type._unreg_context(None)
                    del contexts[taken]
            force = force and device not in contexts
        original(device, force, *arguments, **options)

    gpuarray.use = use


def _is_default(gpuarray, context):
    # type: (Any, Any) -> bool
    return None in gpuarray.type.list_contexts() and gpuarray.get_context(None) is context


def _allow_3d_gradients(kind):
    # type: (Any) -> None
    original = kind.make_node

    def make_node(op, images, *arguments, **options):
        # type: (Any, Any, *Any, **Any) -> Any
        if op.algo == "deterministic" and images.ndim == 5:
            notices.announce(
                [
                    "Theano has no deterministic cuDNN gradient for the filters of a 3-D convolution, "
                    "so its rounding may differ from run to run."
                ]
            )
            journal.repair("theano-3d-gradient")
            op = kind(inplace=op.inplace, algo="none", num_groups=op.num_groups)
        return original(op, images, *arguments, **options)

    kind.make_node = make_node
