"""Resolves the packages layer on top of the pinned ones."""

from collections.abc import Collection, Mapping
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dlstrata import paths
from dlstrata.downloads import archives, requirements
from dlstrata.downloads.store import Store
from dlstrata.ecosystem import compatibility
from dlstrata.ecosystem.conda import FROM_CONDA_FORGE
from dlstrata.errors import BadInput, DlstrataError
from dlstrata.graphs import reachable
from dlstrata.locking import build_needs, conda_only, local_sources, moved_pytorch, moved_tensorflow, resolver
from dlstrata.locking.conflicts import Conflict
from dlstrata.progress import Progress
from dlstrata.stacks.lockfile import Package, importable, without_device
from dlstrata.stacks.schema import Stack


def add(
    stack: Stack, packages: list[Package], progress: Progress, public_only: Collection[str] = ()
) -> list[Package]:
    """Add the packages layer's PyPI packages, wheels and git revisions. A pin moves only if it must."""
    layer, store = stack.layers["packages"], Store(paths.cache(), progress)
    python = next(p.version for p in packages if p.name == "python" and p.layers[0] == "python")
    packages = moved_tensorflow.replace(stack, python, packages, store, progress)
    packages = moved_pytorch.replace(stack, python, packages, store)
    own = [local_sources.wheel(stack, Path(path), store) for path in layer.wheels]
    for name, source in layer.git.items():
        try:
            own.append(local_sources.revision(name, source, store, name in public_only))
        except DlstrataError as error:
            error.package = name
            raise
    pinned = {without_device(name): package for name, package in importable(packages).items()}
    for package in own:
        if old := pinned.get(without_device(package.name)):
            raise BadInput(
                f"{package.file} would replace {package.name} {old.version}, which the "
                f"stack pins. Leave it out, or change that pin in layers.{old.layers[0]}."
            )
    wanted = [
        Requirement(
            f"{without_device(name) if without_device(name) in pinned else name}"
            f"[{','.join(layer.extras.get(name, ()))}]{specifier}"
        )
        for name, specifier in layer.pypi.items()
    ]
    wanted += [Requirement(package.name) for package in own]
    channel = conda_only.Channel(stack, packages)
    added, ranges = _divide(stack, python, wanted, pinned, {p.name: p for p in own}, store, channel)

    def locked(name: str) -> str:
        return pinned[name].name if name in pinned and name not in added else name

    def entry(name: str, package: Package, needs: list[str]) -> Package:
        use = "moved" if name in pinned else "install"
        needs = sorted(set(map(locked, needs)) - {name})
        return package.model_copy(update={"needs": needs, "use": use, "layers": ["packages"]})

    new = [entry(name, package, needs) for name, (package, needs) in sorted(added.items())]
    try:
        apart, used = conda_only.Channel(stack, packages + new).resolve(ranges)
    except Conflict as conflict:
        conflict.names = reachable(
            conflict.names, {n: {p.name for p in new if n in p.needs} for n in added | ranges}
        )
        raise
    graph = {p.name: set(p.needs) for p in packages + new if p.in_main_prefix}
    # A moved TensorFlow is in its own layer, and stays out of an image without that backend.
    reached = reachable(
        [
            *added,
            *(name for name in used if without_device(name) != "tensorflow"),
            *(locked(r.name) for r in wanted if r.name != "tensorflow"),
        ],
        graph,
    )
    packages = [
        p.model_copy(update={"layers": list(dict.fromkeys([*p.layers, "packages"]))})
        if p.name in reached and p.in_main_prefix and p.pypi_name not in added
        else p
        for p in packages
    ]
    return packages + build_needs.add(stack, python, new, packages, store) + apart


def _divide(
    stack: Stack,
    python: str,
    wanted: list[Requirement],
    pinned: Mapping[str, Package],
    own: Mapping[str, Package],
    store: Store,
    channel: conda_only.Channel,
) -> tuple[dict[str, tuple[Package, list[str]]], dict[str, str]]:
    """Resolve PyPI's packages. Return them, and the ranges of those that are to come from conda-forge."""
    fixed = {*pinned, *own}
    from_conda = {r.name for r in wanted if r.name not in fixed and channel.serves(r.name, str(r.specifier))}
    while True:
        # What a package of PyPI needs may come from conda-forge too, which shows only as it is resolved.
        rest, doubtful = (
            [r for r in wanted if r.name not in from_conda],
            FROM_CONDA_FORGE - fixed - from_conda,
        )
        try:
            added = _resolve(stack, python, rest, pinned, own, store, from_conda)
        except Conflict as conflict:
            needed = doubtful.intersection(conflict.direct) - {r.name for r in rest}
            if not (more := set(filter(channel.has, needed))):
                raise
        else:
            sources = {name for name in doubtful.intersection(added) if added[name][0].is_source}
            ranges = _ranges(sources | from_conda, added, wanted, stack, python, store)
            if not (more := {name for name in sources if channel.serves(name, ranges[name])}):
                return added, {name: ranges[name] for name in from_conda}
        from_conda |= more


def _ranges(
    names: Collection[str],
    added: Mapping[str, tuple[Package, list[str]]],
    wanted: list[Requirement],
    stack: Stack,
    python: str,
    store: Store,
) -> dict[str, str]:
    """Return the range that the stack and the added packages allow for each of these names."""
    texts = [
        text
        for package, needs in added.values()
        if any(name in names for name in needs)
        for text in archives.requirements(store.path(package), package.file)
    ]
    stated = [
        need for need in map(requirements.lenient, texts) if need and requirements.applies(need, python)
    ]
    override = stack.layers["packages"].override
    needs = wanted + [
        Requirement(r.name + override.get(canonicalize_name(r.name), str(r.specifier))) for r in stated
    ]
    return {
        name: ",".join(str(r.specifier) for r in needs if canonicalize_name(r.name) == name and r.specifier)
        for name in names
    }


def _resolve(
    stack: Stack,
    python: str,
    wanted: list[Requirement],
    pinned: Mapping[str, Package],
    own: Mapping[str, Package],
    store: Store,
    elsewhere: Collection[str],
) -> dict[str, tuple[Package, list[str]]]:
    """Try with the pins as they are, and let them move only if that fails."""
    ranges = {name: compatibility.movable(name, stack.python) for name in pinned if name != "tensorflow"}
    movable = {name: range_ for name, range_ in ranges.items() if range_ is not None}
    # These are asked for too, so that what they need of each other holds after a move.
    related = [name for name in pinned if name in {*compatibility.RELEASES, *compatibility.BUILT_ON_NUMPY}]
    wanted = wanted + [Requirement(name) for name in related]
    overruled = {
        r.name: movable[r.name]
        for r in wanted
        if r.name in movable and not compatibility.fits(pinned[r.name].version, str(r.specifier))
    }
    try:
        return resolver.resolve(stack, python, wanted, pinned, own, store, overruled, elsewhere=elsewhere)
    except Conflict as conflict:
        if conflict.names.isdisjoint(movable):
            raise
    return resolver.resolve(stack, python, wanted, pinned, own, store, movable, elsewhere=elsewhere)
