"""Decides what each task of a job starts with: a copy of the project, and the mounts that all share."""

import os
import re
import shlex
import shutil
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from rich.filesize import decimal

from dlstrata import paths
from dlstrata.cluster.sweep import PLACEHOLDER
from dlstrata.errors import BadInput
from dlstrata.escaping import one_line
from dlstrata.paths import HOME, JOB_FOLDER, WORK
from dlstrata.planning import request as requests
from dlstrata.planning.plan import Plan
from dlstrata.planning.request import Mount, Request
from dlstrata.records import schema
from dlstrata.running import container_files, data_folder

MOST_BYTES, MOST_FILES = 1_000_000_000, 20_000
NEVER_COPIED = ("*.sif", "slurm-*.out")  # At the project's top.
# Of the files that `run` kept, a task gets only these. A checkpoint would give every seed the same start.
_DOWNLOADS = (
    *(f"{HOME}/{name}" for name in (".keras/datasets", ".keras/models", "nltk_data", "gensim-data")),
    *(f"{HOME}/{name}" for name in ("tensorflow_datasets", "scikit_learn_data", ".torch", ".cache/torch")),
    "/tmp/tfhub_modules",
)
_MOST_NAMED = 5


@dataclass(frozen=True)
class TaskFiles:
    copies: list[tuple[Path, str]]  # Each is a folder, and its place in the container.
    left_out: list[str]  # The paths in the container that are not copied.
    shared: list[Mount]
    own: list[tuple[str, str, bool]]  # Other places at which the task's own copy is mounted.

    def for_a_record(self) -> list[schema.Mount]:
        rows = [
            *((str(source), target, False, True) for source, target in self.copies),
            *((f"the task's {source}", target, read_only, True) for source, target, read_only in self.own),
            *((str(source), target, read_only, False) for source, target, read_only in self.shared),
        ]
        return [schema.Mount(source=s, target=t, read_only=ro, is_copy=is_copy) for s, t, ro, is_copy in rows]


def choose(request: Request, plan: Plan, inputs: Sequence[Mount] = ()) -> TaskFiles:
    """Divide the files into copies and mounts. The `inputs` are shared like the user's own mounts."""
    project = plan.project
    users = [mount for mount in requests.folders(request) if mount[:2] != (project, WORK)]
    users += inputs
    if any(target == WORK for _, target, _ in users):
        raise BadInput(
            f"Each task has its own {WORK}. Name that folder with --project, and not with --mount."
        )
    if os.path.lexists(project / ".git") and all(target != f"{WORK}/.git" for _, target, _ in users):
        users += [(project / ".git", f"{WORK}/.git", True)] if not (project / ".git").is_symlink() else []
    shared, own = list(users), []
    for source, target, read_only in plan.container.mounts:
        if target == WORK or (source, target, read_only) in users:
            continue
        if not source.is_relative_to(project) or source.is_relative_to(paths.cache()):
            shared.append((source, target, read_only))
            continue
        inside = PurePosixPath(WORK, source.relative_to(project))
        holders = [mount for mount in users if inside.is_relative_to(mount[1])]
        if holders:
            shared.append(
                (requests.on_host(str(inside), holders) or source, target, read_only or holders[-1][2])
            )
            continue
        own.append((str(inside), target, read_only))
        below = (mount for mount in users if PurePosixPath(mount[1]).is_relative_to(inside))
        shared += [
            (s, str(PurePosixPath(target, PurePosixPath(t).relative_to(inside))), ro) for s, t, ro in below
        ]
    ours = (path.resolve() for path in (paths.data(), paths.cache()))
    left_out = [target for _, target, _ in users]
    left_out += [f"{WORK}/{path.relative_to(project)}" for path in ours if project in path.parents]
    data = data_folder.find(project)
    kept = ((data and container_files.located(data.files, path), path) for path in _DOWNLOADS)
    copies = [
        (project, WORK),
        *((source, at) for source, at in kept if source and container_files.is_folder(source)),
    ]
    copies = [
        one for one in copies if not any(PurePosixPath(one[1]).is_relative_to(path) for path in left_out)
    ]
    return TaskFiles(copies, left_out, shared, own)


def check_sharing(given: Sequence[str], texts: Sequence[str], names: Sequence[str]) -> None:
    """Refuse a sweep whose tasks could write to the same file of a mount."""
    varying = [text for text in texts if not set(PLACEHOLDER.findall(text)).isdisjoint(names)]
    for text in given:
        target = (found := re.fullmatch(r".+?:(/[^:]*?)/*", text)) and found[1]
        if not target:  # It ends in :ro or :rw, or is refused later.
            continue
        relative = target.removeprefix(f"{WORK}/")
        under = (one for word in varying for one in re.findall(rf"(?<![\w-]){re.escape(relative)}/\S*", word))
        if not any(set(names) <= set(PLACEHOLDER.findall(one)) for one in under):
            raise BadInput(
                f"All tasks could write to the same files in --mount {text}. End it with :ro if they only "
                "read it, or with :rw if they keep their files apart."
            )


def check_size(files: TaskFiles) -> None:
    """Refuse a project that is too large to copy for each task, and name the mounts that cure that."""
    parts = sorted(
        (
            (*_size(source / name, f"{target}/{name}", files), source / name, f"{target}/{name}")
            for source, target in files.copies
            for name in copied(source, target, files)
        ),
        key=lambda part: max(part[0] / MOST_BYTES, part[1] / MOST_FILES),
    )
    size, count, cures = sum(part[0] for part in parts), sum(part[1] for part in parts), []
    while size > MOST_BYTES or count > MOST_FILES:
        its_size, its_count, source, target = parts.pop()
        size, count = size - its_size, count - its_count
        cures.append(one_line(f"  --mount {shlex.quote(f'{source}:{target}:ro')}"))
    if cures:
        more = [f"  and {len(cures) - _MOST_NAMED} more"] if len(cures) > _MOST_NAMED else []
        raise BadInput(
            "Each task gets a copy of the project, which may have up to "
            f"{decimal(MOST_BYTES, precision=0)} and {MOST_FILES:,} files. Move away what the job does not "
            "need, or let the tasks share the largest parts:\n"
            + "\n".join([*cures[:_MOST_NAMED], *more])
            + "\nThe command cannot write in those, so do not share its folder of checkpoints in this way."
        )


def _size(path: Path, target: str, files: TaskFiles) -> tuple[int, int]:
    """Return its bytes and files. The count stops once it is past a limit."""
    size, count, pending = 0, 0, [(path, target)]
    while pending and size <= MOST_BYTES and count + len(pending) <= MOST_FILES:
        path, target = pending.pop()
        found, count = path.lstat(), count + 1
        if stat.S_ISDIR(found.st_mode):
            pending += [(path / name, f"{target}/{name}") for name in copied(path, target, files)]
        else:
            size += found.st_size
    return size, count + len(pending)


def copied(folder: Path, target: str, files: TaskFiles) -> Iterator[str]:
    """Yield the names in a folder that a task gets a copy of."""
    with os.scandir(folder) as listing:
        for entry in listing:
            is_ours = target == WORK and any(fnmatchcase(entry.name, one) for one in NEVER_COPIED)
            is_ours |= entry.name.startswith(JOB_FOLDER)
            is_plain = entry.is_symlink() or entry.is_dir() or entry.is_file()
            if is_plain and not is_ours and f"{target}/{entry.name}" not in files.left_out:
                yield entry.name


def frozen(files: TaskFiles, top: Path) -> TaskFiles:
    """Copy the files under `top`, so that an edit while the job waits in the queue does not reach it."""
    copies = [(top / target[1:], target) for _, target in files.copies]
    pending = [(source, top / target[1:], target) for source, target in files.copies]
    while pending:
        source, copy, target = pending.pop()
        if container_files.is_folder(source):
            copy.mkdir(parents=True, exist_ok=True)
            pending += [(source / n, copy / n, f"{target}/{n}") for n in copied(source, target, files)]
        else:
            shutil.copy2(source, copy, follow_symlinks=False)
    return TaskFiles(copies, [], files.shared, files.own)
