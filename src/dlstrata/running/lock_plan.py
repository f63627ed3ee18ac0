"""Turns a project's needs into a stack file with a lock: in the store, or with --save in the project."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace

import tomli_w
from filelock import FileLock

from dlstrata import files, paths
from dlstrata.build import base_image
from dlstrata.downloads.store import sha256_of
from dlstrata.ecosystem import compatibility
from dlstrata.errors import BadInput
from dlstrata.locking import lock
from dlstrata.planning import saved_stack
from dlstrata.planning.plan import RunPlan
from dlstrata.planning.request import SAVED, Request
from dlstrata.progress import Progress
from dlstrata.project.facts import Declared
from dlstrata.running import lock_packages, lock_system, required_hashes, stack_table
from dlstrata.stacks import loader
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.lockfile import importable
from dlstrata.stacks.variant import Variant

_RECORD_FORMAT = 2  # Earlier records may hold what a login page made of a package, and are not used.
_HEAD = "# `dlstrata run` uses this stack. After a change: dlstrata lock --stack dlstrata.toml\n"


def relock(request: Request, progress: Progress) -> None:
    """For --save: bring the lock of an existing dlstrata.toml up to date, and never overwrite the file."""
    path = request.project / SAVED
    lock.refuse_newer(loader.lock_path_of(path), request.project)  # Before any resolving, which takes time.
    if not saved_stack.exists(request):
        return
    file = saved_stack.load(request)
    adds = request.packages or request.without or request.system or request.setup
    if (
        file is None
        or adds
        or request.as_of not in (None, file.stack.as_of)
        or request.channels not in (None, file.stack.channels)
    ):
        raise BadInput(f"{path} exists, and may hold your edits. Change it, or delete it to save again.")
    if "system" in file.stack.layers:
        base_image.learn_apt_mirror(progress)
    lock.update(file, progress)


def resolve(
    plan: RunPlan, image: Variant, save: bool, progress: Progress, unbuildable: str | None = None
) -> Variant:
    """Return `image` with the plan's packages locked on top. `unbuildable` is a file to do without."""
    wheels = [plan.project / one.origin for one in plan.packages if stack_table.is_wheel(one)]
    if missing := [path for path in wheels if not path.is_file()]:
        raise BadInput(
            f"The wheel {missing[0]} does not exist. Put it there, or leave it out with --without."
        )
    inputs = [
        stack_table.make(plan, image, plan.packages, [one.name for one in plan.system]),
        image.file.stack.model_dump(),
        sorted(plan.guessed | plan.left_out),
        image.base,
        [one.hashes for one in plan.hashed],
        _RECORD_FORMAT,
        *([sorted(plan.withheld)] if plan.withheld else []),
        [sha256_of(path) for path in (image.file.lock_path, compatibility.TABLE, *wheels)],
    ]
    folder = paths.cache() / "projects" / hashlib.sha256(json.dumps(inputs, default=str).encode()).hexdigest()
    (folder / "python").mkdir(parents=True, exist_ok=True)
    if "system" in image.file.stack.layers:
        base_image.learn_apt_mirror(progress)
    with FileLock(folder / "busy"):
        file, packages = lock_packages.lock(folder / "python" / SAVED, plan, image, progress, unbuildable)
        required_hashes.check(plan.hashed, file.lock(), progress)
        system = lock_system.names(plan, image, file, folder, progress)
        if system:
            table = stack_table.make(plan, image, packages, system)
            file = lock_system.lock(folder / SAVED, table, plan, file, progress)
    return replace(image, file=_save(plan, image, file, packages, system, progress) if save else file)


def _save(
    plan: RunPlan,
    image: Variant,
    locked: StackFile,
    packages: Sequence[Declared],
    system: Sequence[str],
    progress: Progress,
) -> StackFile:
    path = plan.project / SAVED
    lock.refuse_newer(loader.lock_path_of(path), plan.project)
    table = stack_table.make(plan, image, packages, system, plan.project)
    # These are written down, so that a later run can tell them from requirements that are new.
    installed = {*importable(locked.lock().packages), *(one.name for one in packages)}
    if left_out := {*plan.left_out, *(one.name for one in plan.packages)} - installed:
        table["layers"]["packages"].setdefault("pypi", {}).update(dict.fromkeys(sorted(left_out), False))
    text = _HEAD + tomli_w.dumps(table)
    files.encode(path, text)  # If it cannot be saved, no lock is left behind either.
    # The lock goes first, since a stack file without one would stop the next run.
    files.write_text(loader.lock_path_of(path), files.read_text(locked.lock_path))
    files.write_text(path, text)
    file = stack_table.load(path, plan, locked)
    lock.lock_if_stale(file, progress)
    progress.note(f"Saved {file.path} and its lock. Commit both.")
    if found := saved_stack.problem(file, plan.project):
        progress.note(f"It names {found}. So later runs need: --stack {file.path}")
    return file
