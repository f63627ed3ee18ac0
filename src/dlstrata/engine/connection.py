"""What the engine adapter's parts share."""

import re
import shutil
from functools import cached_property
from typing import Any

from dlstrata.errors import DlstrataError, Failed, Unavailable

PLATFORM = "linux/amd64"
_DISK_FULL = "The engine's disk is full. Free some space (`invoke clean`, `docker system df`) and run again."


class Connected:
    def __init__(self, api: Any) -> None:
        self.api = api

    @cached_property
    def info(self) -> dict[str, Any]:
        return dict(self.api.info())

    @property
    def is_local(self) -> bool:
        return bool(re.match(r"http\+docker://local|https?://(localhost|127\.)", self.api.base_url))


def explain(what: str, cause: str) -> DlstrataError:
    if re.search("no space left on device|disk quota exceeded", cause, re.IGNORECASE):
        return Unavailable(_DISK_FULL)
    if re.search("exec format error", cause, re.IGNORECASE):
        return Unavailable("This engine cannot run x86-64 programs. Use an x86-64 host, or enable emulation.")
    if re.search("Cannot connect to the Docker daemon|code = Unavailable|error during connect", cause):
        return Unavailable("The engine stopped answering. Start it, and run again.")
    return Failed(f"{what}:\n{cause}")


def client_program() -> str:
    program = shutil.which("docker")
    if program is None:
        raise Unavailable(
            "The docker client is not on PATH. Install it; scripts/engine does so on Debian and Ubuntu."
        )
    return program
