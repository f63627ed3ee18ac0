"""Turns a project's needs into a stack file with a lock: in the store, or with --save in the project."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w
from filelock import FileLock

from dlstrata import files, paths
from dlstrata.downloads import mirrors
from dlstrata.downloads.store import sha256_of
from dlstrata.errors import BadInput
from dlstrata.locking import lock
from dlstrata.locking.resolver import Conflict
from dlstrata.progress import Progress
from dlstrata.project.facts import Declared
from dlstrata.project.request import SAVED, Request
from dlstrata.project.run_plan import RunPlan, requirement
from dlstrata.stacks import loader
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.schema import Layer
from dlstrata.stacks.variant import Variant

_HEAD = "# `dlstrata run` uses this stack. After a change: dlstrata lock --stack dlstrata.toml\n"


def relock(request: Request, progress: Progress) -> None:
    """For --save: bring the lock of an existing dlstrata.toml up to date, and never overwrite the file."""
    path = request.project / SAVED
    lock.refuse_newer(loader.lock_path_of(path))  # Before any resolving, which takes time.
    if not path.exists():
        return
    if request.stack or request.packages or request.without:
        raise BadInput(f"{path} exists, and may hold your edits. Change it, or delete it to save again.")
    lock.update(loader.load(path), progress)


def resolve(plan: RunPlan, image: Variant, save: bool, progress: Progress) -> Variant:
    """Return `image` with the plan's packages locked on top of it."""
    wheels = [plan.project / one.origin for one in plan.packages if _is_wheel(one)]
    if missing := [path for path in wheels if not path.is_file()]:
        raise BadInput(
            f"The wheel {missing[0]} does not exist. Put it there, or leave it out with --without."
        )
    inputs = [
        _table(plan, image, plan.packages),
        image.file.stack.model_dump(),
        sorted(plan.guessed),
        [sha256_of(path) for path in (image.file.lock_path, *wheels)],
    ]
    folder = paths.cache() / "projects" / hashlib.sha256(json.dumps(inputs, default=str).encode()).hexdigest()
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "busy"):
        file, dropped = _lock(folder / SAVED, plan, image, progress)
    for one in plan.packages:
        if one.name in dropped:
            progress.note(f"{requirement(one)} does not fit {image.file.stack.name}, and is left out.")
    return replace(image, file=_save(plan, image, file, progress) if save else file)


def _lock(path: Path, plan: RunPlan, image: Variant, progress: Progress) -> tuple[StackFile, set[str]]:
    """Lock the packages. Return the stack, and the guessed packages that had to be dropped."""
    record = path.with_name("dropped")
    dropped = set(files.read_text(record).split()) if loader.lock_path_of(path).exists() else set()
    while True:
        packages = [one for one in plan.packages if one.name not in dropped]
        files.write_text(path, tomli_w.dumps(_table(plan, image, packages)))
        files.write_text(record, " ".join(dropped))
        file = loader.load_with(path, image.file.parents)
        try:
            lock.lock_if_stale(file, progress)
            return file, dropped
        except Conflict as conflict:
            blamed = sorted((one for one in packages if one.name in conflict.names), key=lambda one: one.name)
            guess = next((one for one in blamed if one.name in plan.guessed), None)
            if guess is None:
                places = "".join(f"\n  {one.evidence}" for one in blamed)
                raise BadInput(
                    f"{conflict}\nAsked for in:{places or ' a dependency'}\n"
                    "--packages NAME==VERSION replaces a request, and --without NAME drops it."
                ) from None
            dropped.add(guess.name)


def _save(plan: RunPlan, image: Variant, locked: StackFile, progress: Progress) -> StackFile:
    path, names = plan.project / SAVED, {package.pypi_name for package in locked.lock().packages}
    lock.refuse_newer(loader.lock_path_of(path))
    kept = [one for one in plan.packages if one.name in names]
    table = _table(plan, image, kept, plan.project)
    # These are written down, so that a later run can tell them from requirements that are new.
    if left_out := {*plan.left_out, *(one.name for one in plan.packages)} - names:
        table["layers"]["packages"].setdefault("pypi", {}).update(dict.fromkeys(sorted(left_out), False))
    # The lock goes first, since a stack file without one would stop the next run.
    files.write_text(loader.lock_path_of(path), files.read_text(locked.lock_path))
    files.write_text(path, _HEAD + tomli_w.dumps(table))
    file = loader.load_with(path, locked.parents)
    lock.lock_if_stale(file, progress)
    progress.note(f"Saved {file.path} and its lock. Commit both.")
    return file


def _table(
    plan: RunPlan, image: Variant, packages: Sequence[Declared], beside: Path | None = None
) -> dict[str, Any]:
    """Return the stack file's content. For a file that others will get, paths are relative to `beside`."""

    def located(path: Path) -> str:
        return Path(os.path.relpath(path, beside)).as_posix() if beside else str(path)

    parent = image.file
    inherited = parent.stack.layers.get("packages", Layer()).pypi
    pypi: dict[str, str | bool] = {}
    git, wheels = {}, []
    for one in sorted(packages, key=lambda one: one.name):
        if _is_wheel(one):
            wheels.append(located(plan.project / one.origin))
        elif one.origin:
            git[one.name] = mirrors.without_login(one.origin) if beside else one.origin
        else:
            pypi[one.name] = one.specifier or "*"
        if one.origin and one.name in inherited:
            pypi[one.name] = False
    added = {"pypi": pypi, "git": git, "wheels": wheels}
    # Unused layers are dropped, so that their pins do not restrict the project's packages.
    unused = [name for name in parent.stack.layers if name not in (*image.layers, "compiler", "cuda")]
    return {
        "format": 1,
        "extends": parent.stack.name if parent.shipped else located(parent.path),
        "backend": plan.backend,
        **({"as_of": plan.as_of} if plan.as_of and not parent.stack.as_of else {}),
        "layers": {**dict.fromkeys(unused, False), "packages": {k: v for k, v in added.items() if v}},
    }


def _is_wheel(one: Declared) -> bool:
    return one.origin.lower().endswith(".whl")
