"""CNTK: imports with no driver, starts quietly, and stays on the device that was chosen.

A GPU is taken only when the script first needs one, since the script may name its card after the import.
"""

import os
import sys
import warnings
from contextlib import contextmanager

from .. import MYPY, journal
from ..devices import job
from . import guard, job_cards, no_gpu

if MYPY:
    from typing import Any, Callable, Iterator, List  # noqa: F401

    from ..devices.choice import Choice  # noqa: F401

# Each of these makes CNTK list the cards, which it does once.
_LISTING = ("all_devices", "cpu_device", "gpu_device")


@contextmanager
def cntk():
    # type: () -> Iterator[None]
    chosen = guard.choose("cntk")
    guard.load_driver_stubs("cntk")
    # Otherwise MPI starts a daemon, which fails here, and a distributed learner aborts even in one process.
    os.environ.setdefault("OMPI_MCA_ess_singleton_isolated", "1")
    yield
    descriptor = sys.modules["cntk"].cntk_py.DeviceDescriptor
    if chosen.device == "cpu":
        _take_the_cpu(descriptor, chosen)
    else:
        _Devices(descriptor, chosen).install()
    if journal.is_kept():
        _record_the_default(descriptor)


def _record_the_default(descriptor):
    # type: (Any) -> None
    """Tell the journal of the default device at its first use, after which CNTK lets nobody change it."""
    original = descriptor.use_default_device

    def use_default_device():
        # type: () -> Any
        device = original()
        descriptor.use_default_device = staticmethod(original)
        if _is_gpu(device):
            guard.record_cards("cntk", [device.id()])
        else:
            guard.record_cpu("cntk")
        return device

    descriptor.use_default_device = staticmethod(use_default_device)


def _is_gpu(device):
    # type: (Any) -> bool
    return bool(device.type() == sys.modules["cntk"].cntk_py.DeviceKind_GPU)


def _take_the_cpu(descriptor, chosen):
    # type: (Any, Choice) -> None
    warnings.filterwarnings("ignore", "CNTK backend warning: GPU is not detected")
    with guard.environment(CUDA_VISIBLE_DEVICES="-1"):
        if not descriptor.try_set_default_device(descriptor.cpu_device()):
            raise guard.escaped(chosen)
    _give_the_cpu_for_a_gpu(descriptor)


def _give_the_cpu_for_a_gpu(descriptor):
    # type: (Any) -> None
    """Let a script that names its card, as in try_set_default_device(gpu(0)), run on the CPU."""
    gpu_device, try_set_default = descriptor.gpu_device, descriptor.try_set_default_device

    def cpu_device(number):
        # type: (int) -> Any
        if no_gpu.has_own_fallback("ValueError", "cntk"):
            return gpu_device(number)
        no_gpu.announce()
        # The script may ask to lock its card, which the CPU refuses.
        descriptor.try_set_default_device = staticmethod(lambda device, *lock: try_set_default(device))
        return descriptor.cpu_device()

    descriptor.gpu_device = staticmethod(cpu_device)


class _Devices(object):
    """Wraps the static methods through which all of CNTK's Python code reaches a device."""

    def __init__(self, descriptor, chosen):
        # type: (Any, Choice) -> None
        self._descriptor, self._chosen = descriptor, chosen
        self._listed = self._has_default = False
        self._excluded = []  # type: List[Any]
        self._try_set_default = descriptor.try_set_default_device

    def install(self):
        # type: () -> None
        gpu_device, all_devices = self._descriptor.gpu_device, self._descriptor.all_devices
        self._descriptor.gpu_device = staticmethod(
            lambda number: gpu_device(job_cards.fit([number], sum(map(_is_gpu, all_devices())))[0])
        )
        for name in _LISTING:
            self._before(name, self._list)
        self._before("use_default_device", self._use_default)
        self._before("set_excluded_devices", self._exclude)

        def try_set_default_device(device, *arguments):
            # type: (Any, *Any) -> bool
            with guard.stopping():
                if not _is_gpu(device):
                    self._leave_the_gpu("the script makes the CPU CNTK's default device")
            done = bool(self._try_set_default(device, *arguments))
            self._has_default |= done
            return done

        self._descriptor.try_set_default_device = staticmethod(try_set_default_device)

    def _before(self, name, action):
        # type: (str, Callable[..., None]) -> None
        original = getattr(self._descriptor, name)

        def method(*arguments):
            # type: (*Any) -> Any
            with guard.stopping():
                action(*arguments)
            return original(*arguments)

        setattr(self._descriptor, name, staticmethod(method))

    def _list(self, *arguments):
        # type: (*Any) -> None
        if not self._listed:
            self._listed = True
            self._chosen = guard.choose_again(self._chosen, os.environ)
            if self._chosen.device == "cpu":
                _take_the_cpu(self._descriptor, self._chosen)
            else:
                guard.driver_starts()

    def _exclude(self, devices):
        # type: (List[Any]) -> None
        self._excluded = list(devices)

    def _use_default(self):
        # type: () -> None
        """Select the chosen device. By itself, CNTK would fall back to the CPU if no card suits it."""
        self._list()
        if self._has_default:
            return
        try:
            gpus = [device for device in self._descriptor.all_devices() if _is_gpu(device)]
            allowed = [device for device in gpus if device not in self._excluded]
            if gpus and not allowed:
                self._leave_the_gpu("the script excludes every GPU")
                allowed = [self._descriptor.cpu_device()]
            allowed.sort(key=lambda device: device.id() != self._chosen.card)
            self._has_default = any(self._try_set_default(device) for device in allowed)
            if not self._has_default:
                raise RuntimeError("it finds no card that it can take")
        except (RuntimeError, ValueError) as error:
            raise guard.failed(self._chosen, str(error).split("[CALL STACK]")[0])

    def _leave_the_gpu(self, cause):
        # type: (str) -> None
        if self._chosen.device == "gpu":
            if self._chosen.asker and not job.may_leave_gpu(os.environ):
                raise self._chosen.refusal(cause, "Remove that call.")
            guard.announce_cpu("cntk", cause)


@contextmanager
def start_checks():
    # type: () -> Iterator[None]
    """Silence CNTK's start-up checks.

    They warn about any system but Ubuntu 16.04, and about libraries that the wheel itself carries.
    """
    yield
    vars(sys.modules["cntk.cntk_py_init"]).update(
        cntk_check_distro_info=lambda: None, cntk_check_libs=lambda: None
    )
