"""What dlstrata needs of a container runtime. Building images and storing them is the engine's job."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, Literal, Protocol
from uuid import uuid4

from dlstrata.errors import Unavailable

CACHE = "/var/cache/dlstrata"
ENTRYPOINT = "/opt/dlstrata/bin/dlstrata"

Change = Literal["changed", "added", "deleted"]


class GpusRefused(Exception):
    """The runtime cannot hand GPUs to a container."""


@dataclass(frozen=True)
class Job:
    """One of dlstrata's own commands. It has no network or input, and can write only in CACHE and /tmp."""

    image: str
    command: Sequence[str]
    entrypoint: Sequence[str] | None = None
    gpus: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)
    # These are copied in and not mounted, so that a remote engine works. Each key is a path in CACHE.
    uploads: Mapping[str, Path] = field(default_factory=dict)
    download: tuple[str, Path] | None = None  # A folder whose files are copied out when the job has ended.
    folders: Sequence[tuple[Path, str]] = ()  # These are mounted, read-only.


@dataclass(frozen=True)
class Session:
    """A user's command, which gets this process's output and signals."""

    image: str
    command: Sequence[str]
    folders: Sequence[tuple[Path, str, bool]] = ()  # On the host, in the container, and whether read-only.
    workdir: str = "/"
    user: str | None = None
    groups: Sequence[int] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)  # path in the container -> text
    gpus: bool = False
    interactive: bool = False  # If not, it has no input, and all its output goes to stderr.
    terminal: bool = False
    network: str | None = "none"
    port: int | None = None
    relayed: Mapping[int, int] = field(default_factory=dict)  # This machine's ports, to the container's.
    writable: Mapping[str, int] = field(default_factory=dict)  # Folders of the image, with their new modes.
    cache_volume: str | None = None
    on_output: Callable[[bytes], None] = lambda data: None  # It gets a copy of both streams.
    on_stop: Callable[[str], None] = lambda signal: None  # It is told of a signal that asks for the end.

    def is_mounted(self, path: str) -> bool:
        return any(PurePosixPath(path).is_relative_to(target) for _, target, _ in self.folders)


class Container(Protocol):
    """A session's container. Its files can be read and written while it does not run."""

    name: str

    def run(self, session: Session) -> tuple[int, str]:
        """Run the session that it was made for. Return the status, and the output's end if that is not 0."""

    def halt(self) -> Literal["ran", "unused", "absent"]:
        """Kill its command if that still runs, and tell whether there ever was one."""

    def remove(self) -> None: ...

    def put(self, archive: Iterable[bytes] | bytes) -> None:
        """Unpack a tar at its root."""

    def put_for_user(self, archive: IO[bytes]) -> None:
        """Unpack a tar of its user's files, by the time that the command starts."""

    def prepare_commit(self, session: Session) -> None:
        """Make all that the session wrote fit to go into an image."""

    def archive(self, path: str) -> AbstractContextManager[IO[bytes]]:
        """Give a tar whose entries start with the path's last part, or raise FileNotFoundError."""

    def changes(self) -> dict[str, Change]:
        """Return the paths that differ from the image. This may take seconds."""

    def stamp(self, folders: Iterable[str]) -> list[object]:
        """Quickly return a value that changes when bytes are written, or when these folders get an entry."""

    def file_size(self, path: str) -> int | None:
        """Return the size of a regular file, or None for anything else."""


class Runner(Protocol):
    @property
    def identity(self) -> str:
        """Return a value that differs for each runtime that has containers of its own."""

    @property
    def is_local(self) -> bool:
        """Tell whether its containers can mount this machine's folders."""

    @property
    def is_rootless(self) -> bool:
        """Tell whether a container's root is the caller."""

    def run(self, job: Job, on_stderr: Callable[[str], None]) -> tuple[int, str]:
        """Return the job's exit status and its stdout. Its container is gone afterwards, whatever happens."""

    def create(self, session: Session, keep_as: str | None = None) -> AbstractContextManager[Container]:
        """Make a container that can run until the block ends, and is removed then.

        With `keep_as`, it has that name and stays, since it may hold the only copy of a run's files.
        """

    def container(self, name: str) -> Container:
        """Return a container that was kept, perhaps by another process."""


def port_refused(outside: int, inside: int, error: OSError) -> Unavailable:
    return Unavailable(
        f"Cannot listen on port {outside}: {error.strerror}. Take another: --port OTHER:{inside}"
    )


def container_name() -> str:
    """Choose a name before the container is made, so that it can be removed even after Ctrl-C."""
    return f"dlstrata-{uuid4().hex[:12]}"
