"""Docker from Ubuntu's Snap store is confined, and sees other folders than its user does."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dlstrata import paths, sharing

CA_FOLDER = "/var/snap/docker/current/etc/docker/certs.d"
_SHARED = ("/home", "/root", "/mnt", "/media", "/run/media", "/var/snap")
_HOST = Path("/var/lib/snapd/hostfs")  # Where a snap has the machine's own root folder.


def has_client() -> bool:
    """Tell whether `docker` is a snap's. Each of those is a link to the program `snap`."""
    program = shutil.which("docker")
    return program is not None and (Path(program).resolve().name == "snap" or "/snap/bin/" in program)


def client_scratch() -> Path:
    """Return a folder for temporary files that the docker client must read, next to the store if it can be.

    A snap has a /tmp of its own, and may not read the hidden folders at the top of a home.
    """
    folder = Path.home() / "snap/docker/common/dlstrata" if has_client() else paths.cache()
    return sharing.folder(folder)


def client_settings() -> Path | None:
    """Return the folder in which a snap's `docker login` stores logins. A snap has a home of its own."""
    return Path.home() / "snap/docker/current/.docker" if has_client() else None


def for_the_engine(info: Mapping[str, Any], source: Path) -> Path:
    """Return the name by which the engine can mount a folder. A snap's own /tmp or /opt is another folder."""
    if not str(info.get("DockerRootDir")).startswith("/var/snap/"):
        return source
    real = source.resolve()
    return real if any(map(real.is_relative_to, _SHARED)) else _HOST / real.relative_to("/")
