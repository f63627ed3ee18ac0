"""What the checks and benchmarks need of a backend, and the proof of where it computed."""

from __future__ import absolute_import

import os
import re
from importlib import import_module

from .. import MYPY, manifest
from ..devices import cards, fast, modes
from ..hooks import guard
from .reference import Wrong

if MYPY:
    from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple  # noqa: F401

    Array = Any
    # Each op of a graph, and whether it ran on a device other than the host's CPU.
    Placement = List[Tuple[str, bool]]


class Skip(Exception):
    """The backend does not have what the check needs."""


def describe(error):
    # type: (Exception) -> str
    """Put an error in a line. A long one loses its middle, since TensorFlow 2 names the cause last."""
    kind = "" if isinstance(error, (Wrong, Skip)) else type(error).__name__ + ": "
    text = " ".join(re.split(r"Original stack trace|\[CALL STACK\]", str(error))[0].split())
    return kind + (text if len(text) <= 600 else text[:350] + " ... " + text[-250:])


class Computation(object):
    """Calling `run` gives arrays. `needs` holds a pattern for each op that must show in the placement."""

    def __init__(self, run, placement, *needs):
        # type: (Callable[[], List[Array]], Callable[[], Placement], *str) -> None
        self.run, self.placement, self.needs = run, placement, needs


class Backend(object):
    """The mode's framework. `ops` is the module that builds its Computations."""

    def __init__(self, options=None):
        # type: (Optional[Dict[str, Any]]) -> None
        self.options = options or {}
        self.mode = modes.named(os.environ["DLSTRATA_MODE"], manifest.load())
        self.name = self.mode.backend
        self.ops = import_module(".ops_" + self.name, __name__.rpartition(".")[0])  # type: Any
        if self.mode.device == "gpu" and not self.options.get("starts_itself"):
            self.ops.take_the_gpu()  # A broken card must fail at the start, so that no check passes on it.
        if self.mode.device == "opencl":
            from . import opencl

            self.device = opencl.describe(self.ops.theano.config.device)
        else:
            self.device = {
                "kind": self.mode.device,
                "name": guard.CHOICES[self.name].name or cards.cpu_name(),
            }
        # cuDNN's Winograd and FFT convolutions round more. Either limit is far below an error of 1%.
        self.tolerance = 5e-4 if self.device["kind"] == "gpu" else 5e-5
        chosen = guard.CHOICES[self.name]
        self.fast_notice, self.loosened = chosen.fast_notice, list(chosen.fast)
        if fast.TF32 in self.loosened:
            self.tolerance = 5e-3
        elif fast.has_tf32(chosen.capability, cards.toolkit(self.name, manifest.load())) and fast.allows_tf32(
            os.environ
        ):
            self.loosened.append(fast.TF32)

    def prove(self, computation):
        # type: (Computation) -> str
        return prove(computation.placement(), computation.needs, self.mode.device != "cpu")


def prove(placement, needs, offloaded):
    # type: (Placement, Sequence[str], bool) -> str
    """Names the ops that show where a graph ran, or raises if it ran elsewhere."""
    strays = sorted({name for name, off in placement if off})
    if strays and not offloaded:
        raise Wrong("a CPU mode ran %s on a GPU" % ", ".join(strays))
    shown = set()
    for pattern in needs:
        found = {name for name, off in placement if off == offloaded and re.search(pattern, name)}
        if not found:
            names = ", ".join(sorted({name for name, _ in placement}))
            raise Wrong(
                "no %s ran on the %s; the graph has %s" % (pattern, "device" if offloaded else "CPU", names)
            )
        shown.add(min(found))
    return ", ".join(sorted(shown))
