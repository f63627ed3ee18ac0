"""What the user asks of `run` or `detect`, and the checks of it that need the file system."""

import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path, PurePosixPath
from typing import Literal

from dlstrata import confinement
from dlstrata.errors import BadInput
from dlstrata.paths import WORK
from dlstrata.project.facts import Declared
from dlstrata.project.readers import requirements
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.schema import DEBIAN_NAME

SAVED = "dlstrata.toml"

# "optional" lets the build leave CUDA out where that saves downloads, and "excluded" is --cpu-only.
CudaUse = Literal["needed", "optional", "excluded"]
Mount = tuple[Path, str, bool]  # The source, the target, and whether it is read-only.


@dataclass(frozen=True)
class Request:
    project: Path
    command: Sequence[str] = ()
    mode: str | None = None
    stack: StackFile | None = None
    base: str | None = None
    extras: str | None = None
    packages: Sequence[str] = ()
    without: Sequence[str] = ()
    save: bool = False
    workdir: str = "."
    environment: Sequence[str] = ()
    mounts: Sequence[str] = ()
    network: str | None = None
    terminal: bool = False
    host_environment: Mapping[str, str] = field(default_factory=dict)
    system: Sequence[str] = ()
    setup: Sequence[str] = ()
    ports: Sequence[str] = ()
    read_only: bool = False
    as_of: date | None = None
    channels: str | None = None
    pytorch: str | None = None  # The release that the code was written for.
    held_pytorch: str | None = None  # The release in an image that cannot be changed.
    cuda: CudaUse | None = None  # By default, this machine's cards decide.

    @property
    def extra_names(self) -> list[str]:
        return (self.extras or "").lower().replace(",", " ").split()


def on_host(path: str, mounts: Sequence[Mount]) -> Path | None:
    """Return where a path of the container is on the host, if it is in one of the mounts."""
    holders = [mount for mount in mounts if PurePosixPath(path).is_relative_to(mount[1])]
    if not holders:
        return None
    source, target, _ = max(holders, key=lambda mount: len(mount[1]))
    return source / PurePosixPath(path).relative_to(target)


def project_folder(name: str) -> Path:
    path = _on_the_host(name)
    if not name or not path or not path.is_dir():
        raise BadInput(f"--project {name!r} is not a folder. Name the top folder of the code.")
    return path


def _on_the_host(name: str) -> Path | None:
    """Return the real path that the user means, if it exists. Path's methods would raise on odd names."""
    path = os.path.expanduser(name)  # noqa: PTH111
    return Path(os.path.realpath(path)) if os.path.exists(path) else None  # noqa: PTH110


def inside(request: Request, name: str) -> str | None:
    """Return the path from the project's top of a name in the working folder, or None if it is outside."""
    try:
        path = confinement.inside(request.project, Path(request.workdir, name))
    except ValueError:
        return None
    return path.relative_to(request.project.resolve()).as_posix()


def system_packages(request: Request) -> list[str]:
    names = [name for text in request.system for name in text.lower().replace(",", " ").split() or [""]]
    for name in names:
        if not re.fullmatch(DEBIAN_NAME, name):
            raise BadInput(f"--system {name!r} is not the name of a Debian package. Give one such as ffmpeg.")
    return names


def ports(request: Request) -> dict[int, int]:
    """Parse --port into this machine's ports, each with the container's."""
    found = {}
    for text in request.ports:
        pair = re.fullmatch(r"(?:([0-9]{1,5}):)?([0-9]{1,5})", text.strip())
        numbers = [int(number or pair[2]) for number in pair.groups()] if pair else [0]
        if not all(0 < number < 65536 for number in numbers):
            raise BadInput(f"--port {text!r} is not PORT or HOST_PORT:PORT, each from 1 to 65535.")
        found[numbers[0]] = numbers[1]
    return found


def folders(request: Request) -> list[Mount]:
    if inside(request, ".") is None or not os.path.isdir(request.project / request.workdir):  # noqa: PTH112
        raise BadInput(
            f"--workdir {request.workdir} is not a folder in {request.project}. Name one, from its top."
        )
    found = {WORK: (request.project, WORK, request.read_only)}
    for text in request.mounts:
        parts = re.fullmatch(r"(.+?):(/[^:]*)(?:(:ro)|:rw)?", text)
        if not parts or not (source := _on_the_host(parts[1])):
            raise BadInput(f"--mount {text!r} is not SOURCE:/TARGET[:ro] with a source that exists.")
        target = posixpath.normpath(parts[2])
        found[target] = (source, target, bool(parts[3]))
    return list(found.values())


def packages(request: Request) -> list[Declared]:
    """Parse --packages. A wheel's path is taken from the current folder."""
    found = []
    for text in request.packages:
        read = requirements.listing("--packages", text).honoured
        if len(read) != 1:
            raise BadInput(f"--packages {text!r} is not a requirement, a wheel or a git+ address.")
        (one,) = read
        is_file = one.origin and "://" not in one.origin
        found.append(
            replace(one, origin=os.path.realpath(one.origin) if is_file else one.origin, is_users=True)
        )
    return found
