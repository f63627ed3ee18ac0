"""Docker or Podman as a builder and a store of images: through Docker's SDK, and through their programs."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import requests
import urllib3

from dlstrata.engine.lazy_import import postponed

# The SDK imports it for ssh://, where we use the ssh program.
with postponed("paramiko"):
    import docker
from docker.errors import APIError, DockerException

from dlstrata.engine.buildkit import BuildKit, StepFailed
from dlstrata.engine.connection import explain
from dlstrata.engine.images import Image, Images, PushRefused
from dlstrata.engine.podman import service
from dlstrata.engine.podman.builds import PodmanBuilds
from dlstrata.engine.podman.containers import PodmanContainers
from dlstrata.engine.storage import CACHE_LABEL, CACHE_VOLUME, CONTAINER_LABEL, RESULTS_LABEL, Storage
from dlstrata.errors import Unavailable
from dlstrata.versions import numeric

__all__ = [
    "CACHE_LABEL",
    "CACHE_VOLUME",
    "CONTAINER_LABEL",
    "RESULTS_LABEL",
    "Engine",
    "Image",
    "Podman",
    "PushRefused",
    "StepFailed",
    "connect",
]

_USUAL = "unix:///var/run/docker.sock"
_TIMED_OUT = "Read timed out"
_OLDEST_PODMAN = "4.3"
_PODMAN_API = "1.41"  # Podman 4 and 5 both serve it, and asking takes 0.3 s.


class Engine(Images, Storage, BuildKit):
    pass


class Podman(PodmanBuilds, PodmanContainers, Engine):
    pass


@contextmanager
def connect(timeout: int = 600) -> Iterator[Engine]:
    """Connect to the engine, and turn the SDK's errors into ours.

    It is that of DOCKER_HOST or the current context. If neither is set and no Docker answers, it is Podman.
    """
    with ExitStack() as stack:
        try:
            yield _reach(stack, timeout)
        except APIError as error:
            raise explain("The engine refused a request", str(error.explanation or error)) from None
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise Unavailable(f"The engine stopped answering ({error}). Start it, and run again.") from None


def _reach(stack: ExitStack, timeout: int) -> Engine:
    try:
        # The ssh program is used, as in the docker client, so that the user's ssh settings apply.
        api = stack.enter_context(docker.from_env(timeout=timeout, use_ssh_client=True).api)
    except (DockerException, OSError, ValueError) as error:
        # An engine that is slow is still there, and one that the user named is the only one that will do.
        if _TIMED_OUT in str(error) or _is_named() or not shutil.which("podman"):
            raise _no_engine(error, timeout) from None
        address = service.listening()
        reached = address or stack.enter_context(service.started(timeout))
        api = stack.enter_context(docker.APIClient(reached, _PODMAN_API, timeout))
    else:
        address = _address()
    version = api.get(f"{api.base_url}/_ping", timeout=timeout).headers.get("Libpod-Api-Version")
    if version is None:
        return Engine(api)
    if numeric(version.partition("-")[0]) < numeric(_OLDEST_PODMAN):
        raise Unavailable(
            f"The engine is Podman {version}, and dlstrata needs {_OLDEST_PODMAN} or newer. Upgrade it, or "
            "put conda-forge's podman first on PATH."
        )
    return Podman(api, address)


def _is_named() -> bool:
    return bool(os.environ.get("DOCKER_HOST")) or _address() != _USUAL


def _address() -> str | None:
    """Return where the user's settings say that the engine is, or None if they cannot be read."""
    with suppress(DockerException, OSError, ValueError):
        found = os.environ.get("DOCKER_HOST") or docker.ContextAPI.kwargs_from_context().get("base_url")
        return str(found) if found else None
    return None


def _no_engine(error: Exception, timeout: int) -> Unavailable:
    where = os.environ.get("DOCKER_HOST") or "the current Docker context"
    if _TIMED_OUT in str(error):
        return Unavailable(
            f"The engine at {where} gave no answer in {timeout} s. If it is starting or busy, run this "
            "again later. If it hangs, restart it."
        )
    if "Permission denied" in str(error):
        return Unavailable(f"No permission to use the engine at {where}. Join the docker group, or use sudo.")
    return Unavailable(
        f"No Docker engine answers at {where}. Start Docker (scripts/engine does so on Debian and Ubuntu), "
        f"or set DOCKER_HOST.\n({error})"
    )
