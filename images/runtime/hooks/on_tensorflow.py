"""TensorFlow: imports with no driver, starts quietly, and keeps float32 at its full precision."""

import logging
import os
import sys
from contextlib import contextmanager

from .. import MYPY, manifest, versions
from ..devices import fast
from ..errors import UNAVAILABLE, Refusal
from . import guard, tensorflow_devices, tensorflow_pins
from .tensorflow_log import LibraryDeprecations, quietly

if MYPY:
    from typing import Callable, Iterator, List  # noqa: F401

# Once TensorFlow is imported, this holds the function that tells whether it computes on the CPU.
ON_CPU = []  # type: List[Callable[[], bool]]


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
    ON_CPU.append(tensorflow_devices.install(chosen, bridged))
    _serve_gpu_code(ON_CPU[0])
    _follow_tf32_override()
    if versions.series("tensorflow") == (1, 15):
        _restore_symbolic_tensors()


@contextmanager
def contrib():
    # type: () -> Iterator[None]
    """tf.contrib is imported on first use. It has the cuDNN ops up to 1.7, and NCCL's up to 1.12."""
    yield
    if ON_CPU:
        from . import tensorflow_ops

        tensorflow_ops.install(ON_CPU[0])


def _serve_gpu_code(on_cpu):
    # type: (Callable[[], bool]) -> None
    from . import tensorflow_imports, tensorflow_ops  # They import TensorFlow.

    for part in (tensorflow_pins, tensorflow_ops, tensorflow_imports):
        part.install(on_cpu)


def _restore_symbolic_tensors():
    # type: () -> None
    """Remove the two methods that 1.15 gave a symbolic tensor, which only raise errors.

    Older code, such as keras-rl, tells a list of outputs from one output by `hasattr(x, "__len__")`. It also
    hands lists of tensors to NumPy's `sum` and `prod`.
    """
    tensor = sys.modules["tensorflow.python.framework.ops"].Tensor
    del tensor.__len__, tensor.__array__


def _install_bridge():
    # type: () -> None
    from ..bridge import custom_ops, devices, session_api, xla

    for part in (session_api, devices, custom_ops):
        part.install()
    xla.IS_WANTED.append(lambda: fast.XLA in guard.CHOICES["tensorflow"].fast)


def _follow_tf32_override():
    # type: () -> None
    """Apply NVIDIA_TF32_OVERRIDE to TensorFlow's own kernels, since only NVIDIA's libraries read it."""
    config = sys.modules.get("tensorflow.python.framework.config")
    switch = getattr(config, "enable_tensor_float_32_execution", None)  # It came with 2.4.
    if switch and os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":
        switch(False)
