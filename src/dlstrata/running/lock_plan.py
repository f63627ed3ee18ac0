"""Turns a plan into a locked plan, in which every file of the image is known by its hash."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from dlstrata import paths, sharing
from dlstrata.build import base_image
from dlstrata.downloads.store import sha256_of
from dlstrata.ecosystem import compatibility, conda
from dlstrata.errors import BadInput
from dlstrata.escaping import one_line
from dlstrata.planning.plan import Plan, Selection
from dlstrata.planning.request import SAVED
from dlstrata.progress import Progress
from dlstrata.running import late_extras, lock_packages, lock_system, required_hashes, save, stack_table
from dlstrata.stacks import variant
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.lockfile import importable
from dlstrata.stacks.schema import Layer
from dlstrata.stacks.variant import Variant

_RECORD_FORMAT = 3  # Earlier records may lack Debian packages that the slim image needs, and are not used.


@dataclass(frozen=True)
class LockedPlan:
    plan: Plan
    image: Variant  # Its stack has the Python and Debian packages that could be had.


def lock(plan: Plan, progress: Progress, explains_versions: bool = True) -> LockedPlan:
    """Lock a plan, and tell the user what it holds."""
    plan = replace(plan, selection=lock_system.with_programs(plan.selection, progress))
    selection = plan.selection
    for warning in selection.warnings:
        progress.note(one_line(f"warning: {warning}"))
    locked = _locked(plan, progress, None)
    for move in selection.moves if explains_versions else ():
        progress.note(one_line(f"Taking {move}."))
    progress.note(_summary(selection, locked.image.file))
    if selection.runtime and explains_versions:
        progress.note(selection.runtime)
    return locked


def without(locked: LockedPlan, unbuildable: str, progress: Progress) -> LockedPlan:
    """Lock the same plan again, without the file of a source package that does not build."""
    return _locked(locked.plan, progress, unbuildable)


def _locked(plan: Plan, progress: Progress, unbuildable: str | None) -> LockedPlan:
    selection, image = plan.selection, plan.selection.image
    if selection.packages or selection.system or selection.compiler or selection.is_to_be_saved:
        image = replace(image, file=_with_additions(selection, progress, unbuildable))
    # Saving can lock again, so the final lock is checked too.
    required_hashes.check(selection.hashed, image.file.lock(), progress)
    file, extras = image.file, (*image.extras, *selection.late_extras)
    if selection.late_extras:
        saves = selection.saves and file.path.parent == selection.project
        file = late_extras.add(file, selection.late_extras, saves, progress)
    if selection.late_extras or selection.cuda == "excluded":
        backends, cpu_only = ",".join(image.backends), selection.cuda == "excluded"
        image = variant.choose(file, backends, ",".join(extras) or None, image.base, cpu_only)
    return LockedPlan(plan, image)


def _with_additions(selection: Selection, progress: Progress, unbuildable: str | None) -> StackFile:
    folder = _folder(selection)
    sharing.folder(folder / "python")
    if "system" in selection.image.file.stack.layers:
        base_image.learn_apt_mirror(progress)
    with FileLock(folder / "busy"):
        file, packages = lock_packages.lock(folder / "python" / SAVED, selection, progress, unbuildable)
        required_hashes.check(selection.hashed, file.lock(), progress)
        if system := lock_system.names(selection, file, folder, progress):
            table = stack_table.make(selection, packages, system)
            file = lock_system.lock(folder / SAVED, table, selection, file, progress)
    return save.write(selection, file, packages, system, progress) if selection.is_to_be_saved else file


def _folder(selection: Selection) -> Path:
    """Return the store's folder for the lock. It is named for all that the lock depends on."""
    image = selection.image
    wheels = [selection.project / one.origin for one in selection.packages if stack_table.is_wheel(one)]
    if missing := [path for path in wheels if not path.is_file()]:
        raise BadInput(
            f"The wheel {missing[0]} does not exist. Put it there, or leave it out with --without."
        )
    inputs = [
        stack_table.make(selection, selection.packages, [one.name for one in selection.system]),
        image.file.stack.model_dump(),
        sorted(selection.guessed | selection.left_out),
        image.base,
        [one.hashes for one in selection.hashed],
        _RECORD_FORMAT,
        *([sorted(selection.withheld)] if selection.withheld else []),
        [sha256_of(path) for path in (image.file.lock_path, compatibility.TABLE, conda.TABLE, *wheels)],
    ]
    name = hashlib.sha256(json.dumps(inputs, default=str).encode()).hexdigest()
    return sharing.own(paths.cache() / "projects") / name


def _summary(selection: Selection, file: StackFile) -> str:
    locked = importable(file.lock().packages)
    added = [locked[one.name] for one in selection.packages if one.name in locked]
    names = [f"{package.name} {package.version[:12]}" for package in added]
    packages = ", ".join([*names, *file.stack.layers.get("system", Layer()).apt])
    origin = SAVED if selection.is_saved else selection.image.file.stack.name
    return f"Using {origin} with {selection.backend}" + (f", and {packages}" if packages else "")
