"""Keeps TensorFlow off unsafe cards, and off the CPU in a GPU mode unless the script asks for that.

The devices are checked when the script itself first makes them. Making them sooner would fix the cards, the
memory and the threads before the script could give its own settings.
"""

import atexit
import functools
import os
import re
import sys
from contextlib import contextmanager
from importlib import import_module

from .. import MYPY, journal, manifest, versions
from ..devices import cards, cures, job
from ..devices.choice import Choice
from . import guard, job_cards, numa, tensorflow_pins, tensorflow_trace
from .tensorflow_log import quietly

if MYPY:
    from typing import Any, Callable, Dict, Iterable, Iterator, List, Optional, Tuple  # noqa: F401


class _Devices(object):
    def __init__(self, chosen):
        # type: (Choice) -> None
        self.chosen = chosen
        self._env = None  # type: Optional[Dict[str, str]]  # as it was when TensorFlow started the driver
        self.has_server = False
        self.used = []  # type: List[int]
        self._has_used_gpu = self._has_left_gpu = False

    def on_cpu(self):
        # type: () -> bool
        """Tell whether TensorFlow computes on the CPU, or will since the script has hidden the GPUs."""
        may_hide = self._env is None and (not self.chosen.asker or job.may_leave_gpu(os.environ))
        return self.chosen.device == "cpu" or (may_hide and cards.hidden(os.environ))

    def settle(self, config=None, makes_devices=True):
        # type: (Any, bool) -> None
        """Choose the device again, since the script may have changed its environment after the import."""
        first = self._env is None
        if self._env is None:
            self._env = dict(os.environ)
        if first or self.chosen.device == "gpu":  # TensorFlow never looks again for cards that were hidden.
            count = len(guard.probe(False, self._env)["cards"])
            named = _keep_to_the_job(config, count)
            self.used = (named or list(range(count))) if makes_devices and _wants_gpu(config) else []
            self.chosen = guard.choose_again(self.chosen, self._env, self.used)
        if first and self.chosen.device == "gpu":
            guard.driver_starts()
            if (1, 5) <= versions.series("tensorflow") < (1, 13):
                numa.mend(guard.probe(False, self._env)["cards"])

    @contextmanager
    def calling_the_driver(self):
        # type: () -> Iterator[None]
        if self.chosen.device == "cpu":
            with guard.environment(CUDA_VISIBLE_DEVICES="-1"), quietly(self.chosen):
                yield
            return
        errors = sys.modules["tensorflow"].errors
        try:
            with quietly(self.chosen):
                yield
        except (errors.InternalError, errors.FailedPreconditionError, errors.UnknownError) as error:
            raise guard.failed(self.chosen, error.message)

    def check(self, names, deliberate=""):
        # type: (Iterable[str], str) -> None
        """Check the devices that TensorFlow made. `deliberate` is the script's own reason to have no GPU."""
        has_gpu = any(re.search("[:/]gpu:", name.lower()) for name in names)
        if self.chosen.device == "cpu":
            if has_gpu:
                raise guard.escaped(self.chosen)
        elif not has_gpu:
            if self.chosen.asker and not deliberate:
                raise guard.failed(self.chosen, "it would compute on the CPU: it made no GPU device")
            guard.announce_cpu("tensorflow", deliberate or "it made no GPU device")
        self.record(has_gpu, deliberate if self.chosen.device == "gpu" else "")

    def record(self, has_gpu, cause=""):
        # type: (bool, str) -> None
        """Note where a Session, a server or the eager context computes."""
        if has_gpu:
            self._has_used_gpu = True
            guard.record_cards("tensorflow", self.used)
        else:
            self._has_left_gpu = True
            guard.record_cpu("tensorflow", cause)

    def fail_if_only_on_cpu(self):
        # type: () -> None
        """End a job with an error if all of its Sessions asked for the CPU. Only its end can tell."""
        # Python sets last_value when it prints a traceback.
        is_excused = hasattr(sys, "last_value") or job.may_leave_gpu(os.environ)
        if self._has_left_gpu and not (self._has_used_gpu or is_excused or journal.names_a_gpu()):
            cure = cures.keep_gpu("Remove that setting", "tensorflow")
            guard.fail_after_exit(self.chosen.refusal("every Session had device_count={'GPU': 0}", cure))


def _keep_to_the_job(config, count):
    # type: (Any, int) -> List[int]
    """Return the cards that a config names. In a job, it is first made to name only the job's."""
    named = list(map(int, re.findall(r"\d+", config.gpu_options.visible_device_list))) if config else []
    fitted = job_cards.fit(named, count)
    if fitted != named:
        config.gpu_options.visible_device_list = ",".join(map(str, fitted))
    return fitted


def _wants_gpu(config):
    # type: (Any) -> bool
    return config is None or config.device_count.get("GPU") != 0


def _is_config(config):
    # type: (Any) -> bool
    """Tell whether this is a ConfigProto. TensorFlow itself reports what is wrong with anything else."""
    return config is None or hasattr(config, "device_count")


def install(chosen, bridged):
    # type: (Choice, bool) -> Callable[[], bool]
    """Install the guards, and return a function that tells whether TensorFlow computes on the CPU."""
    devices = _Devices(chosen)
    if job.requires_gpu(os.environ):
        atexit.register(devices.fail_if_only_on_cpu)
    _guard_sessions(devices)
    _guard_call(devices, import_module("tensorflow.python.client.device_lib"), "list_local_devices")
    _guard_call(devices, import_module("tensorflow.python.training.server_lib").Server, "__init__")
    try:
        context = import_module("tensorflow.python.eager.context").Context
    except ImportError:  # before 1.5
        return devices.on_cpu
    _guard_eager(devices, context)
    if bridged:
        _guard_eager_mode(devices)
    if hasattr(context, "_initialize_physical_devices"):
        _guard_listing(devices, context)
    return devices.on_cpu


def _guard_call(devices, owner, name):
    # type: (_Devices, Any, str) -> None
    """Wraps a function that makes devices, and may take a ConfigProto."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def guarded(*arguments, **options):
        # type: (*Any, **Any) -> Any
        configs = [value for value in list(arguments) + list(options.values()) if value and _is_config(value)]
        with guard.stopping():
            devices.settle(*configs[:1])
            with devices.calling_the_driver():
                result = original(*arguments, **options)
        if name == "__init__":
            devices.has_server = True
            devices.record(devices.chosen.device == "gpu" and all(map(_wants_gpu, configs[:1])))
        return result

    setattr(owner, name, guarded)


def _guard_sessions(devices):
    # type: (_Devices) -> None
    module = import_module("tensorflow.python.client.session")
    original = module.BaseSession.__init__

    @functools.wraps(original)
    def init(session, target="", graph=None, config=None):
        # type: (Any, str, Any, Any) -> None
        if target or not _is_config(config):  # A remote session has its server's devices.
            is_own = devices.has_server and devices.on_cpu() and _is_config(config)
            original(session, target, graph, _placing_softly(session, _copy(config)) if is_own else config)
            return
        if config is None and versions.series("tensorflow") >= (2,):
            config = import_module("tensorflow.python.eager.context").context().config
        with guard.stopping():
            devices.settle(config)
            with devices.calling_the_driver():
                original(
                    session, target, graph, _completed(session, config, devices.chosen, len(devices.used))
                )
                if hasattr(session, "list_devices"):
                    made = session.list_devices()
                else:
                    made = import_module("tensorflow.python.client.device_lib").list_local_devices()
            reason = "" if _wants_gpu(config) else "a Session has device_count={'GPU': 0}"
            devices.check([device.name for device in made], reason)

    module.BaseSession.__init__ = init
    tensorflow_trace.install(module.BaseSession, lambda: devices.chosen.device == "gpu")


def _copy(config):
    # type: (Any) -> Any
    ours = import_module("tensorflow.core.protobuf.config_pb2").ConfigProto()
    if config is not None:
        ours.CopyFrom(config)
    return ours


def _placing_softly(session, config, count=0):
    # type: (Any, Any, int) -> Any
    """Let a Session that has `count` cards run the ops that are pinned to another GPU."""
    if not config.allow_soft_placement:
        config.allow_soft_placement = True
        tensorflow_pins.watch(session, count)
    return config


def _completed(session, config, chosen, count):
    # type: (Any, Any, Choice, int) -> Any
    """Return the session's config with our settings added, where the script has not set them.

    TensorFlow before 1.13 does not read two of our environment variables.
    """
    ours = _copy(config)
    if chosen.device == "cpu":
        _placing_softly(session, ours)
        # Hiding the cards has no effect where another framework has started the driver.
        ours.device_count["GPU"] = 0
        ours.gpu_options.visible_device_list = ""
    elif job.cards(os.environ):
        _placing_softly(session, ours, count)
    if chosen.device != "cpu" and not ours.HasField("gpu_options"):
        ours.gpu_options.allow_growth = os.environ.get("TF_FORCE_GPU_ALLOW_GROWTH") == "true"
    threads = os.environ.get("TF_NUM_INTRAOP_THREADS", "")
    if threads.isdigit() and not ours.intra_op_parallelism_threads:
        ours.intra_op_parallelism_threads = int(threads)
    return ours


def _guard_eager(devices, kind):
    # type: (_Devices, Any) -> None
    name = "ensure_initialized" if hasattr(kind, "ensure_initialized") else "_initialize_handle_and_devices"
    original = getattr(kind, name)

    @functools.wraps(original)
    def initialize(context):
        # type: (Any) -> None
        if context._context_handle is not None:
            return
        with guard.stopping():
            if job.cards(os.environ):
                devices.settle(context._config, makes_devices=False)  # It may name a card past the job's.
            config = context.config if hasattr(kind, "config") else context._config
            devices.settle(config)
            if devices.chosen.device == "cpu" and hasattr(kind, "set_visible_devices"):
                context.set_visible_devices([], "GPU")
            with devices.calling_the_driver():
                original(context)
            # This context serves the whole process, and the top-level command may not fall back to the CPU.
            allowed = job.may_leave_gpu(os.environ) and not _wants_gpu(config)
            devices.check(context.devices(), "the script hides every GPU from it" if allowed else "")

    setattr(kind, name, initialize)


def _guard_eager_mode(devices):
    # type: (_Devices) -> None
    """Wrap the switch to eager execution. The bridge serves only Sessions, so it would run on the CPU."""
    module = import_module("tensorflow.python.framework.ops")
    original = module.enable_eager_execution_internal

    @functools.wraps(original)
    def enable(*arguments, **options):
        # type: (*Any, **Any) -> Any
        cause = "on this stack only Sessions reach the GPU, and eager execution does not"
        if devices.chosen.device == "gpu":
            with guard.stopping():
                if devices.chosen.asker:
                    cure = "On a card up to Turing, use: %s." % manifest.load()["bridge"]["unbridged"]
                    raise devices.chosen.refusal(cause, cure)
            guard.announce_cpu("tensorflow", cause)
            devices.chosen = Choice("tensorflow", "cpu", "eager execution")
        return original(*arguments, **options)

    vars(module)["enable_eager_execution_internal"] = enable


def _guard_listing(devices, kind):
    # type: (_Devices, Any) -> None
    """Wrap the listing of physical devices, which starts the driver but uses no card yet."""
    original = kind._initialize_physical_devices

    @functools.wraps(original)
    def list_devices(context, *arguments, **options):
        # type: (Any, *Any, **Any) -> None
        if context._physical_devices is not None and not (arguments or options):
            return
        with guard.stopping():
            devices.settle(context._config, makes_devices=False)
            with devices.calling_the_driver():
                original(context, *arguments, **options)

    kind._initialize_physical_devices = list_devices
