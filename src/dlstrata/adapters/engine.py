"""The one adapter that talks to Docker: the SDK for images and containers, the client for BuildKit."""

import os
import re
import shutil
import signal
import subprocess
import tarfile
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

import docker
import requests
import urllib3
from docker.errors import APIError, DockerException, ImageNotFound, NotFound
from docker.types import DeviceRequest

from dlstrata.errors import DlstrataError, Failed, Unavailable

PLATFORM = "linux/amd64"
CONTAINER_LABEL = "dlstrata.container"
_DISK_FULL = "The engine's disk is full. Free some space (`invoke clean`, `docker system df`) and run again."
_NO_GPU = re.compile(r"could not select device driver|nvidia|CDI|GPU vendor", re.IGNORECASE)


class GpusRefused(Exception):
    """The engine cannot hand GPUs to a container."""


@dataclass(frozen=True)
class Image:
    id: str
    tags: list[str]
    labels: dict[str, str]
    size: int
    architecture: str


@dataclass(frozen=True)
class Job:
    image: str
    command: Sequence[str]
    entrypoint: Sequence[str] | None = None
    gpus: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)
    # Copied in, not mounted, so that it works on a remote engine too. The target must be in a volume.
    upload: tuple[Path, str] | None = None


@contextmanager
def connect() -> Iterator["Engine"]:
    """Follows DOCKER_HOST and the current context, and turns the SDK's errors into ours."""
    try:
        client = docker.from_env(timeout=600)
    except (DockerException, OSError) as error:
        raise _no_engine(error) from None
    try:
        yield Engine(client)
    except APIError as error:
        raise _explain("The engine refused a request", str(error.explanation or error)) from None
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise Unavailable(f"The engine stopped answering ({error}). Start it, and run again.") from None
    finally:
        client.close()


def _no_engine(error: Exception) -> Unavailable:
    where = os.environ.get("DOCKER_HOST") or "the current Docker context"
    if "Permission denied" in str(error):
        return Unavailable(f"No permission to use the engine at {where}. Join the docker group, or use sudo.")
    return Unavailable(
        f"No Docker engine answers at {where}. Start Docker (scripts/engine does so on Debian and Ubuntu), "
        f"or set DOCKER_HOST.\n({error})"
    )


def _explain(what: str, cause: str) -> DlstrataError:
    if re.search("no space left on device|disk quota exceeded", cause, re.IGNORECASE):
        return Unavailable(_DISK_FULL)
    if re.search("exec format error", cause, re.IGNORECASE):
        return Unavailable("This engine cannot run x86-64 programs. Use an x86-64 host, or enable emulation.")
    if re.search("Cannot connect to the Docker daemon|code = Unavailable|error during connect", cause):
        return Unavailable("The engine stopped answering. Start it, and run again.")
    return Failed(f"{what}:\n{cause}")


class Engine:
    def __init__(self, client: docker.DockerClient) -> None:
        self._client = client
        self._api: Any = client.api

    def image(self, reference: str) -> Image | None:
        try:
            found = self._api.inspect_image(reference)
        except ImageNotFound:
            return None
        labels = (found.get("Config") or {}).get("Labels") or {}  # Engine 29 omits empty fields
        return Image(found["Id"], found.get("RepoTags") or [], labels, found["Size"], found["Architecture"])

    def images(self, label: str) -> list[Image]:
        found = (self.image(listed["Id"]) for listed in self._api.images(filters={"label": label}))
        return [image for image in found if image]

    def last_instruction(self, image: Image) -> str:
        return str(self._api.history(image.id)[0].get("CreatedBy", ""))

    def pull(self, reference: str) -> Image:
        try:
            for event in self._api.pull(reference, stream=True, decode=True, platform=PLATFORM):
                if "error" in event:  # errors arrive in the stream, not as exceptions
                    raise Unavailable(event["error"])
        except APIError as error:
            raise Unavailable(str(error.explanation)) from None
        image = self.image(reference)
        if image is None:
            raise Unavailable("the engine reported no error, but has no such image")
        return image

    def import_root(self, archive: Path, tag: str, label: str) -> None:
        # The SDK's import takes no platform, and would stamp the host's on it.
        command = [
            _client_program(),
            "import",
            f"--platform={PLATFORM}",
            f"--change=LABEL {label}",
            str(archive),
            tag,
        ]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise _explain(f"Importing {tag} failed", done.stderr.strip())

    def copy_with_label(self, source: str, tag: str, label: str) -> None:
        container = self._api.create_container(source, ["true"], network_disabled=True)["Id"]
        try:
            self._api.commit(container, *tag.split(":"), changes=[f"LABEL {label}", 'CMD ["bash"]'])
        finally:
            self._api.remove_container(container, v=True)

    def remove_image(self, reference: str) -> str | None:
        """Returns the engine's reason if it keeps the image, as it does while a container uses it."""
        try:
            self._api.remove_image(reference)
        except NotFound:
            pass
        except APIError as error:
            if error.status_code != 409:
                raise
            return str(error.explanation)
        return None

    def containers(self) -> list[dict[str, Any]]:
        return list(self._api.containers(all=True, filters={"label": CONTAINER_LABEL}))

    def remove_container(self, name: str) -> None:
        with suppress(NotFound):
            self._api.remove_container(name, v=True, force=True)

    def build_cache(self) -> list[dict[str, Any]]:
        return list(self._api.df().get("BuildCache") or [])

    def prune_build_cache(self, ids: Sequence[str]) -> int:
        """Returns the bytes freed."""
        pruned = self._api.prune_builds(filters={"id": [f"^({'|'.join(ids)})$"]}, all=True)
        return int(pruned.get("SpaceReclaimed") or 0)

    def run(self, job: Job, on_stderr: Callable[[str], None]) -> tuple[int, str]:
        """Returns the exit status and stdout. The container is gone afterwards, whatever happens."""
        name = f"dlstrata-{uuid4().hex[:12]}"  # known beforehand, so that Ctrl-C cannot orphan it
        try:
            self._api.create_container(
                job.image,
                list(job.command),
                name=name,
                entrypoint=job.entrypoint,
                environment=dict(job.environment),
                labels={CONTAINER_LABEL: name},
                host_config=self._api.create_host_config(
                    network_mode="none",
                    read_only=True,
                    tmpfs={"/tmp": ""},
                    device_requests=[self._all_gpus()] if job.gpus else None,
                ),
            )
            if job.upload:
                self._upload(name, *job.upload)
            return self._follow(name, job.gpus, on_stderr)
        finally:
            self.remove_container(name)

    def _all_gpus(self) -> DeviceRequest:
        devices = [device.get("ID") for device in self._api.info().get("DiscoveredDevices") or []]
        if "nvidia.com/gpu=all" in devices:
            return DeviceRequest(driver="cdi", device_ids=["nvidia.com/gpu=all"])
        return DeviceRequest(count=-1, capabilities=[["gpu"]])  # the default count, 0, injects nothing

    def _upload(self, container: str, source: Path, target: str) -> None:
        folder, _, name = target.rpartition("/")
        with tempfile.TemporaryFile() as archive:
            with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
                tar.add(source, name)
            archive.seek(0)
            self._api.put_archive(container, folder, archive)

    def _follow(self, container: str, gpus: bool, on_stderr: Callable[[str], None]) -> tuple[int, str]:
        # Attaching works under every log driver; reading logs does not.
        stream = self._api.attach(container, stream=True, demux=True)
        try:
            try:
                self._api.start(container)
            except APIError as error:
                if gpus and _NO_GPU.search(str(error.explanation)):
                    raise GpusRefused(str(error.explanation)) from None
                raise
            stdout, pending = b"", b""
            for out, err in stream:
                stdout += out or b""
                *lines, pending = (pending + (err or b"")).split(b"\n")
                for line in lines:
                    on_stderr(line.decode(errors="replace"))
            if pending:
                on_stderr(pending.decode(errors="replace"))
        finally:
            with suppress(OSError, DockerException):
                stream.close()
        return self._api.wait(container, timeout=None)["StatusCode"], stdout.decode(errors="replace")

    def build(
        self, context: Path, options: Sequence[str], on_output: Callable[[str], None], load: bool = True
    ) -> None:
        """The SDK cannot drive BuildKit, so this goes through the client."""
        command = [*_build_command(load), f"--platform={PLATFORM}", "--network=none", "--progress=plain"]
        environment = {**os.environ, "DOCKER_BUILDKIT": "1", "BUILDX_NO_DEFAULT_ATTESTATIONS": "1"}
        tail: deque[str] = deque(maxlen=60)
        with subprocess.Popen(
            [*command, *options, str(context)],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                for line in process.stdout or ():
                    tail.append(line.rstrip())
                    on_output(tail[-1])
            except BaseException:
                # The whole group: the client does not pass signals on to its buildx plugin.
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise
        if process.returncode:
            error = _explain("The build failed", "\n".join(tail))
            if isinstance(error, Failed):
                causes = dict.fromkeys(
                    m[1] for line in tail if (m := re.search(r"(?:ERROR|error): (.*)", line))
                )
                error = Failed(
                    f"The build failed: {next(iter(causes), 'see above')}\nAny earlier image is untouched."
                )
            raise error


def _client_program() -> str:
    program = shutil.which("docker")
    if program is None:
        raise Unavailable(
            "The docker client is not on PATH. Install it; scripts/engine does so on Debian and Ubuntu."
        )
    return program


def _build_command(load: bool) -> list[str]:
    program = _client_program()
    if subprocess.run([program, "buildx", "version"], capture_output=True).returncode == 0:
        return [program, "buildx", "build", *(["--load"] if load else [])]
    version = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    if re.search(r"version 20\.10\.", version):  # this client still has BuildKit built in
        return [program, "build"]
    raise Unavailable("The docker client has no buildx plugin. Install docker-buildx, or run scripts/engine.")
