"""Runs a user's command on their terminal. The docker client attaches to the container."""

import io
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import requests
from docker.errors import APIError
from docker.types import LogConfig, Mount

from dlstrata.engine import attachment, raw_names
from dlstrata.engine.containers import CACHE, CONTAINER_LABEL, NO_GPUS, NO_LABELS, GpusRefused, Job
from dlstrata.engine.filesystems import Filesystems
from dlstrata.engine.ports import relayed
from dlstrata.errors import Unavailable

CACHE_VOLUME = "dlstrata-cache"  # Up to release e618ace, it held the home folder of all projects.
CACHE_LABEL = "dlstrata.cache"  # It marks a volume with one project's compiled code.
RESULTS_LABEL = "dlstrata.results"  # It marks a container that may hold the only copy of a run's files.
# A signal goes to the command's whole process group, as from a terminal. A shell would not pass it on.
_VARIABLES = {"TINI_KILL_PROCESS_GROUP": "1"}
_LAST_WAIT = 30  # In seconds, for the engine to report a command that has ended.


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
    relayed: Mapping[int, int] = field(default_factory=dict)  # This machine's ports, to the container's.
    writable: Mapping[str, int] = field(default_factory=dict)  # Folders of the image, with their new modes.
    cache_volume: str | None = None

    def is_mounted(self, path: str) -> bool:
        return any(PurePosixPath(path).is_relative_to(target) for _, target, _ in self.folders)


class Sessions(Filesystems):
    @property
    def is_rootless(self) -> bool:
        return "name=rootless" in (self.info.get("SecurityOptions") or [])

    def has_volume(self, name: str) -> bool:
        return any(v["Name"] == name for v in self._api.volumes({"name": name}).get("Volumes") or [])

    def volumes(self, label: str) -> list[str]:
        return [volume["Name"] for volume in self._api.volumes({"label": label}).get("Volumes") or []]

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

    def start_session(self, session: Session, name: str) -> tuple[int, str]:
        with relayed(name, session.relayed):
            return self._finish(name, session.terminal, interactive=True)

    def run_and_keep(
        self, session: Session, tag: str, labels: Mapping[str, str], variables: Sequence[str] = ()
    ) -> tuple[int, str, list[str]]:
        """Run with no input and with all output on stderr. On success, keep the files as an image.

        Return the status, the end of the output and the paths that were written. Of the session's variables,
        the image gets only those that are named.
        """
        with self.owned_container() as name, self.created(session, name):
            status, output = self._finish(name, terminal=False, interactive=False)
            written = [] if status else list(self.changes(name))
            if status == 0:
                # The engine would add the container's variables, and so any secret, to the image.
                config = self._api.inspect_image(session.image)["Config"]
                held = {text.partition("=")[0] for text in config["Env"]}
                config["Env"] += [
                    f"{name}={session.environment[name]}" if name in variables else name
                    for name in (*_VARIABLES, *session.environment)
                    if name not in held and raw_names.is_utf_8(name)
                ]
                config["Labels"] |= labels
                self._api.commit(name, *tag.split(":"), conf=config)
            return status, output, written

    def _finish(self, name: str, terminal: bool, interactive: bool) -> tuple[int, str]:
        def send(signal: str) -> bool:
            with suppress(APIError):
                self._api.kill(name, signal)
                return True
            return False

        if (forced := attachment.attach(name, terminal, interactive, send)) is not None:
            return forced, ""
        state = self._api.inspect_container(name)["State"]
        if state["Status"] == "created":
            raise Unavailable(f"The container did not start: {state['Error'] or 'see above'}")
        try:
            status = self._api.wait(name, timeout=_LAST_WAIT)["StatusCode"]
        except requests.RequestException:
            raise Unavailable(
                "The docker client lost its connection to the command, which is stopped. Run it again."
            ) from None
        return status, self._api.logs(name, tail=2000).decode(errors="replace") if status else ""

    @contextmanager
    def created(self, session: Session, name: str, labels: Mapping[str, str] | None = None) -> Iterator[None]:
        """Make the container, which can be used until the block ends. The caller removes it."""
        api = self._api
        environment = {**_VARIABLES, **({} if session.gpus else NO_GPUS), **session.environment}
        with ExitStack() as stack:
            mounts = [
                Mount(target, stack.enter_context(raw_names.mountable(source, target)), "bind", read_only)
                for source, target, read_only in session.folders
            ]
            if session.cache_volume and all(target != CACHE for _, target, _ in session.folders):
                mounts.append(Mount(CACHE, session.cache_volume, labels={CACHE_LABEL: ""}))
            api.create_container(
                session.image,
                name=name,
                user=session.user,
                stdin_open=True,
                tty=session.terminal,
                labels={CONTAINER_LABEL: name, **(labels or {})},
                ports=[session.port] if session.port else None,
                host_config=api.create_host_config(
                    mounts=mounts,
                    group_add=[str(group) for group in session.groups],
                    network_mode=session.network,
                    port_bindings={session.port: ("127.0.0.1", session.port)} if session.port else None,
                    shm_size="2g",  # data loaders outgrow the default 64 MB
                    log_config=LogConfig(type="json-file", config={"max-size": "2m", "max-file": "2"}),
                    device_requests=[self._all_gpus()] if session.gpus else None,
                    security_opt=NO_LABELS,
                ),
                **raw_names.start(session.command, session.workdir, environment),
            )
            self.put(name, _packed(session))
            yield


def _packed(session: Session) -> bytes:
    """The engine would write through a mount, and so change the host's files. Those paths are left out."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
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
