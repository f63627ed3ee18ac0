"""Writes down a selection as the content of a stack file."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dlstrata.ecosystem.system import locale
from dlstrata.planning.plan import Selection
from dlstrata.project.facts import Declared
from dlstrata.redaction import without_login
from dlstrata.stacks import loader
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.schema import Layer
from dlstrata.versions import exact_pin


def make(
    selection: Selection,
    packages: Sequence[Declared],
    system: Sequence[str] = (),
    beside: Path | None = None,
) -> dict[str, Any]:
    """Return the stack file's content. For a file that others will get, paths are relative to `beside`."""

    def located(path: Path) -> str:
        return Path(os.path.relpath(path, beside)).as_posix() if beside else str(path)

    image, parent = selection.image, selection.image.file
    inherited = parent.stack.layers.get("packages", Layer()).pypi
    pypi: dict[str, str | bool] = {}
    git, wheels = {}, []
    for one in sorted(packages, key=lambda one: one.name):
        if is_wheel(one):
            wheels.append(located(selection.project / one.origin))
        elif one.origin:
            git[one.name] = without_login(one.origin)
        else:
            pypi[one.name] = one.specifier or "*"
        if one.origin and one.name in inherited:
            pypi[one.name] = False
    extras = {one.name: list(one.extras) for one in packages if one.extras and one.name in pypi}
    added: dict[str, Any] = {
        "pypi": pypi,
        "git": git,
        "wheels": wheels,
        "extras": extras,
        "compiler": selection.compiler,
    }
    added["dated_pins"] = any(exact_pin(one.specifier) for one in packages)
    if selection.pytorch:
        # The code decides these two. A package that caps them may not move them.
        vision = next((one.specifier for one in packages if one.name == "torchvision"), None)
        added["override"] = {"torch": "*", "torchvision": vision or f"=={selection.pytorch.torchvision}"}
    named = {name for one in selection.system if one.name == "locales" for name in one.extras}
    locales = sorted(filter(locale, named)) if "locales" in system else []
    system_layer = (
        {"system": {"apt": list(system), **({"locales": locales} if locales else {})}} if system else {}
    )
    # Unused layers are dropped, so that their pins do not restrict the project's packages.
    unused = [name for name in parent.stack.layers if name not in (*image.layers, "compiler", "cuda")]
    return {
        "format": 1,
        "extends": parent.stack.name if parent.shipped else located(parent.path),
        "backend": selection.backend,
        **({"as_of": selection.as_of} if selection.as_of and not parent.stack.as_of else {}),
        **({"channels": selection.channels} if selection.channels and beside else {}),
        **({"setup": [one.command for one in selection.setup]} if selection.setup and beside else {}),
        **({"pytorch": selection.pytorch.behaves_as} if selection.pytorch and beside else {}),
        "layers": {
            **({"pytorch": {}} if "pytorch" in image.layers else {}),
            **dict.fromkeys(unused, False),
            **system_layer,
            "packages": {k: v for k, v in added.items() if v},
        },
    }


def load(path: Path, selection: Selection, parent: StackFile) -> StackFile:
    """Load a stack file that `make` gave the content of. Logins are in no file, and are put back here."""
    cloned = [one for one in selection.packages if "://" in one.origin]
    public_only = parent.public_only.difference(one.name for one in cloned)
    file = loader.load_with(path, parent.parents, parent.project)
    return replace(
        file.with_git({**parent.git_sources, **{one.name: one.origin for one in cloned}}),
        public_only=public_only.union(one.name for one in cloned if not one.is_users),
    )


def is_wheel(one: Declared) -> bool:
    return "://" not in one.origin and one.origin.lower().endswith(".whl")
