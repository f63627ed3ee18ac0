"""Runs a --setup command when its result is missing or stale, and keeps what it changed as a layer."""

import hashlib
import json
import posixpath
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from filelock import FileLock

from dlstrata.build import marks, usage
from dlstrata.downloads.store import sha256_of
from dlstrata.engine import Engine
from dlstrata.paths import HOME
from dlstrata.planning.plan import Plan, Setup
from dlstrata.progress import Progress
from dlstrata.project import tree
from dlstrata.runners.interface import Runner, Session
from dlstrata.running import container_files, data_folder, outputs, setup_numpy, standalone
from dlstrata.running.build_image import BuiltImage, with_settings
from dlstrata.running.data_folder import DataFolder
from dlstrata.stacks.lockfile import importable_versions

# The command runs as the user, whose project it writes in, and must still be able to install things.
_WRITABLE = ("/opt/conda/bin", "/opt/conda/share", "/usr/local/bin", "/usr/local/lib")
_BUILD_FILE = re.compile(
    r"setup\.(py|cfg)|pyproject\.toml|manifest\.in|(gnu)?makefile(\..*)?|cmakelists\.txt|configure(\.ac)?"
    r"|.*\.(c|cc|cpp|cxx|h|hh|hpp|cu|cuh|pyx|pxd|pxi|f|f90|i|mk|cmake|proto)"
)
_INSTALLED_FILE = re.compile(r".*\.(pyw?|whl|zip|gz|tgz|bz2|egg)|.*requirements.*\.txt")
_LARGEST_HASHED = 10_000_000
_MOST_WITNESSES = 100

_Stats = dict[str, tuple[int, int, int]]  # A file's inode, size and time of last change, by its path.


class _Done(data_folder.Stored):
    image: str
    inputs: str
    installed: list[str]  # The names of the project's files that also turned up in the image.
    made: list[str]  # The files that the command added to the project.
    witnesses: _Stats  # Some of the project's files. A new clone has none of them.
    kept: list[str] = []  # Some of the files that it added to the container's home, which no image holds.


@dataclass(frozen=True)
class SetUp:
    built: BuiltImage  # It holds the commands' layers, if they all succeeded.
    status: int = 0
    output: str = ""  # The end of the failed command's output.
    made: tuple[str, ...] = ()  # What they added to the project.
    kept: tuple[str, ...] = ()


def run_all(
    engine: Engine, runner: Runner, session: Session, built: BuiltImage, data: DataFolder, progress: Progress
) -> SetUp:
    """Run those of the plan's setup commands that need it, and put the project's settings on top."""
    session, results = replace(session, image=built.bare), {}
    for setup in built.plan.selection.setup:
        done, status, output = _once(engine, runner, session, setup, built, data, progress)
        if done is None:
            return SetUp(built, status, output)
        session, results[setup.command] = replace(session, image=done.image), done
    if not results:
        return SetUp(built)
    return SetUp(
        with_settings(engine, built, session.image, {command: one.made for command, one in results.items()}),
        made=tuple(path for one in results.values() for path in one.made),
        kept=tuple(path for one in results.values() for path in one.kept),
    )


def _once(
    engine: Engine,
    runner: Runner,
    session: Session,
    setup: Setup,
    built: BuiltImage,
    data: DataFolder,
    progress: Progress,
) -> tuple[_Done | None, int, str]:
    """Return the record of the new image, the command's exit status, and the end of its output."""
    plan, image = built.plan, built.image
    mounts = [target for _, target, _ in plan.container.mounts]
    key = _hash([session.image, session.user, setup.command, session.workdir, data.path.name])
    tag, record = marks.SET_UP + key[:12], data.path / "setup" / f"{key[:12]}.json"
    record.parent.mkdir(exist_ok=True)
    usage.hold(engine, tag, project=plan.project)
    with FileLock(record.with_suffix(".lock")):
        before, kept = _stats(plan, mounts), engine.image(tag)
        done = data_folder.read(_Done, record) if record.exists() else None
        if kept and done and done.image == kept.id and _is_current(done, setup, plan, before):
            return done, 0, ""
        progress.note(f"Setting up: {setup.command}")
        record.unlink(missing_ok=True)
        writable = {**session.writable, **dict.fromkeys(install_folders(image.file.stack.python), 0o777)}
        step = replace(session, command=["sh", "-c", setup.command], writable=writable)
        step = replace(step, interactive=False, terminal=False, port=None, relayed={})
        step = outputs.with_kept(runner, step, data)
        outputs.make_mount_points(step, data)
        at_home = _at_home(data)
        with runner.create(step) as container:
            status, output = container.run(step)
            if status == 0:
                written = container.changes()
                held = importable_versions(image.file.lock().in_layers(image.layers))
                setup_numpy.check(setup.command, written, held)
                container.prepare_commit(step)
                engine.commit(container.name, tag, {marks.TAG_LABEL: tag}, variables=())
        new = engine.image(tag)
        if status or new is None:
            progress.note(f"The setup command exited with {status}, so it will run again next time.")
            return None, status or 1, output
        fetched_by = _hash([data.path.name, setup.command, session.workdir])[:12]
        usage.note_setup(engine, tag, "" if session.network == "none" else fetched_by)
        usage.note_growth(engine)
        if kept:
            standalone.remove_above(engine, kept.id)
            engine.remove_image(kept.id)
        after = _stats(plan, mounts)
        installed = {posixpath.basename(path) for path in written} & set(map(posixpath.basename, after))
        done = _Done(
            image=new.id,
            inputs=_inputs(setup, plan, after, installed),
            installed=sorted(installed),
            made=sorted(after.keys() - before.keys()),
            witnesses=dict(list(after.items())[:_MOST_WITNESSES]),
            kept=sorted(_at_home(data) - at_home)[:_MOST_WITNESSES],
        )
        data_folder.write(record, done)
    return done, 0, ""


def _at_home(data: DataFolder) -> set[str]:
    """List the files in the container's home, but for the caches of pip and the like."""
    found = container_files.entries(
        data.files, lambda path: path == "/home" or (path.startswith(HOME) and path != f"{HOME}/.cache")
    )
    return {
        path
        for path, source in found
        if path.startswith(f"{HOME}/") and not container_files.is_folder(source)
    }


def install_folders(python: str) -> list[str]:
    return [*_WRITABLE, f"/opt/conda/lib/python{python}/site-packages"]


def _is_current(done: _Done, setup: Setup, plan: Plan, now: _Stats) -> bool:
    is_same_clone = not done.witnesses or any(now.get(p) == found for p, found in done.witnesses.items())
    has_results = all(path in now or _on_host(plan, path).exists() for path in done.made)
    return is_same_clone and has_results and _inputs(setup, plan, now, set(done.installed)) == done.inputs


def _stats(plan: Plan, mounts: Collection[str]) -> _Stats:
    """List the files of the project, and of the user's mounts, by their paths in the container."""
    found: _Stats = {}
    for target in mounts:
        source = _on_host(plan, target)
        if source == plan.project and found:  # It is mounted a second time, under its name.
            continue
        listed = ((f"{target}/{name}", entry) for name, entry in tree.entries(source))
        for path, entry in listed if source.is_dir() else [(target, source)]:
            with suppress(OSError):
                if not entry.is_symlink() and entry.is_file():
                    stat = entry.stat()
                    found[path] = (stat.st_ino, stat.st_size, stat.st_ctime_ns)
    return found


def _on_host(plan: Plan, path: str) -> Path:
    return plan.container.on_host(path) or plan.project


def _inputs(setup: Setup, plan: Plan, stats: _Stats, installed: Collection[str]) -> str:
    """Hash the files that the command may have read. What training writes must not be among them."""
    contents = {}
    for path, stat in stats.items():
        name = posixpath.basename(path)
        is_in_a_package = _INSTALLED_FILE.fullmatch(name) and any(
            PurePosixPath(path).is_relative_to(folder) for folder in setup.packages
        )
        if path in setup.files or name in installed or is_in_a_package or _BUILD_FILE.fullmatch(name.lower()):
            with suppress(OSError):
                contents[path] = sha256_of(_on_host(plan, path)) if stat[1] < _LARGEST_HASHED else str(stat)
    return _hash(sorted(contents.items()))


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
