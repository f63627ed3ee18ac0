"""What the engine adapter's parts share."""

import ipaddress
import re
import shutil
import sys
from contextlib import suppress
from functools import cached_property
from typing import Any

from dlstrata.errors import DlstrataError, Failed, Unavailable

PLATFORM = "linux/amd64"
CDI_GPUS = "nvidia.com/gpu=all"
_DISK_FULL = "The engine's disk is full. Free some space (`invoke clean`, `docker system df`) and run again."


class Connected:
    is_podman = False

    def __init__(self, api: Any) -> None:
        self.api = api

    @cached_property
    def info(self) -> dict[str, Any]:
        return dict(self.api.info())

    @property
    def client(self) -> list[str]:
        """Return the first words of a command of the engine's own program."""
        return [client_program()]

    @property
    def identity(self) -> str:
        """Return a value that differs for each engine that has containers of its own."""
        return str(self.info.get("ID"))

    @property
    def is_local(self) -> bool:
        return bool(re.match(r"http\+docker://local|https?://(localhost|127\.)", self.api.base_url))

    @property
    def is_rootless(self) -> bool:
        """Tell whether a container's root is the caller, who owns what it writes in a mount."""
        # Docker Desktop shares files in this way on Linux alone. Under WSL, each file keeps its owner.
        is_desktop = self.info.get("OperatingSystem") == "Docker Desktop" and sys.platform == "linux"
        is_wsl = "microsoft" in self.info.get("KernelVersion", "").lower()
        return self._has_option("rootless") or (is_desktop and not is_wsl)

    @property
    def remaps_users(self) -> bool:
        return self._has_option("userns")

    @property
    def has_cdi_gpus(self) -> bool:
        return any(device.get("ID") == CDI_GPUS for device in self.info.get("DiscoveredDevices") or [])

    def _has_option(self, name: str) -> bool:
        return f"name={name}" in (self.info.get("SecurityOptions") or [])


def explain(what: str, cause: str) -> DlstrataError:
    if re.search("no space left on device|disk quota exceeded", cause, re.IGNORECASE):
        return Unavailable(_DISK_FULL)
    if re.search("exec format error", cause, re.IGNORECASE):
        return Unavailable("This engine cannot run x86-64 programs. Use an x86-64 host, or enable emulation.")
    if re.search("Cannot connect to the Docker daemon|code = Unavailable|error during connect", cause):
        return Unavailable("The engine stopped answering. Start it, and run again.")
    if re.search("mounts denied", cause, re.IGNORECASE):
        return Unavailable(
            f"{cause.strip()}\nAdd that folder in Docker Desktop under Settings, Resources, File sharing, "
            "or move it into your home."
        )
    return Failed(f"{what}:\n{cause}")


def is_loopback(host: str) -> bool:
    name = host.partition(":")[0]
    with suppress(ValueError):
        return ipaddress.ip_address(name).is_loopback
    return name == "localhost"


def client_program() -> str:
    program = shutil.which("docker")
    if program is None:
        raise Unavailable(
            "The docker client is not on PATH. Install it; scripts/engine does so on Debian and Ubuntu."
        )
    return program
