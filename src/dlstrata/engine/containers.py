"""Runs jobs in containers, and leaves none behind."""

import posixpath
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

from docker.errors import APIError, DockerException, NotFound
from docker.types import DeviceRequest, Mount

from dlstrata.engine import raw_names
from dlstrata.engine.connection import Connected

CONTAINER_LABEL = "dlstrata.container"
CACHE = "/var/cache/dlstrata"
# SELinux would deny a project's mount. The other cure, `:z`, would relabel the user's files for good.
NO_LABELS = ["label=disable"]
_NO_GPU = re.compile(r"could not select device driver|nvidia|CDI|GPU vendor", re.IGNORECASE)
# Its input ends when the process that started it is gone, even by SIGKILL. Then it runs its arguments.
_WATCHDOG = "import os, sys; sys.stdin.read(); os.execv(sys.argv[1], sys.argv[1:])"
# Where nvidia is the engine's default runtime, the image's own value would bring every GPU.
NO_GPUS = {"NVIDIA_VISIBLE_DEVICES": "void"}


class GpusRefused(Exception):
    """The engine cannot hand GPUs to a container."""


@dataclass(frozen=True)
class Job:
    image: str
    command: Sequence[str]
    entrypoint: Sequence[str] | None = None
    gpus: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)
    # These are copied in and not mounted, so that a remote engine works. The target must be in CACHE.
    upload: tuple[Path, str] | None = None
    uploads: Mapping[str, Path] = field(default_factory=dict)  # More of them, by their targets.
    download: tuple[str, Path] | None = None  # A folder whose files are copied out when the job has ended.
    folders: Sequence[tuple[Path, str]] = ()  # These are mounted, read-only.


def container_name() -> str:
    """Choose a name before the container is made, so that it can be removed even after Ctrl-C."""
    return f"dlstrata-{uuid4().hex[:12]}"


def watchdog(command: Sequence[str], folder: Path | None = None) -> Callable[[], None]:
    """Have a command run when this process ends. Return a function that calls it off."""
    process = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _WATCHDOG, *command],
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )

    def call_off() -> None:
        process.kill()
        process.communicate()

    return call_off


def _as_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0  # A rootless engine cannot give a file to the caller's own ids.
    return entry


class Containers(Connected):
    def containers(self) -> list[dict[str, Any]]:
        return list(self._api.containers(all=True, filters={"label": CONTAINER_LABEL}))

    def remove_container(self, name: str) -> None:
        with suppress(NotFound):
            self._api.remove_container(name, v=True, force=True)

    @contextmanager
    def owned_container(self) -> Iterator[str]:
        """Yield a name for a container, which is removed when the block or this process ends."""
        name, program = container_name(), shutil.which("docker")
        call_off = watchdog([program, "rm", "--force", "--volumes", name]) if program else lambda: None
        try:
            yield name
        finally:
            self.remove_container(name)
            call_off()

    def run(self, job: Job, on_stderr: Callable[[str], None]) -> tuple[int, str]:
        """Returns the exit status and stdout. The container is gone afterwards, whatever happens."""
        with ExitStack() as stack:
            mounts = [
                Mount(
                    target, stack.enter_context(raw_names.mountable(source, target)), "bind", read_only=True
                )
                for source, target in job.folders
            ]
            name = stack.enter_context(self.owned_container())
            self._api.create_container(
                job.image,
                list(job.command),
                name=name,
                entrypoint=job.entrypoint,
                environment={**({} if job.gpus else NO_GPUS), **job.environment},
                labels={CONTAINER_LABEL: name},
                host_config=self._api.create_host_config(
                    network_mode="none",
                    read_only=True,
                    tmpfs={"/tmp": ""},
                    mounts=mounts,
                    security_opt=NO_LABELS if mounts else None,
                    device_requests=[self._all_gpus()] if job.gpus else None,
                ),
            )
            if uploads := {**job.uploads, **({job.upload[1]: job.upload[0]} if job.upload else {})}:
                self._upload(name, uploads)
            result = self._follow(name, job.gpus, on_stderr)
            if job.download:
                self._download(name, *job.download)
            return result

    def _all_gpus(self) -> DeviceRequest:
        devices = [device.get("ID") for device in self.info.get("DiscoveredDevices") or []]
        if "nvidia.com/gpu=all" in devices:
            return DeviceRequest(driver="cdi", device_ids=["nvidia.com/gpu=all"])
        # The default count, 0, would give the container no GPU.
        return DeviceRequest(count=-1, capabilities=[["gpu"]])

    def _upload(self, container: str, sources: Mapping[str, Path]) -> None:
        with tempfile.TemporaryFile() as archive:
            with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
                for target, source in sources.items():
                    tar.add(source, posixpath.relpath(target, CACHE), filter=_as_root)
            archive.seek(0)
            self._api.put_archive(container, CACHE, archive)

    def _download(self, container: str, folder: str, target: Path) -> None:
        """Copy a folder's plain files. The job chose their names, so no other kind and no path is taken."""
        with tempfile.TemporaryFile() as archive, suppress(NotFound):
            archive.writelines(self._api.get_archive(container, folder)[0])
            archive.seek(0)
            with tarfile.open(fileobj=archive) as tar:
                for entry in tar:
                    name = re.fullmatch(r"[^/]+/(\w[\w.]{0,50})", entry.name, re.ASCII)
                    if name and entry.isfile() and (source := tar.extractfile(entry)):
                        with (target / name[1]).open("wb") as stream:
                            shutil.copyfileobj(source, stream)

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
