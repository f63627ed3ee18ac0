"""Decides which packages to add to the stack for a project."""

import re
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from dlstrata.errors import BadInput
from dlstrata.project import knowledge
from dlstrata.project.facts import Declared, Evidence, Facts
from dlstrata.project.import_graph import Graph
from dlstrata.project.request import SAVED
from dlstrata.stacks.features import BACKENDS, EXTRA_PACKAGES

_OF_THE_STACK = {"python", "keras", "pygpu", *BACKENDS, *EXTRA_PACKAGES}
_STANDARD = {*sys.stdlib_module_names, *knowledge.PYTHON2_MODULES, "pkg_resources", "setuptools", "google"}
_STANDARD |= {
    "imp",
    "distutils",
    "cgi",
    "asyncore",
    "imghdr",
    "pipes",
    "parser",
    "__main__",
    "dlstrata_runtime",
}


@dataclass
class Additions:
    packages: dict[str, Declared] = field(default_factory=dict)
    guessed: set[str] = field(default_factory=set)  # the run goes on without those that do not resolve
    warnings: list[str] = field(default_factory=list)
    left_out: set[str] = field(default_factory=set)  # by the user's --without


def choose(facts: Facts, graph: Graph, held: Mapping[str, str], python: str) -> Additions:
    """Return the packages to add. `held` gives the versions of those that the stack has."""
    found = Additions()
    imported, required = _imports(facts, graph, python)
    by_package = {knowledge.PACKAGES.get(root, knowledge.package_name(root)): root for root in imported}
    declared: dict[str, list[Declared]] = {}
    for one in facts.declared:
        if not (knowledge.NEVER.fullmatch(one.name) or graph.is_own(one.name.replace("-", "_"))):
            declared.setdefault(one.name, []).append(one)

    for name, mentions in declared.items():
        if all(one.exported for one in mentions) and name not in by_package:
            continue
        if name in _OF_THE_STACK or (name in held and name != "lasagne"):
            found.warnings += _overruled(mentions, held.get(name))
        elif name not in knowledge.UNSERVED:
            found.packages[name] = _merged(mentions, found.warnings)
            if all(one.exported for one in mentions):
                found.guessed.add(name)

    found.warnings += _overruled([one for one in facts.declared if one.name == "python"], python)

    unknown = []
    for name, root in by_package.items():
        if name in held or name in found.packages or name in _OF_THE_STACK or root in knowledge.UNSERVED:
            continue
        if (root in knowledge.PACKAGES and root in required) or name == "lasagne":
            found.packages[name] = Declared(name, "", imported[root])
            found.guessed.add(name)
        elif root in required and not any(
            root.lower() in other.replace("-", "_") for other in (*held, *declared)
        ):
            unknown.append(str(imported[root]))
    if unknown:
        more = f", and {len(unknown) - 5} more" if len(unknown) > 5 else ""
        found.warnings.append(
            f"No known package provides {', '.join(unknown[:5])}{more}. Add them with --packages."
        )
    if "lasagne" in found.packages or "lasagne" in by_package:
        _choose_lasagne(facts, found, imported.get("lasagne"))
    return found


def compare_with_saved(wanted: Additions, locked: Mapping[str, str], left_out: Collection[str]) -> Additions:
    """Add nothing to a saved stack, but warn about what the project has asked for since it was saved."""
    warnings = []
    for name, one in wanted.packages.items():
        if name in locked and not _fits(one.specifier, locked[name]):
            warnings.append(f"{one.evidence} is overruled: {SAVED} has {name} {locked[name]}.")
        elif name not in locked and name not in left_out:
            warnings.append(
                f"{one.evidence} is not in {SAVED}, so it is not installed. "
                f"Add {name} under [layers.packages.pypi] there, and run again with --save. "
                f"To leave it out with no warning, write {name} = false."
            )
    return Additions(warnings=warnings)


def adjust(
    found: Additions, given: Sequence[Declared], without: Sequence[str], facts: Facts, held: Collection[str]
) -> Additions:
    """Apply --packages and --without."""
    packages = found.packages | {one.name: one for one in given}
    result = Additions(packages, found.guessed - {one.name for one in given}, list(found.warnings))
    for text in without:
        name = knowledge.PACKAGES.get(text, knowledge.package_name(text))
        if name in packages:
            result.left_out.add(name)
        elif name in held:
            result.warnings.append(f"--without {text} has no effect, because the stack itself has {name}.")
        elif name not in _mentioned(facts):
            added = ", ".join(sorted(packages)) or "none"
            raise BadInput(f"--without {text}: the project asks for no such package. It adds: {added}.")
    result.packages = {name: one for name, one in packages.items() if name not in result.left_out}
    return result


def _mentioned(facts: Facts) -> set[str]:
    roots = {one.name.partition(".")[0] for source in facts.sources.values() for one in source.imports}
    imported = {knowledge.PACKAGES.get(root, knowledge.package_name(root)) for root in roots}
    return imported | {one.name for one in facts.declared}


def _imports(facts: Facts, graph: Graph, python: str) -> tuple[dict[str, Evidence], set[str]]:
    """Return each third-party module's first import, and the modules that are not optional."""
    standard = _STANDARD - {"builtins"} if python.startswith("2.") else _STANDARD
    imported, required = {}, set()
    for path, source in facts.sources.items():
        if re.match(r"docs?/", path):
            continue
        for one in source.imports:
            root = one.name.partition(".")[0]
            if root.isidentifier() and root not in standard and not graph.is_own(root, path):
                if root not in imported:
                    imported[root] = Evidence(path, one.line, f"import {root}")
                if not one.optional:
                    required.add(root)
    return imported, required


def _fits(specifier: str, version: str) -> bool:
    try:
        return SpecifierSet(specifier).contains(Version(version), prereleases=True)
    except InvalidVersion:
        return True


def _overruled(mentions: list[Declared], version: str | None) -> list[str]:
    misfits = [
        one
        for one in mentions
        if version and ((one.origin and not one.exported) or not _fits(one.specifier, version))
    ]
    return [f"{one.evidence} is overruled: the stack has {one.name} {version}." for one in misfits[:1]]


def _merged(mentions: list[Declared], warnings: list[str]) -> Declared:
    """Choose one of several requests for a package.

    A requirements file beats a README, a source or an exact pin beats a range, and a file beats a deeper one.
    """
    first = min(
        mentions, key=lambda one: (one.exported, not one.origin, "==" not in one.specifier, not one.specifier)
    )
    if pinned := re.fullmatch(r"==([^,*]+)", first.specifier):
        clash = next((one for one in mentions if not _fits(one.specifier, pinned[1])), None)
        if clash:
            warnings.append(f"{first.evidence} conflicts with {clash.evidence}. The first is used.")
    if first.origin.endswith("@HEAD"):
        warnings.append(f"{first.evidence} names no revision, so it gets today's code.")
    return first


def _choose_lasagne(facts: Facts, found: Additions, imported: Evidence | None) -> None:
    asked = found.packages.get("lasagne") or Declared("lasagne", "", imported or Evidence("", 0, ""))
    if asked.origin:
        return
    newer = [
        place for s in facts.sources.values() for (name, _), place in s.demands.items() if name == "lasagne"
    ]
    if newer or not _fits(asked.specifier, knowledge.LASAGNE_RELEASED):
        asked = Declared("lasagne", "", newer[0] if newer else asked.evidence, knowledge.LASAGNE_SOURCE)
        found.guessed.discard("lasagne")
    found.packages["lasagne"] = asked
