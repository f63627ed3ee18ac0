"""What jobs and sessions both ask of the engine."""

from collections.abc import Iterator
from contextlib import contextmanager

from docker.types import DeviceRequest

from dlstrata.engine import Engine
from dlstrata.engine.connection import CDI_GPUS
from dlstrata.errors import Unavailable
from dlstrata.runners.interface import container_name
from dlstrata.watchdog import watchdog

# SELinux would deny a project's mount. The other cure, `:z`, would relabel the user's files for good.
NO_LABELS = ["label=disable"]
# Where nvidia is the engine's default runtime, the image's own value would bring every GPU.
NO_GPUS = {"NVIDIA_VISIBLE_DEVICES": "void"}


def all_gpus(engine: Engine) -> DeviceRequest:
    if engine.has_cdi_gpus:
        return DeviceRequest(driver="cdi", device_ids=[CDI_GPUS])
    # The default count, 0, would give the container no GPU.
    return DeviceRequest(count=-1, capabilities=[["gpu"]])


@contextmanager
def temporary_name(engine: Engine) -> Iterator[str]:
    """Yield a name for a container, which is removed when the block or this process ends."""
    name = container_name()
    try:
        call_off = watchdog([*engine.client, "rm", "--force", "--volumes", name])
    except Unavailable:  # A job runs without the client too.
        call_off = lambda: None  # noqa: E731
    try:
        yield name
    finally:
        engine.remove_container(name)
        call_off()
