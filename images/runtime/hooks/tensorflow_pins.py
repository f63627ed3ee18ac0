"""Runs the ops that a script pinned to a GPU, where TensorFlow computes on the CPU.

Graphs keep their devices, so one that is saved here still names its GPUs.
"""

from __future__ import absolute_import

import functools
import re
import sys

from .. import MYPY, versions
from . import job_cards, no_gpu

if MYPY:
    from typing import Any, Callable  # noqa: F401

_GPU = re.compile(r"(?i)(device:)?\b(XLA_)?gpu(:(\d+|\*))?(?=/|$)")
_TEXT = (str, type(b"".decode()))  # Python 2 has two kinds.


def watch(session, count):
    # type: (Any, int) -> None
    """Give a notice if this Session, which did not ask for soft placement, meets a pin past its cards."""
    session._dlstrata_seen, session._dlstrata_cards = (0, 0), count


def _number(pin):
    # type: (Any) -> int
    return int(pin.group(4)) if (pin.group(4) or "").isdigit() else 0


def install(on_cpu):
    # type: (Callable[[], bool]) -> None
    _watch_sessions(sys.modules["tensorflow.python.client.session"].BaseSession)
    if versions.series("tensorflow") >= (1, 5):
        _move_eager_ops(sys.modules["tensorflow.python.eager.context"], on_cpu)
    mirrored = sys.modules.get("tensorflow.python.distribute.mirrored_strategy")
    if mirrored and hasattr(mirrored.MirroredExtended, "_make_collective_ops_with_fallbacks"):
        _reduce_plainly(mirrored, on_cpu)
    for name in [name for name in sys.modules if name.startswith("tensorflow.") and "multi_gpu" in name]:
        serve_multi_gpu_model("tensorflow", sys.modules[name], on_cpu)


def _watch_sessions(kind):
    # type: (Any) -> None
    original = kind._extend_graph

    def extend(session):
        # type: (Any) -> None
        seen = vars(session).get("_dlstrata_seen")
        if seen and seen[0] != session.graph.version:
            version, ops = session.graph.version, session.graph.get_operations()
            session._dlstrata_seen = (version, len(ops))
            pins = filter(None, map(_GPU.search, {op.device for op in ops[seen[1] :]}))
            if any(_number(pin) >= session._dlstrata_cards for pin in pins):
                session._dlstrata_seen = None
                if session._dlstrata_cards:
                    job_cards.announce()
                else:
                    no_gpu.announce()
        original(session)

    kind._extend_graph = extend


def _move_eager_ops(eager, on_cpu):
    # type: (Any, Callable[[], bool]) -> None
    ops = sys.modules["tensorflow.python.framework.ops"]
    in_context, in_graph, to_gpu = eager.Context.device, ops.Graph.device, ops._EagerTensorBase.gpu

    def moved(name):
        # type: (Any) -> Any
        if not (isinstance(name, _TEXT) and _GPU.search(name) and on_cpu()):
            return name
        # From 2.1 on, TensorFlow moves such an op by itself, unless the script turns that off.
        if versions.series("tensorflow") >= (2, 1) and eager.context()._soft_device_placement is not False:
            return name
        no_gpu.announce()
        return _GPU.sub("device:CPU:0", name)

    def in_function(graph, name):
        # type: (Any, Any) -> Any
        return in_graph(graph, moved(name) if ops.executing_eagerly_outside_functions() else name)

    def gpu(tensor, *arguments, **options):
        # type: (Any, *Any, **Any) -> Any
        if not on_cpu():
            return to_gpu(tensor, *arguments, **options)
        no_gpu.announce()
        return tensor.cpu()

    eager.Context.device = lambda context, name: in_context(context, moved(name))
    ops._EagerTensorBase.gpu = gpu
    if versions.series("tensorflow") >= (1, 14):
        sys.modules["tensorflow.python.framework.func_graph"].FuncGraph.device = in_function


def _reduce_plainly(mirrored, on_cpu):
    # type: (Any, Callable[[], bool]) -> None
    """Keep a MirroredStrategy that names its GPUs from using collective ops, which would wait forever."""
    original = mirrored.MirroredExtended._make_collective_ops_with_fallbacks

    def make(strategy):
        # type: (Any) -> Any
        collective = original(strategy)
        if not (on_cpu() and any(map(_GPU.search, strategy._devices))):
            return collective
        no_gpu.announce("tensorflow-replicas-on-cpu")
        strategy._cross_device_ops = mirrored.cross_device_ops_lib.ReductionToOneDevice()
        return strategy._cross_device_ops

    mirrored.MirroredExtended._make_collective_ops_with_fallbacks = make


def serve_multi_gpu_model(package, module, on_cpu):
    # type: (str, Any, Callable[[], bool]) -> None
    """Let Keras make its replicas. Each still gets its share of a batch, and the saved layout is the same."""
    original = getattr(module, "multi_gpu_model", None)
    if original is None:
        return
    home = vars(sys.modules[original.__module__])

    @functools.wraps(original)
    def multi_gpu_model(model, gpus=None, *arguments, **options):
        # type: (Any, Any, *Any, **Any) -> Any
        if not gpus or not on_cpu() or no_gpu.has_own_fallback("ValueError"):
            return original(model, gpus, *arguments, **options)
        cards = gpus if isinstance(gpus, (list, tuple)) else range(gpus)
        real = home["_get_available_devices"]
        home["_get_available_devices"] = lambda: ["/device:CPU:0"] + ["/device:GPU:%d" % n for n in cards]
        try:
            replicated = original(model, gpus, *arguments, **options)
        finally:
            home["_get_available_devices"] = real
        no_gpu.announce("tensorflow-replicas-on-cpu")
        return replicated

    no_gpu.replace(package, [(original, multi_gpu_model)])
