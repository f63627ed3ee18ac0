"""Runs a user's command on their terminal. The docker client attaches to the container."""

import io
import signal
import subprocess
import tarfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from docker.errors import APIError
from docker.types import LogConfig, Mount

from dlstrata.engine.connection import client_program
from dlstrata.engine.containers import CONTAINER_LABEL, Containers, GpusRefused, Job, container_name
from dlstrata.errors import Unavailable

CACHE_VOLUME = "dlstrata-cache"
CACHE = "/var/cache/dlstrata"
_PASSED_ON = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@dataclass(frozen=True)
class Session:
    image: str
    command: Sequence[str]
    folders: Sequence[tuple[Path, str, bool]]  # on the host, in the container, and whether read-only
    workdir: str
    user: str | None
    groups: Sequence[int]
    environment: Mapping[str, str]
    files: Mapping[str, str]  # path in the container -> text
    gpus: bool
    terminal: bool
    network: str | None
    port: int | None


class Sessions(Containers):
    @property
    def is_rootless(self) -> bool:
        return "name=rootless" in (self.info.get("SecurityOptions") or [])

    def has_volume(self, name: str) -> bool:
        return any(v["Name"] == name for v in self._api.volumes({"name": name}).get("Volumes") or [])

    def remove_volume(self, name: str) -> str | None:
        """Remove a volume. If the engine refuses, return the reason."""
        try:
            self._api.remove_volume(name)
        except APIError as error:
            return str(error.explanation)
        return None

    def gpu_refusal(self, image: str) -> str | None:
        try:
            self.run(Job(image, [], entrypoint=["/bin/true"], gpus=True), lambda line: None)
        except GpusRefused as refusal:
            return str(refusal)
        return None

    def run_session(self, session: Session) -> tuple[int, str]:
        """Returns the exit status, and the end of the output if that is not 0."""
        name, api = container_name(), self._api
        mounts = [Mount(to, str(of), "bind", read_only) for of, to, read_only in session.folders]
        try:
            api.create_container(
                session.image,
                list(session.command),
                name=name,
                user=session.user,
                working_dir=session.workdir,
                environment=dict(session.environment),
                stdin_open=True,
                tty=session.terminal,
                labels={CONTAINER_LABEL: name},
                ports=[session.port] if session.port else None,
                host_config=api.create_host_config(
                    mounts=[*mounts, Mount(CACHE, CACHE_VOLUME)],
                    group_add=[str(group) for group in session.groups],
                    network_mode=session.network,
                    port_bindings={session.port: ("127.0.0.1", session.port)} if session.port else None,
                    shm_size="2g",  # data loaders outgrow the default 64 MB
                    log_config=LogConfig(type="json-file", config={"max-size": "2m", "max-file": "2"}),
                    device_requests=[self._all_gpus()] if session.gpus else None,
                ),
            )
            api.put_archive(name, "/", _packed(session.files))
            self._attach(name, session.terminal)
            state = api.inspect_container(name)["State"]
            if state["Status"] == "created":
                raise Unavailable(f"The container did not start: {state['Error'] or 'see above'}")
            status = api.wait(name, timeout=None)["StatusCode"]
            return status, api.logs(name, tail=2000).decode(errors="replace") if status else ""
        finally:
            self.remove_container(name)

    attend = run_session  # The name in release b5ea685.

    def _attach(self, name: str, terminal: bool) -> None:
        def pass_on(number: int, _: object) -> None:
            with suppress(APIError):
                self._api.kill(name, signal.Signals(number).name)

        before = {number: signal.signal(number, pass_on) for number in _PASSED_ON}
        try:
            # The client gets its own process session, or else the command would receive Ctrl-C twice.
            command = [client_program(), "start", "--attach", "--interactive", name]
            subprocess.run(command, start_new_session=not terminal)
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _packed(files: Mapping[str, str]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.size = len(content := text.encode())
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()
