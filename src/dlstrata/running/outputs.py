"""Keeps what a command writes outside its project, and gives it back to the project's next run.

The home, /tmp and the folders that earlier runs made are mounted from the project's data folder. All else
lands in the container, which is therefore removed only once its files have been copied out.
"""

import hashlib
import posixpath
import re
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

import dlstrata
from dlstrata.errors import Unavailable
from dlstrata.files import is_utf_8
from dlstrata.paths import HOME
from dlstrata.progress import Progress
from dlstrata.runners.interface import CACHE, Container, Runner, Session, container_name
from dlstrata.running import container_files, data_folder, output_summary
from dlstrata.running.container_files import FOLDER
from dlstrata.running.data_folder import DataFolder
from dlstrata.watchdog import watchdog

_ALWAYS_MOUNTED = ("/home", "/tmp")
# Anyone may add to these. The sticky bit protects what the image has there.
_OPEN = ("/", "/media", "/mnt", "/opt", "/root", "/srv", "/usr", "/usr/local", "/usr/local/share", "/var")
OPEN_FOLDERS = (*_OPEN, "/var/lib", "/var/log", "/var/tmp")
_STICKY = 0o1777
# What is written here is copied out but not put back, since it would override a later image's own files.
SOFTWARE = re.compile(
    r"/(opt/(conda|dlstrata)|(usr/(local/)?)?(s?bin|lib(64|exec)?|include|etc)|usr/share"
    r"|usr/local/(cuda[^/]*|nvidia)|var/lib/(apt|dpkg))(/|$)"
)
# The engine, Apptainer, NVIDIA's toolkit and Python write these by themselves.
_SCRATCH = re.compile(
    rf"(/dev|/proc|/sys|/run|/\.etc|/\.singularity\.d|{CACHE}|/var/cache/(ldconfig|fontconfig|apt|debconf))(/|$)"
)
_SOFTWARE_SCRATCH = re.compile(r"nvidia|/libcuda|/libnv|/ld\.so\.|/firmware|__pycache__|\.pyc$")


class _Pending(data_folder.Stored):
    """What is needed to copy a container's files out, also by a later process."""

    engine: str
    mounted: list[str]
    ours: list[str]  # The settings files, and the folders that were opened for writing.
    placeholders: dict[str, str]  # What was made in the data folder only to be mounted on.
    copied: dict[str, str] = {}
    stamp: list[object] = []


def with_home(runner: Runner, session: Session, data: DataFolder) -> Session:
    """Give a session the project's own home, /tmp and compile cache, and let it write anywhere else."""
    container_files.make_folder(data.files, HOME)
    container_files.make_folder(data.files, "/tmp").chmod(_STICKY)
    session = replace(session, cache_volume=data.volume)
    # A remote engine cannot mount this machine's folders, so all is copied there.
    session = _mounting(session, data, _ALWAYS_MOUNTED if runner.is_local else ())
    return replace(session, writable={**session.writable, **dict.fromkeys((*OPEN_FOLDERS, HOME), _STICKY)})


def with_kept(runner: Runner, session: Session, data: DataFolder) -> Session:
    """Mount what earlier runs kept for a setup command, since it would hide what that wrote to the image."""
    if not runner.is_local:
        return session
    found = container_files.entries(data.files, lambda path: path in OPEN_FOLDERS)
    loose = [path for path, source in found if source.is_file() and not source.is_symlink()]
    session = _mounting(session, data, data.record().folders)
    return _mounting(session, data, loose, Path.is_file)


def _mounting(
    session: Session,
    data: DataFolder,
    paths: Iterable[str],
    is_wanted: Callable[[Path], bool] = container_files.is_folder,
) -> Session:
    for path in sorted(paths):
        source = container_files.located(data.files, path)
        if source and is_wanted(source) and is_utf_8(path) and not session.is_mounted(path):
            session = replace(session, folders=[*session.folders, (source, path, False)])
    # The engine would make a mount's parents for root alone.
    parents = (path for path in _parents(t for _, t, _ in session.folders) if not SOFTWARE.match(path))
    return replace(session, writable={**session.writable, **dict.fromkeys(parents, _STICKY)})


def _parents(paths: Iterable[str]) -> set[str]:
    return {str(parent) for path in paths for parent in PurePosixPath(path).parents}


def run(
    runner: Runner, session: Session, data: DataFolder, removes_folders: bool, progress: Progress
) -> tuple[int, str]:
    """Return the command's status and the end of its output. Its files are kept however it ends."""
    name, started = container_name(), output_summary.now(data)
    # A mount point can be neither removed nor renamed, so code that does such things gets copies.
    if runner.is_local and not removes_folders:
        session = _mounting(session, data, data.record().folders)
    (data.path / "runs").mkdir(exist_ok=True)
    command = [sys.executable, "-m", "dlstrata.running.after_kill", str(data.path), name]
    with _owning(data, name):
        call_off = watchdog(command, Path(dlstrata.__file__).parents[1])
        pending = _Pending(
            engine=runner.identity,
            mounted=[target for _, target, _ in session.folders],
            ours=[*session.files, *session.writable],
            placeholders={},
        )
        with data.lock():
            pending.placeholders = make_mount_points(session, data)
            data_folder.write(_record(data, name), pending)
        try:
            with runner.create(session, keep_as=name) as container:
                try:
                    with data.lock():
                        pending.copied = _copy_in(container, session, data)
                    pending.stamp = container.stamp(_watched(pending))
                    data_folder.write(_record(data, name), pending)
                    return container.run(session)
                finally:
                    with data.lock():
                        _collect(runner, data, name)
        finally:
            # If the files could not be copied out, the watchdog tries again.
            if not pending.stamp or not _record(data, name).exists():
                with data.lock():
                    _collect(runner, data, name)
                call_off()
                output_summary.announce(data, started, progress)


def rescue(runner: Runner, data: DataFolder, progress: Progress) -> None:
    """Copy out the files of the runs that ended without doing so, as when the machine lost its power."""
    with data.lock():
        for path in data.path.glob("runs/*.json"):
            try:
                with _owning(data, path.stem, timeout=0):
                    if data_folder.read(_Pending, path).engine == runner.identity:
                        _collect(runner, data, path.stem)
                        progress.note(f"The files of a run that was cut off are now in {data.files}.")
            except Timeout:
                continue  # It is still running.


def finish(runner: Runner, data: DataFolder, name: str) -> None:
    """Copy out the files of a run whose process was killed."""
    with data.lock(), _owning(data, name):
        # Another engine would find no such container, and take its files for collected.
        record = _record(data, name)
        if record.exists() and data_folder.read(_Pending, record).engine == runner.identity:
            _collect(runner, data, name)


def make_mount_points(session: Session, data: DataFolder) -> dict[str, str]:
    """Make what the user's mounts need inside ours, since the engine would make it for root alone."""
    ours = [target for source, target, _ in session.folders if source.is_relative_to(data.files)]
    made = {}
    for source, target, _ in session.folders:
        if target in ours or not any(PurePosixPath(target).is_relative_to(one) for one in ours):
            continue
        for path in sorted({target, *_parents([target])} - {"/"}):
            place = container_files.located(data.files, path)
            if place is None or place.is_symlink() or place.exists():
                continue
            is_file = path == target and not source.is_dir()
            (place.touch if is_file else place.mkdir)()
            made[path] = hashlib.sha256().hexdigest() if is_file else FOLDER
    return made


def _record(data: DataFolder, name: str) -> Path:
    return data.path / "runs" / f"{name}.json"


def _owning(data: DataFolder, name: str, timeout: float = -1) -> FileLock:
    return FileLock(data.path / "runs" / f"{name}.lock", timeout)


def _watched(pending: _Pending) -> list[str]:
    """Return our own paths, outside the mounts. A new file that is empty shows only in its folder's time."""
    return [path for path in pending.ours if not _is_under(path, set(pending.mounted))]


def _is_under(path: str, folders: set[str]) -> bool:
    return path in folders or not folders.isdisjoint(_parents([path]))


def _copy_in(container: Container, session: Session, data: DataFolder) -> dict[str, str]:
    found = container_files.entries(data.files, lambda path: not session.is_mounted(path))
    sources = {
        path: source
        for path, source in found
        if not (session.is_mounted(path) or path in session.writable or SOFTWARE.match(path))
        and not _SCRATCH.match(path)
    }
    if not sources:
        return {}
    with tempfile.TemporaryFile(dir=data.path) as archive:
        copied = container_files.pack(sources, session.user, archive)
        archive.seek(0)
        container.put_for_user(archive)
    return copied


def _collect(runner: Runner, data: DataFolder, name: str) -> None:
    """Stop a container, copy its files out, and remove it. The caller holds the data folder's lock."""
    record = _record(data, name)
    if not record.exists():
        return
    pending, container = data_folder.read(_Pending, record), runner.container(name)
    if container.halt() == "ran" and (pending.copied or container.stamp(_watched(pending)) != pending.stamp):
        try:
            _copy_out(container, data, pending)
        except OSError as error:
            raise Unavailable(
                f"The run's files could not be copied to {data.files} ({error.strerror or error}). They are "
                f"safe in the container {name}. Correct that, and the project's next run copies them."
            ) from None
    container.remove()
    record.unlink()
    record.with_suffix(".lock").unlink(missing_ok=True)
    if not any(record.parent.glob("*.json")):  # Another run would lose its mounts with these.
        container_files.remove(data.files, pending.placeholders)


def _copy_out(container: Container, data: DataFolder, pending: _Pending) -> None:
    changes = {path: kind for path, kind in container.changes().items() if kind != "deleted"}
    mounted = set(pending.mounted)
    # A copy of one of these folders would include the mounts in it.
    frame = {*pending.ours, *_parents(mounted)}
    parents = {posixpath.dirname(path) for path in changes}
    record = data.record()
    for path, kind in sorted(changes.items()):
        parent = posixpath.dirname(path)
        is_part_of_another = changes.get(parent) == "added" and parent not in frame
        if is_part_of_another or path in frame or _SCRATCH.match(path) or _is_under(path, mounted):
            continue
        is_software = bool(SOFTWARE.match(path))
        if is_software and _SOFTWARE_SCRATCH.search(path):
            continue
        # The engine's listing is JSON, and cannot hold other bytes. The parent's tar can.
        is_garbled = "\ufffd" in path
        if kind == "changed" and (path in parents or is_garbled or container.file_size(path) is None):
            continue
        top = data.path / "software" if is_software else data.files
        top.mkdir(exist_ok=True)
        if is_garbled:
            with container.archive(parent) as stream:
                container_files.unpack(
                    stream,
                    top,
                    posixpath.dirname(parent),
                    pending.copied,
                    lambda found: _is_under(_as_listed(found), {path}),  # noqa: B023 - It is used at once.
                )
            continue
        with container.archive(path) as stream:
            container_files.unpack(stream, top, parent, pending.copied)
        if not is_software and container_files.is_folder(top / path[1:]) and path not in record.folders:
            record.folders.append(path)
    gone = {path: held for path, held in pending.copied.items() if _as_listed(path) not in changes}
    container_files.remove(data.files, gone)
    data.save(record)


def _as_listed(path: str) -> str:
    return re.sub("[\udc80-\udcff]", "\ufffd", path)
