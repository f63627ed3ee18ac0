"""Runs a job in a container, and leaves none behind."""

import posixpath
import re
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from docker.errors import APIError, DockerException, NotFound
from docker.types import Mount

from dlstrata.engine import CONTAINER_LABEL, Engine
from dlstrata.runners import uploads
from dlstrata.runners.docker import raw_names
from dlstrata.runners.docker.settings import NO_GPUS, NO_LABELS, all_gpus, temporary_name
from dlstrata.runners.interface import CACHE, GpusRefused, Job

_NO_GPU = re.compile(r"could not select device driver|nvidia|CDI|GPU vendor", re.IGNORECASE)


def run(engine: Engine, job: Job, on_stderr: Callable[[str], None]) -> tuple[int, str]:
    api = engine.api
    with ExitStack() as stack:
        mounts = [
            Mount(
                target,
                stack.enter_context(raw_names.mountable(engine, source, target)),
                "bind",
                read_only=True,
            )
            for source, target in job.folders
        ]
        name = stack.enter_context(temporary_name(engine))
        engine.create_container(
            name,
            job.image,
            list(job.command),
            entrypoint=job.entrypoint,
            environment={**({} if job.gpus else NO_GPUS), **job.environment},
            labels={CONTAINER_LABEL: name},
            host_config=api.create_host_config(
                network_mode="none",
                read_only=True,
                tmpfs={"/tmp": ""},
                mounts=mounts,
                security_opt=NO_LABELS if mounts else None,
                userns_mode="host" if mounts and engine.remaps_users else None,
                device_requests=[all_gpus(engine)] if job.gpus else None,
            ),
        )
        if job.uploads:
            _upload(api, name, job.uploads)
        result = _follow(api, name, job.gpus, on_stderr)
        if job.download:
            _download(api, name, *job.download)
        return result


def _upload(api: Any, container: str, sources: Mapping[str, Path]) -> None:
    with tempfile.TemporaryFile() as archive:
        with uploads.tar(archive, dereference=True) as tar:
            for target, source in sources.items():
                tar.add(source, posixpath.relpath(target, CACHE), filter=_as_root)
        archive.seek(0)
        api.put_archive(container, CACHE, archive)


def _download(api: Any, container: str, folder: str, target: Path) -> None:
    """Copy a folder's plain files. The job chose their names, so no other kind and no path is taken."""
    with tempfile.TemporaryFile() as archive, suppress(NotFound):
        archive.writelines(api.get_archive(container, folder)[0])
        archive.seek(0)
        with tarfile.open(fileobj=archive) as tar:
            for entry in tar:
                name = re.fullmatch(r"[^/]+/(\w[\w.]{0,50})", entry.name, re.ASCII)
                if name and entry.isfile() and (source := tar.extractfile(entry)):
                    with (target / name[1]).open("wb") as stream:
                        shutil.copyfileobj(source, stream)


def _follow(api: Any, container: str, gpus: bool, on_stderr: Callable[[str], None]) -> tuple[int, str]:
    # Attaching works under every log driver; reading logs does not. Podman adds the devices at that point.
    with _asking_for(gpus):
        stream = api.attach(container, stream=True, demux=True)
    try:
        with _asking_for(gpus):
            api.start(container)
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
    return api.wait(container, timeout=None)["StatusCode"], stdout.decode(errors="replace")


@contextmanager
def _asking_for(gpus: bool) -> Iterator[None]:
    try:
        yield
    except APIError as error:
        cause = re.sub(r"^preparing container \w+ for attach: ", "", str(error.explanation))
        if gpus and _NO_GPU.search(cause):
            raise GpusRefused(cause) from None
        raise


def _as_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0  # A rootless engine cannot give a file to the caller's own ids.
    return entry
