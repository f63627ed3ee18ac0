"""Resolves the packages layer on top of the pinned ones."""

from pathlib import Path

from packaging.requirements import Requirement

from dlstrata import paths
from dlstrata.downloads.store import Store
from dlstrata.errors import BadInput
from dlstrata.graphs import reachable
from dlstrata.locking import local_sources, resolver
from dlstrata.progress import Progress
from dlstrata.stacks.lockfile import Package, importable
from dlstrata.stacks.schema import Stack


def add(stack: Stack, packages: list[Package], progress: Progress) -> list[Package]:
    """Add the packages layer's PyPI packages, wheels and git revisions. No pinned version changes."""
    layer, store = stack.layers["packages"], Store(paths.cache(), progress)
    own = [local_sources.wheel(stack, Path(path), store) for path in layer.wheels]
    own += [local_sources.revision(name, source, store) for name, source in layer.git.items()]
    pinned = importable(packages)
    for package in own:
        if package.name in pinned:
            raise BadInput(
                f"{package.file} would replace {package.name} {pinned[package.name].version}, which the "
                f"stack pins. Leave it out, or change that pin in layers.{pinned[package.name].layers[0]}."
            )
    wanted = [Requirement(name + spec) for name, spec in layer.pypi.items()]
    wanted += [Requirement(package.name) for package in own]
    python = next(p.version for p in packages if p.name == "python" and p.layers[0] == "python")
    added = resolver.resolve(stack, python, wanted, pinned, {p.name: p for p in own}, store)

    def locked(name: str) -> str:
        return pinned[name].name if name in pinned else name

    packages = packages + [
        package.model_copy(update={"needs": sorted(set(map(locked, needs)) - {name})})
        for name, (package, needs) in sorted(added.items())
    ]
    graph = {p.name: set(p.needs) for p in packages if p.in_main_prefix}
    reached = reachable([locked(r.name) for r in wanted], graph)
    return [
        p.model_copy(update={"layers": list(dict.fromkeys([*p.layers, "packages"]))})
        if p.name in reached and p.in_main_prefix
        else p
        for p in packages
    ]
