"""Writes a project's dlstrata.toml and its lock, for --save."""

from collections.abc import Sequence

import tomli_w

from dlstrata import files
from dlstrata.build import base_image
from dlstrata.errors import BadInput
from dlstrata.locking import lock
from dlstrata.planning import saved_stack
from dlstrata.planning.plan import Selection
from dlstrata.planning.request import SAVED, Request
from dlstrata.progress import Progress
from dlstrata.project.facts import Declared
from dlstrata.running import lock_system, stack_table
from dlstrata.stacks import loader
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.lockfile import importable

_HEAD = "# `dlstrata run` uses this stack. After a change: dlstrata lock --stack dlstrata.toml\n"


def relock(request: Request, progress: Progress) -> None:
    """Bring the lock of an existing dlstrata.toml up to date, and never overwrite the file."""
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
        or request.pytorch not in (None, file.stack.pytorch)
    ):
        raise BadInput(f"{path} exists, and may hold your edits. Change it, or delete it to save again.")
    if "system" in file.stack.layers:
        base_image.learn_apt_mirror(progress)
    lock.update(file, progress)
    lock_system.renew(file, progress)


def write(
    selection: Selection,
    locked: StackFile,
    packages: Sequence[Declared],
    system: Sequence[str],
    progress: Progress,
) -> StackFile:
    path = selection.project / SAVED
    lock.refuse_newer(loader.lock_path_of(path), selection.project)
    table = stack_table.make(selection, packages, system, selection.project)
    # These are written down, so that a later run can tell them from requirements that are new.
    installed = {*importable(locked.lock().packages), *(one.name for one in packages)}
    if left_out := {*selection.left_out, *(one.name for one in selection.packages)} - installed:
        table["layers"]["packages"].setdefault("pypi", {}).update(dict.fromkeys(sorted(left_out), False))
    text = _HEAD + tomli_w.dumps(table)
    files.encode(path, text)  # If it cannot be saved, no lock is left behind either.
    # The lock goes first, since a stack file without one would stop the next run.
    files.write_text(loader.lock_path_of(path), files.read_text(locked.lock_path))
    files.write_text(path, text)
    file = stack_table.load(path, selection, locked)
    lock.lock_if_stale(file, progress)
    progress.note(f"Saved {file.path} and its lock. Commit both.")
    if found := saved_stack.problem(file, selection.project):
        progress.note(f"It names {found}. So later runs need: --stack {file.path}")
    return file
