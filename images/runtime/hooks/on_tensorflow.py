"""TensorFlow: imports with no driver, starts quietly, and keeps float32 at its full precision."""

import logging
import os
import sys
from contextlib import contextmanager

from .. import MYPY, manifest
from ..errors import UNAVAILABLE, Refusal
from . import guard, tensorflow_devices
from .tensorflow_log import LibraryDeprecations, quietly

if MYPY:
    from typing import Iterator  # noqa: F401


@contextmanager
def tensorflow():
    # type: () -> Iterator[None]
    with open("/proc/cpuinfo") as stream:
        if "avx" not in stream.read().split():
            cure = "Use an x86-64 host with AVX, or Theano. Emulation on Apple Silicon often lacks it."
            raise Refusal(UNAVAILABLE, "TensorFlow needs AVX instructions, which this CPU lacks. " + cure)
    chosen = guard.choose("tensorflow")
    guard.load_driver_stubs("tensorflow")
    # Reserving all of the card's memory leaves none for cuDNN's handle.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    with quietly(chosen):
        yield
    logging.getLogger("tensorflow").addFilter(LibraryDeprecations())
    bridged = bool(manifest.load().get("bridge")) and os.environ.get("DLSTRATA_BRIDGE") != "0"
    if bridged:
        _install_bridge()
    tensorflow_devices.install(chosen, bridged)
    _follow_tf32_override()


def _install_bridge():
    # type: () -> None
    from ..bridge import custom_ops, devices, session_api

    for part in (session_api, devices, custom_ops):
        part.install()


def _follow_tf32_override():
    # type: () -> None
    """Apply NVIDIA_TF32_OVERRIDE to TensorFlow's own kernels, since only NVIDIA's libraries read it."""
    config = sys.modules.get("tensorflow.python.framework.config")
    switch = getattr(config, "enable_tensor_float_32_execution", None)  # It came with 2.4.
    if switch and os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":
        switch(False)
