"""Reads the logins that `docker login` or `podman login` stored.

Docker Desktop leaves its credential helper in config.json when it is removed. The client and the SDK then
fail at each registry, even one that wants no login. Such a helper is passed over here.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from docker import auth
from docker.errors import DockerException

from dlstrata import files, scratch
from dlstrata.engine import snap
from dlstrata.errors import BadInput

_PREFIX = "docker-credential-"


def settings_file() -> Path:
    folder = os.environ.get("DOCKER_CONFIG")
    if not folder and (own := snap.client_settings()) and (own / "config.json").exists():
        return own / "config.json"
    return Path(folder or Path.home() / ".docker", "config.json")


def _settings(file: Path | None = None) -> tuple[dict[str, Any], list[str]]:
    """Return the settings without the helpers that are not installed, and the programs of those."""
    try:
        found = files.parse_json(files.read_text(file or settings_file()))
    except (BadInput, ValueError):
        return {}, []  # The client, too, goes on without a file that it cannot read.
    if not isinstance(found, dict):
        return {}, []
    helpers = found["credHelpers"] if isinstance(found.get("credHelpers"), dict) else {}
    names = {str(name) for name in (found.get("credsStore"), *helpers.values()) if name}
    missing = sorted(name for name in names if not shutil.which(_PREFIX + name))
    found["credHelpers"] = {host: str(name) for host, name in helpers.items() if str(name) not in missing}
    if str(found.get("credsStore")) in missing:
        del found["credsStore"]
    return found, [_PREFIX + name for name in missing]


def missing_helpers() -> list[str]:
    return _settings()[1]


def helpers_cure() -> str:
    return f"Install it, or remove its credsStore or credHelpers entry from {settings_file()}."


def stored(host: str) -> dict[str, str]:
    """Return the login for a registry, with its keys in lower case. It is empty if there is none."""
    return _login(host, _settings()[0], "Docker", settings_file())


def stored_by_podman(host: str) -> dict[str, str]:
    """Return the login that `podman login` stored, or else Docker's, as Podman itself does."""
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    places = [
        os.environ.get("REGISTRY_AUTH_FILE"),
        f"{runtime}/containers/auth.json" if runtime else f"/run/containers/{os.getuid()}/auth.json",
        Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "containers/auth.json"),
    ]
    for file in map(Path, filter(None, places)):
        if login := _login(host, _settings(file)[0], "Podman", file):
            return login
    return stored(host)


def _login(host: str, settings: dict[str, Any], program: str, file: Path) -> dict[str, str]:
    kept = {key: settings[key] for key in ("auths", "credsStore", "credHelpers") if settings.get(key)}
    try:
        found = (kept and auth.load_config(config_dict=kept).resolve_authconfig(host)) or {}
    except (DockerException, ValueError, KeyError, TypeError, AttributeError):
        # The SDK's own message is not shown, since it may quote the credentials.
        raise BadInput(
            f"{program}'s credentials for {host} cannot be read. Check {file} and its credential "
            f"helper, or run: {program.lower()} login {host}"
        ) from None
    return {key.lower(): value for key, value in found.items() if value}


@contextmanager
def client_environment() -> Iterator[dict[str, str]]:
    """Yield the variables that keep the client from calling a missing helper."""
    settings, missing = _settings()
    if not missing:
        yield {}
        return
    folder = settings_file().absolute().parent
    with scratch.folder(snap.client_scratch()) as copy:
        for path in folder.iterdir():  # The contexts, the builders and the plugins are here too.
            if path.name != "config.json":
                (copy / path.name).symlink_to(path)
        (copy / "config.json").write_text(json.dumps(settings))
        yield {"DOCKER_CONFIG": str(copy)}
