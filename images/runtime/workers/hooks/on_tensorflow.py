"""TensorFlow: imports with no driver, starts quietly, and never computes on the CPU in a GPU mode.

The devices are checked when the script itself first makes them. Making them sooner would fix the memory
and thread settings before the script could give its own.
"""

import functools
import logging
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from importlib import import_module

from ...common import MYPY, cards, notices
from ...common.errors import UNAVAILABLE, Refusal
from . import guard

if MYPY:
    from typing import Any, Callable, Iterable, Iterator  # noqa: F401

    from ...common.choice import Choice  # noqa: F401

# Said at every start, about things that are as they should be.
_ALWAYS = [
    "cpu_feature_guard",
    "^To enable (them|the following instructions)",
    "libnvinfer|TensorRT|TF-TRT",
    "Successfully opened dynamic library",
    "oneDNN custom operations are on",
    "Unable to register cu(DNN|FFT|BLAS) factory",
    "computation placer already registered",
    r"cpu_utils\.cc.*CPU Frequency",
    r"service\.cc.*(XLA service|StreamExecutor device)",
    r"^WARNING: All log messages before absl::InitializeLog",
]
_ON_THE_CPU = ["cuInit", r"cuda_diagnostics\.cc", r"libcuda\.so", "Could not find cuda drivers"]
_sieving = threading.Lock()


@contextmanager
def _quietly(chosen):
    # type: (Choice) -> Iterator[None]
    """Drops only known noise. TF_CPP_MIN_LOG_LEVEL would hide real errors, and the placement log."""
    # One at a time: threads that swapped stderr in turns would leave it pointing at a closed pipe.
    if "TF_CPP_MIN_LOG_LEVEL" in os.environ or not _sieving.acquire(False):
        yield
        return
    noise = "|".join(_ALWAYS + (_ON_THE_CPU if chosen.device == "cpu" else []))
    sys.stderr.flush()
    real = os.dup(2)
    # In another process, so that a message still comes out when TensorFlow aborts.
    sieve = subprocess.Popen(
        ["/bin/grep", "--line-buffered", "-avE", noise], stdin=subprocess.PIPE, stdout=real
    )
    assert sieve.stdin
    os.dup2(sieve.stdin.fileno(), 2)
    try:
        yield
    finally:
        sys.stderr.flush()
        os.dup2(real, 2)
        os.close(real)
        sieve.communicate()
        _sieving.release()


class _LibraryDeprecations(logging.Filter):
    """Drops deprecation notes about the insides of Keras and TensorFlow, which the user cannot act on."""

    def filter(self, record):
        # type: (logging.LogRecord) -> bool
        text = record.getMessage()
        return not (text.startswith("From /opt/conda/") and "deprecated" in text)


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
    with _quietly(chosen):
        yield
    logging.getLogger("tensorflow").addFilter(_LibraryDeprecations())
    _guard_sessions(chosen)
    _guard_eager(chosen)


@contextmanager
def _making_devices(chosen, names):
    # type: (Choice, Callable[[], Iterable[str]]) -> Iterator[None]
    """Wraps a call that makes TensorFlow's devices, and then looks at their `names`."""
    if chosen.device == "cpu":
        # The script may have set CUDA_VISIBLE_DEVICES since the import.
        with guard.environment(CUDA_VISIBLE_DEVICES="-1"), _quietly(chosen):
            yield
        return
    errors = sys.modules["tensorflow"].errors
    with guard.stopping():
        try:
            with _quietly(chosen):
                yield
        except (errors.InternalError, errors.FailedPreconditionError, errors.UnknownError) as error:
            raise guard.failed(chosen, error.message)
        if not any(re.search("[:/]gpu:", name.lower()) for name in names()):
            if chosen.asker:
                raise guard.failed(chosen, "it would compute on the CPU: it made no GPU device")
            notices.announce(
                ["tensorflow on the CPU after all (%s): it made no GPU device." % cards.cpu_name()]
            )


def _guard_sessions(chosen):
    # type: (Choice) -> None
    module = import_module("tensorflow.python.client.session")
    original = module.BaseSession.__init__

    def names(session):
        # type: (Any) -> Iterable[str]
        if hasattr(session, "list_devices"):
            return [device.name for device in session.list_devices()]
        return [
            device.name
            for device in import_module("tensorflow.python.client.device_lib").list_local_devices()
        ]

    @functools.wraps(original)
    def init(session, target="", graph=None, config=None):
        # type: (Any, str, Any, Any) -> None
        if target:  # a remote session has its server's devices
            original(session, target, graph, config)
            return
        if sys.modules["tensorflow"].__version__.startswith("1."):
            config = _with_variables(config, chosen)
        with _making_devices(chosen, lambda: names(session)):
            original(session, target, graph, config)

    module.BaseSession.__init__ = init


def _with_variables(config, chosen):
    # type: (Any, Choice) -> Any
    """TensorFlow before 1.13 does not know these two variables. A script's own options stand."""
    ours = import_module("tensorflow.core.protobuf.config_pb2").ConfigProto()
    if config is not None:
        if not isinstance(config, type(ours)):
            return config
        ours.CopyFrom(config)
    if chosen.device == "gpu" and not ours.HasField("gpu_options"):
        ours.gpu_options.allow_growth = os.environ.get("TF_FORCE_GPU_ALLOW_GROWTH") == "true"
    threads = os.environ.get("TF_NUM_INTRAOP_THREADS", "")
    if threads.isdigit() and not ours.intra_op_parallelism_threads:
        ours.intra_op_parallelism_threads = int(threads)
    return ours


def _guard_eager(chosen):
    # type: (Choice) -> None
    try:
        context = import_module("tensorflow.python.eager.context").Context
    except ImportError:  # before 1.5
        return
    name = (
        "ensure_initialized" if hasattr(context, "ensure_initialized") else "_initialize_handle_and_devices"
    )
    original = getattr(context, name)

    @functools.wraps(original)
    def initialize(self):
        # type: (Any) -> None
        if self._context_handle is None:
            with _making_devices(chosen, self.devices):
                original(self)

    setattr(context, name, initialize)
