"""Loads a project's dlstrata.toml. It is a stranger's file, unless the user names it with --stack."""

import os
from dataclasses import replace
from pathlib import Path

from dlstrata import confinement
from dlstrata.errors import BadInput
from dlstrata.planning.request import SAVED, Request
from dlstrata.project import allowed_sources
from dlstrata.stacks import loader
from dlstrata.stacks.loader import StackFile


def exists(request: Request) -> bool:
    return os.path.lexists(request.project / SAVED)


def is_named(request: Request) -> bool:
    """Tell whether --stack names the project's own file."""
    return request.stack is not None and str(request.stack.path) == os.path.realpath(request.project / SAVED)


def load(request: Request) -> StackFile | None:
    """Return the project's stack, or None if it has none or the request names another."""
    if request.stack or not exists(request):
        return request.stack if is_named(request) else None
    path = request.project / SAVED
    try:
        file = loader.load(confinement.file(request.project, SAVED), request.project)
    except ValueError as error:
        raise BadInput(f"{path} cannot be used: {error}. Delete it. {cure(path)}") from None
    if found := problem(file, request.project):
        raise BadInput(f"{path} names {found}. {cure(path)}")
    upstream = file.stack.upstream
    if (request.base or "").lower() == "nvidia" and upstream and not upstream.startswith("nvidia/cuda:"):
        raise BadInput(f"{path} names the base {upstream}. If you trust it, give: --base {upstream}")
    return replace(file, public_only=frozenset(file.git_sources))


def problem(file: StackFile, project: Path) -> str | None:
    """Return the first thing in a stack that only the user may name."""
    wheels = [Path(wheel).absolute() for layer in file.stack.layers.values() for wheel in layer.wheels]
    for path in (*file.own_ancestors, *wheels):
        try:
            confinement.inside(project, path)
        except ValueError as error:
            return f"{path}, but {error}"
    for name, source in file.git_sources.items():
        if found := allowed_sources.git_problem(source):
            return f"a repository for {name}, but {found}"
    return None


def cure(path: Path) -> str:
    return f"If you trust that file, give: --stack {path}"
