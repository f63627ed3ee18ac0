"""The runner for a Docker engine, or for Podman."""

import io
import tarfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from docker.types import LogConfig, Mount

from dlstrata.engine import CACHE_LABEL, CONTAINER_LABEL, RESULTS_LABEL, Engine
from dlstrata.runners import uploads
from dlstrata.runners.docker import jobs, raw_names, remapped
from dlstrata.runners.docker.container import DockerContainer
from dlstrata.runners.docker.podman_container import PodmanContainer
from dlstrata.runners.docker.settings import NO_GPUS, NO_LABELS, all_gpus, temporary_name
from dlstrata.runners.interface import CACHE, Container, Job, Session

# A signal goes to the command's whole process group, as from a terminal. A shell would not pass it on.
_VARIABLES = {"TINI_KILL_PROCESS_GROUP": "1"}


class DockerRunner:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @property
    def identity(self) -> str:
        return self._engine.identity

    @property
    def is_local(self) -> bool:
        return self._engine.is_local

    @property
    def is_rootless(self) -> bool:
        return self._engine.is_rootless

    def run(self, job: Job, on_stderr: Callable[[str], None]) -> tuple[int, str]:
        return jobs.run(self._engine, job, on_stderr)

    def container(self, name: str) -> Container:
        return (PodmanContainer if self._engine.is_podman else DockerContainer)(self._engine, name)

    @contextmanager
    def create(self, session: Session, keep_as: str | None = None) -> Iterator[Container]:
        api = self._engine.api
        environment = {**_VARIABLES, **({} if session.gpus else NO_GPUS), **session.environment}
        start = raw_names.start(session.command, session.workdir, environment)
        leaves_mapping = bool(session.folders) and self._engine.remaps_users
        with ExitStack() as stack:
            mounts = [
                Mount(
                    target,
                    stack.enter_context(raw_names.mountable(self._engine, source, target)),
                    "bind",
                    read_only,
                )
                for source, target, read_only in session.folders
            ]
            if session.cache_volume and all(target != CACHE for _, target, _ in session.folders):
                mounts.append(Mount(CACHE, session.cache_volume, labels={CACHE_LABEL: ""}))
            name = keep_as or stack.enter_context(temporary_name(self._engine))
            self._engine.create_container(
                name,
                session.image,
                user=session.user,
                stdin_open=True,
                tty=session.terminal,
                labels={CONTAINER_LABEL: name, **({RESULTS_LABEL: ""} if keep_as else {})},
                ports=[session.port] if session.port else None,
                host_config=api.create_host_config(
                    mounts=mounts,
                    group_add=[str(group) for group in session.groups],
                    network_mode=session.network,
                    port_bindings={session.port: ("127.0.0.1", session.port)} if session.port else None,
                    shm_size="2g",  # data loaders outgrow the default 64 MB
                    log_config=LogConfig(type="json-file", config={"max-size": "2m", "max-file": "2"}),
                    device_requests=[all_gpus(self._engine)] if session.gpus else None,
                    security_opt=NO_LABELS,
                    userns_mode="host" if leaves_mapping else None,
                ),
                **(remapped.unpacking_first(start) if leaves_mapping else start),
            )
            container = self.container(name)
            container.put(_packed(session))
            yield container


def _packed(session: Session) -> bytes:
    """The engine would write through a mount, and so change the host's files. Those paths are left out."""
    buffer = io.BytesIO()
    with uploads.tar(buffer) as archive:
        for path, mode in sorted(session.writable.items()):
            entry = tarfile.TarInfo(path.lstrip("/") or "/")  # The engine would pass over the name `.`.
            entry.type, entry.mode = tarfile.DIRTYPE, mode
            if not session.is_mounted(path):
                archive.addfile(entry)
        for path, text in session.files.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.size = len(content := text.encode())
            if not session.is_mounted(path):
                archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()
