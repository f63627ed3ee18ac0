"""CNTK: imports with no driver, starts quietly, and stays on the device that was chosen."""

import functools
import sys
import warnings
from contextlib import contextmanager

from ...common import MYPY
from . import guard

if MYPY:
    from typing import Any, Iterator  # noqa: F401

    from ...common.choice import Choice  # noqa: F401


@contextmanager
def cntk():
    # type: () -> Iterator[None]
    chosen = guard.choose("cntk")
    guard.load_driver_stubs("cntk")
    yield
    module = sys.modules["cntk"]
    if chosen.device == "cpu":
        warnings.filterwarnings("ignore", "CNTK backend warning: GPU is not detected")
        with guard.environment(CUDA_VISIBLE_DEVICES="-1"):
            module.device.all_devices()  # it lists them once
            module.device.try_set_default_device(module.device.cpu())
        return
    try:
        if not module.device.try_set_default_device(module.device.gpu(0)):
            raise RuntimeError("the device is excluded")
    except (RuntimeError, ValueError) as error:
        raise guard.failed(chosen, str(error).split("[CALL STACK]")[0])
    if chosen.asker:
        _forbid_the_cpu(module, chosen)


def _forbid_the_cpu(module, chosen):
    # type: (Any, Choice) -> None
    original = module.device.try_set_default_device

    @functools.wraps(original)
    def try_set_default_device(new_default_device, acquire_device_lock=False):
        # type: (Any, bool) -> Any
        with guard.stopping():
            if new_default_device.type() == module.device.DeviceKind.CPU:
                raise chosen.refusal("the script makes the CPU CNTK's default device", "Remove that call.")
        return original(new_default_device, acquire_device_lock)

    module.try_set_default_device = module.device.try_set_default_device = try_set_default_device


@contextmanager
def start_checks():
    # type: () -> Iterator[None]
    """They warn of any system but Ubuntu 16.04, and of libraries that the wheel itself carries."""
    yield
    vars(sys.modules["cntk.cntk_py_init"]).update(
        cntk_check_distro_info=lambda: None, cntk_check_libs=lambda: None
    )
