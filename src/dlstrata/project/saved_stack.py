"""Turns a project's needs into a stack file with a lock: in the store, or with --save in the project."""

import hashlib
import json
import os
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
from dlstrata.project.detect import SAVED, Detection, requirement
from dlstrata.project.facts import Declared
from dlstrata.stacks import loader
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.variant import Variant

_HEAD = "# `dlstrata run` uses this stack. After a change: dlstrata lock --stack dlstrata.toml\n"


def tailor(variant: Variant, found: Detection, save: bool, progress: Progress) -> Variant:
    """`variant` with the project's packages on top."""
    if save:
        lock.refuse_newer(loader.lock_path_of(found.project / SAVED))
    packages = dict(found.added.packages)
    wheels = [found.project / one.origin for one in packages.values() if _is_wheel(one)]
    if missing := [path for path in wheels if not path.is_file()]:
        raise BadInput(
            f"The wheel {missing[0]} does not exist. Put it there, or leave it out with --without."
        )
    inputs = [
        _table(variant, found, packages, None),
        variant.file.stack.model_dump(),
        sorted(found.added.guessed),
        [sha256_of(path) for path in (variant.file.lock_path, *wheels)],
    ]
    folder = paths.cache() / "projects" / hashlib.sha256(json.dumps(inputs, default=str).encode()).hexdigest()
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "busy"):
        file = _lock(folder / SAVED, variant, found, packages, progress)
    for name, guess in found.added.packages.items():
        if name not in packages:
            progress.note(f"{requirement(guess)} does not fit {variant.file.stack.name}, and is left out.")
    if save:
        kept = {name: one for name, one in packages.items() if name in {p.name for p in file.lock().packages}}
        # The lock first: a stack file with none would stop the next run.
        files.write_text(loader.lock_path_of(found.project / SAVED), files.read_text(file.lock_path))
        files.write_text(
            found.project / SAVED, _HEAD + tomli_w.dumps(_table(variant, found, kept, found.project))
        )
        file = loader.load_with(found.project / SAVED, file.parents)
        lock.lock_if_stale(file, progress)
        progress.note(f"Saved {file.path} and its lock. Commit both.")
    return replace(variant, file=file)


def _lock(
    path: Path, variant: Variant, found: Detection, packages: dict[str, Declared], progress: Progress
) -> StackFile:
    """Takes the guesses that do not resolve out of `packages`."""
    dropped = path.with_name("dropped")
    for name in files.read_text(dropped).split() if loader.lock_path_of(path).exists() else []:
        packages.pop(name, None)
    while True:
        files.write_text(path, tomli_w.dumps(_table(variant, found, packages, None)))
        files.write_text(dropped, " ".join(found.added.packages.keys() - packages.keys()))
        file = loader.load_with(path, variant.file.parents)
        try:
            lock.lock_if_stale(file, progress)
            return file
        except Conflict as conflict:
            blamed = [packages[name] for name in sorted(conflict.names & packages.keys())]
            guess = next((one for one in blamed if one.name in found.added.guessed), None)
            if guess is None:
                places = "".join(f"\n  {one.evidence}" for one in blamed)
                raise BadInput(
                    f"{conflict}\nAsked for in:{places or ' a dependency'}\n"
                    "--packages NAME==VERSION replaces a request, and --without NAME drops it."
                ) from None
            del packages[guess.name]


def _table(
    variant: Variant, found: Detection, packages: dict[str, Declared], beside: Path | None
) -> dict[str, Any]:
    """Paths are relative to `beside`, the folder of a file that others will get."""

    def located(path: Path) -> str:
        return Path(os.path.relpath(path, beside)).as_posix() if beside else str(path)

    parent = variant.file
    added: dict[str, Any] = {
        "pypi": {
            name: False if one.origin else one.specifier or "*" for name, one in sorted(packages.items())
        },
        "git": {name: one.origin for name, one in packages.items() if one.origin and not _is_wheel(one)},
        "wheels": [located(found.project / one.origin) for one in packages.values() if _is_wheel(one)],
    }
    inherited = parent.stack.layers.get("packages")
    added["pypi"] = {n: v for n, v in added["pypi"].items() if v or (inherited and n in inherited.pypi)}
    if beside:
        added["git"] = {name: mirrors.without_login(source) for name, source in added["git"].items()}
    # Unused layers go, so that their pins do not bind the project's packages.
    unused = [name for name in parent.stack.layers if name not in (*variant.layers, "compiler", "cuda")]
    return {
        "format": 1,
        "extends": parent.stack.name if parent.shipped else located(parent.path),
        "backend": found.choice.backend,
        **({"as_of": found.facts.day} if found.facts.day and not parent.stack.as_of else {}),
        "layers": {**dict.fromkeys(unused, False), "packages": {k: v for k, v in added.items() if v}},
    }


def _is_wheel(one: Declared) -> bool:
    return one.origin.lower().endswith(".whl")
