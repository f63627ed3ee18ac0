"""Locks what each source package needs in order to build. Its setup.py is read, and never run here."""

import re
from collections.abc import Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from dlstrata import files
from dlstrata.downloads import archives, requirements
from dlstrata.downloads.store import Store
from dlstrata.ecosystem import compatibility, imports
from dlstrata.ecosystem.conda import FROM_CONDA_FORGE
from dlstrata.frameworks import BY_PACKAGE
from dlstrata.locking import resolver
from dlstrata.locking.conflicts import Conflict
from dlstrata.stacks.lockfile import Package, importable
from dlstrata.stacks.schema import Stack

_IN_THE_BUILDER = {"python", "keras", "numpy"}  # The layers under the stage that builds a wheel.
_IMPORT = re.compile(r"^[ \t]*(?:from|import)[ \t]+([\w.]+)", re.MULTILINE)
_NOT_FOR_BUILDING = {"pypandoc", "sphinx", "pytest", "nose", "ipython", "keras", *BY_PACKAGE}
_NOT_FOR_BUILDING = (_NOT_FOR_BUILDING | FROM_CONDA_FORGE) - {"torch"}
_OLD_SETUPTOOLS = "setuptools==44.1.1"  # Later ones dropped `Feature` and `use_2to3`.


def add(
    stack: Stack, python: str, added: list[Package], pinned: list[Package], store: Store
) -> list[Package]:
    """Return the added packages, each source package with its `built_with`, and then those build needs."""
    present = importable(p for p in pinned if _IN_THE_BUILDER.intersection(p.layers))
    # The image lends its own PyTorch to a build, since an extension loads with no other.
    present |= importable(p for p in pinned if p.name == "torch" and "pytorch" in p.layers)
    chosen = {package.name: package for package in added}
    tools: dict[str, Package] = {}
    for source in (package for package in added if package.is_source):
        others = {name: package for name, package in chosen.items() if package is not source}
        needed = _resolve(stack, python, source, present, others, store)
        chosen[source.name] = source.model_copy(update={"built_with": [p.file for p in needed]})
        tools |= {p.file: p for p in needed if p is not present.get("torch")}
    build = {"use": "build", "layers": ["packages"], "needs": [], "built_with": []}
    return [*chosen.values(), *(tools[file].model_copy(update=build) for file in sorted(tools))]


def _resolve(
    stack: Stack,
    python: str,
    source: Package,
    present: dict[str, Package],
    added: dict[str, Package],
    store: Store,
) -> list[Package]:
    """Return what the build must have, each after what it needs."""
    wanted, pinned = [], {name: package for name, package in present.items() if name not in added}
    for need in _needs(store.path(source), source, python):
        if need.name == "torch" and "torch" not in pinned:
            continue
        held = added.get(need.name) or pinned.get(need.name)
        if held and not compatibility.fits(held.version, str(need.specifier)):
            if need.name in ("setuptools", "wheel", "cython"):
                pinned.pop(need.name, None)
                added = {name: package for name, package in added.items() if name != need.name}
            else:
                # An extension is built on the very NumPy that it will run with.
                need.specifier = SpecifierSet()
        wanted.append(need)
    try:
        found = resolver.resolve(stack, python, wanted, pinned, added, store)
    except Conflict as conflict:
        raise Conflict(f"{source.file} cannot be built. {conflict}", {source.name}) from None
    found.pop(source.name, None)
    try:
        order = list(
            TopologicalSorter({name: sorted(found[name][1]) for name in sorted(found)}).static_order()
        )
    except CycleError:
        order = sorted(found)
    used = {*order, *(need.name for need in wanted)}
    lent = [pinned["torch"]] if "torch" in used and "torch" in pinned else []
    return lent + [found[name][0] for name in order if name in found]


def _needs(archive: Path, source: Package, python: str) -> Iterator[Requirement]:
    for text in dict.fromkeys(_stated(archive, source)):
        need = requirements.lenient(text.replace("oldest-supported-numpy", "numpy"))
        if need and requirements.applies(need, python):
            name = canonicalize_name(need.name)
            need.name, need.marker = compatibility.ALIASES.get(name, name), None
            if need.name not in {source.name, *_NOT_FOR_BUILDING} and not compatibility.is_built_in(
                name, python
            ):
                yield need


def _stated(archive: Path, source: Package) -> Iterator[str]:
    texts, paths = archives.descriptions(archive, source.file), set(archives.names(archive))
    script = texts.get("setup.py", "")
    yield from (text for _, text in requirements.from_setup(script, "setup_requires"))
    with suppress(ValueError, KeyError, TypeError):
        yield from map(str, files.parse_toml(texts["pyproject.toml"])["build-system"]["requires"])
    with suppress(ValueError, KeyError):
        yield from files.parse_ini(texts["setup.cfg"])["options"]["setup_requires"].splitlines()
    # Before those lists existed, a setup.py just imported what it needed.
    own = {path.split("/")[1].removesuffix(".py") for path in paths if "/" in path}
    modules = _IMPORT.findall(script)
    yield from (imports.package(module) or "" for module in modules if module.partition(".")[0] not in own)
    if own & {module.partition(".")[0] for module in modules} - {
        "versioneer",
        "ez_setup",
        "distribute_setup",
    }:
        yield from archives.requirements(archive, source.file)
    if any(path.endswith(".pyx") and not {path[:-3] + "c", path[:-3] + "cpp"} & paths for path in paths):
        yield "cython"
    if re.search(r"\bFeature\b|use_2to3", script):
        yield _OLD_SETUPTOOLS
