"""Gathers what helps to explain a failure of a project's command."""

import posixpath
from collections.abc import Mapping
from functools import cache

from dlstrata import confinement
from dlstrata.doctor.explanation import Context, Project, Script
from dlstrata.ecosystem.compatibility import fits
from dlstrata.paths import WORK
from dlstrata.planning.plan import Plan
from dlstrata.project import lfs, tree
from dlstrata.project.facts import Source
from dlstrata.running.build_image import BuiltImage
from dlstrata.stacks import lockfile

_LARGEST = 50_000_000


def versions_of(built: BuiltImage) -> dict[str, str]:
    file = built.image.file
    held = file.lock().in_layers(built.image.layers)
    versions = lockfile.importable_versions(held) | lockfile.versions(held, built.plan.selection.backend)
    return versions | {"python": file.stack.python}


def of(plan: Plan, versions: Mapping[str, str]) -> Context:
    return Context(
        versions,
        plan.selection.as_of,
        lambda: lfs.pointers(plan.project),
        plan.unbuilt,
        plan.own_modules,
        project_of(plan),
    )


def project_of(plan: Plan) -> Project:
    def read(path: str) -> bytes:
        try:
            return confinement.read(plan.project, path, _LARGEST)
        except (OSError, ValueError):
            return b""

    container = plan.container
    return Project(
        folder=str(plan.project),
        paths=cache(lambda: [path for path, _ in tree.entries(plan.project)]),
        read=read,
        scripts={source.path: _script(source) for source in plan.sources if source.lines is None},
        workdir=posixpath.relpath(container.workdir, WORK),
        command=container.command,
        variables=container.environment,
        mounted=[target for _, target, _ in container.mounts],
    )


def _script(source: Source) -> Script:
    ranges = (use.demand[1] for use in source.uses if use.on_load and use.demand[0] == "python")
    return Script(source.text, source.code, not all(fits("2.7", range_) for range_ in ranges))
