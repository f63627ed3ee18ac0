"""Tells the journal where Theano computes. Only a compiled function shows that."""

from __future__ import absolute_import

import functools
import os
import sys

from .. import MYPY, journal
from . import guard

if MYPY:
    from typing import Any  # noqa: F401


def install(theano):
    # type: (Any) -> None
    kind = theano.compile.function_module.Function
    original = kind.__init__

    @functools.wraps(original)
    def init(function, *arguments, **options):
        # type: (Any, *Any, **Any) -> None
        original(function, *arguments, **options)
        _record(theano, function.maker.fgraph)

    kind.__init__ = init


def _record(theano, graph):
    # type: (Any, Any) -> None
    gpuarray = sys.modules.get("theano.gpuarray")  # type: Any
    types = {one.type for one in graph.variables if type(one.type).__name__ == "GpuArrayType"}
    for context in {one.context for one in types}:
        if context.dev.startswith("cuda"):
            guard.record_cards("theano", [context.devname])
        else:
            journal.device("theano", "opencl", context.devname)
    # Beside a GPU, a function of shapes and counters stays on the CPU, and does not count.
    has_device = getattr(getattr(gpuarray, "init_dev", None), "devmap", None)
    if not types and (not has_device or (theano.config.init_gpu_device and graph.inputs)):
        guard.record_cpu("theano")
    ops = {type(node.op).__name__ for node in graph.apply_nodes}
    if theano.__version__.startswith("1.0.5") and any(name.startswith("CorrMM") for name in ops):
        journal.repair("theano-convolution-threads")
    if "GpuAveragePoolGrad" in ops:
        journal.repair("theano-pooling-gradient")
    if "GpuTopKOp" in ops:
        with open(os.path.join(os.path.dirname(gpuarray.__file__), "c_code/topk_dense.cu")) as stream:
            if "__ballot_sync" in stream.read():
                journal.repair("theano-topk")
