"""Decides which packages to add to the stack for a project."""

import re
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import islice
from pathlib import PurePosixPath

from packaging.requirements import Requirement

from dlstrata.downloads import requirements
from dlstrata.ecosystem import api, compatibility, imports
from dlstrata.ecosystem.compatibility import fits
from dlstrata.errors import BadInput
from dlstrata.frameworks import BY_PACKAGE
from dlstrata.graphs import reachable
from dlstrata.planning import select_companions, select_data, select_gym
from dlstrata.planning.additions import Additions as Additions
from dlstrata.planning.additions import simplified
from dlstrata.planning.needs import Needs
from dlstrata.planning.request import SAVED
from dlstrata.project import knowledge
from dlstrata.project.code.import_graph import Graph
from dlstrata.project.facts import Declared, Evidence, Facts
from dlstrata.stacks.features import EXTRA_PACKAGES
from dlstrata.stacks.lockfile import without_device
from dlstrata.versions import exact_pin

_LSTM, _PEEPHOLES_MENDED = re.compile(r"\bLSTMLayer\("), date(2015, 10, 2)
_OF_THE_STACK = {"python", "keras", "pygpu", *BY_PACKAGE, *EXTRA_PACKAGES}
_STANDARD = {*sys.stdlib_module_names, *knowledge.PYTHON2_MODULES, "pkg_resources", "setuptools"}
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
_MOST_NAMED = 5
_MOST_COMPARED = 3_000
_MOST_OF_ONE_PROJECT = 80  # A longer list is taken for that of a whole machine.
MOST_ADDED = 500


def choose(
    facts: Facts,
    graph: Graph,
    held: Mapping[str, str],
    python: str,
    needs: Needs | None = None,
    reached: Needs | None = None,
    started: Needs | None = None,
) -> Additions:
    """Return the packages to add. `held` gives the versions of those that the stack has.

    `needs` are those of the code that will run. By default that is the whole project. A package that is slow
    to compile is added only for the code of `reached`, if that is given. `started` shows which imports under
    `if` or `def` are run, which the whole project's needs cannot.
    """
    needs, found = needs or Needs(facts, graph, None), Additions()
    declared = _declared(facts, needs, python, found.warnings)
    extensions = {PurePosixPath(path).stem for path in facts.extensions if path.endswith(".pyx")}
    imported = _imported(needs, started, python, extensions)
    for name in sorted(knowledge.IMPLIED.intersection(needs.signs)):
        imported[name] = _Import(needs.signs[name], is_required=True, is_known=True)
    if not fits(held.get("pymc3", "0"), "<3.7"):  # It draws its plots with ArviZ, and does not require it.
        imported.setdefault("arviz", imported.get("pymc3") or _Import(Evidence("", 0, ""), False, True))
    for program in sorted(needs.programs.keys() & knowledge.PROGRAMS.keys()):
        imported[knowledge.PROGRAMS[program]] = _Import(
            needs.programs[program], is_required=True, is_known=True
        )
    if place := facts.native.get("cython"):
        imported["cython"] = _Import(place, is_required=True, is_known=True)

    has_addresses = any("://" in one.origin for one in facts.declared)
    elsewhere = _imported_anywhere(facts) if has_addresses and needs.is_complete else set()
    loaded, unused = _loaded_by_others([*imported, *held]), []
    loaded |= _for_unknown_imports(imported, declared, needs)
    for name, mentions in declared.items():
        if all(one.only_if_used for one in mentions) and name not in imported and name not in loaded:
            listing = max(mentions, key=lambda one: one.list_length)
            if not listing.list_length or name in {*held, *_OF_THE_STACK, *knowledge.UNSERVED}:
                continue
            if not _is_worth_adding(listing, needs):
                unused.append(name)
                continue
        if name == "torch":  # Its pins name a behaviour, which select_pytorch has weighed.
            continue
        if name in _OF_THE_STACK or (name in held and name != "lasagne"):
            found.warnings += _overruled(mentions, held.get(name))
        elif name not in knowledge.UNSERVED:
            one = _merged(mentions, found.warnings)
            if one.refusal:
                found.withheld[name] = one
                continue
            if "://" in one.origin and name not in imported and name in elsewhere:
                found.warnings.append(f"{one.evidence} is left out, since only other scripts import it.")
                continue
            found.packages[name] = one
            # Only a wheel that the project itself carries is sure to be meant for it.
            if not one.origin.lower().endswith(".whl"):
                found.guessed.add(name)
    found.warnings += _overruled([one for one in needs.declared if one.name == "python"], python)
    if unused:
        found.warnings.append(
            "Declared, but left out since the code is not seen to use them: "
            f"{', '.join(unused[:MOST_ADDED])}. "
            "--packages adds one."
        )

    # An import is often a part of its package's name.
    unknown, similar = (
        [],
        " ".join([*held, *found.packages, *found.withheld][:_MOST_COMPARED]).replace("-", ""),
    )
    for name, use in imported.items():
        if not use.is_required or name in _OF_THE_STACK or name in knowledge.UNSERVED or name in declared:
            continue
        if use.is_known and name not in held:
            found.guess(name, use.evidence)
        elif name.replace("-", "") in similar:
            continue
        elif rare := imports.rare_package(use.evidence.text.removeprefix("import ")):
            found.guess(rare, use.evidence)
        else:
            unknown.append(str(use.evidence))
    if unknown:
        found.warnings.append(f"No known package provides {listed(unknown)}. Add them with --packages.")
    if "lasagne" in imported and "lasagne" not in found.withheld:
        found.guess("lasagne", imported["lasagne"].evidence)
        _choose_lasagne(facts, needs, found)
    if reached := reached or (needs if needs.is_complete else None):
        _drop_unreached_builds(facts, reached, found)
    if len(found.packages) > MOST_ADDED:
        raise BadInput(
            f"The project asks for {len(found.packages):,} packages, and at most {MOST_ADDED} can be added. "
            "Give --project the folder of one project."
        )
    _fit_to_the_code(needs, held, python, found)
    select_data.fit(needs, python, found)
    select_companions.fit(needs, held, facts.day, found)
    select_gym.fit(needs, facts.day, found)
    return found


def _for_unknown_imports(
    imported: Mapping[str, "_Import"], declared: Mapping[str, Sequence[Declared]], needs: Needs
) -> set[str]:
    """Return the packages that the project mentions, and that may give an import which no table knows."""
    names = (name for name, use in imported.items() if use.is_required and not use.is_known)
    unknown = [name.replace("-", "") for name in names if name not in declared][:MOST_ADDED]
    return {
        name
        for name, mentions in islice(declared.items(), _MOST_COMPARED if unknown else 0)
        if not imports.modules(name)
        and (
            any(len(module) > 3 and module in name.replace("-", "") for module in unknown)
            # A notebook would install it as it runs.
            or any(one.evidence.file in needs.started for one in mentions)
        )
    }


def _drop_unreached_builds(facts: Facts, reached: Needs, found: Additions) -> None:
    """Leave out what would compile for minutes, and serves only code that the command does not load."""
    slow = [name for name, one in found.packages.items() if name in knowledge.COMPILED and not one.origin]
    if not slow:
        return
    modules = {module for module, _, _ in reached.foreign}
    if not reached.is_complete:  # It loads files by computed names, and those may be any but other scripts.
        libraries = (source for path, source in facts.sources.items() if not reached.graph.is_script(path))
        modules.update(one.name for source in libraries for one in source.imports)
    used = set(map(knowledge.package_of, modules))
    for name in slow:
        if used.isdisjoint([name, *knowledge.COMPILED[name]]) and not reached.mentions(name):
            found.warnings.append(
                f"{found.packages.pop(name).evidence} is left out, since it takes minutes to compile and "
                f"the command is not seen to use it. To add it: --packages {name}"
            )


def _loaded_by_others(packages: Collection[str]) -> set[str]:
    """Return the packages that these use if they are there, and silently do without otherwise."""
    return reachable(packages, knowledge.OPTIONAL) - set(packages)


def _is_worth_adding(one: Declared, needs: Needs) -> bool:
    """Judge a package of a long list. Such a list may be that of the author's whole machine."""
    modules = imports.modules(one.name)
    if any(map(needs.mentions, [one.name, *modules])):
        return True
    is_a_tool = knowledge.TOOLS.fullmatch(one.name)
    return bool(modules or one.hashes) and not is_a_tool and one.list_length <= _MOST_OF_ONE_PROJECT


def hashed(needs: Needs, given: Sequence[Declared]) -> tuple[Declared, ...]:
    """Return the requirements with hashes, except for those that --packages replaces."""
    replaced = {one.name for one in given}
    return tuple(one for one in needs.declared if one.hashes and one.name not in replaced)


def listed(items: Sequence[str]) -> str:
    more = f", and {len(items) - _MOST_NAMED} more" if len(items) > _MOST_NAMED else ""
    return ", ".join(items[:_MOST_NAMED]) + more


def compare_with_saved(wanted: Additions, locked: Mapping[str, str], left_out: Collection[str]) -> Additions:
    """Add nothing to a saved stack, but warn about what the project has asked for since it was saved."""
    warnings = []
    for name, one in wanted.packages.items():
        if name in locked and not fits(locked[name], one.specifier):
            warnings.append(f"{one.evidence} is overruled: {SAVED} has {name} {locked[name]}.")
        elif name not in locked and name not in left_out:
            warnings.append(
                f"{one.evidence} is not in {SAVED}, so it is not installed. "
                f"Add {name} under [layers.packages.pypi] there, and run again with --save. "
                f"To leave it out with no warning, write {name} = false."
            )
    withheld = {
        name: one for name, one in wanted.withheld.items() if name not in locked and name not in left_out
    }
    return Additions(warnings=warnings, withheld=withheld)


def adjust(
    found: Additions, given: Sequence[Declared], without: Sequence[str], facts: Facts, held: Collection[str]
) -> Additions:
    """Apply --packages and --without."""
    packages = found.packages | {one.name: select_gym.with_extras(one, found) for one in given}
    result = Additions(packages, found.guessed - {one.name for one in given}, list(found.warnings))
    for text in without:
        name = knowledge.package_name(text)
        name = name if name in packages or name in found.withheld else knowledge.package_of(text)
        if name in packages or name in found.withheld:
            result.left_out.add(name)
        elif name in held:
            result.warnings.append(
                f"--without {text} only keeps its version, because the stack itself has {name}."
            )
        elif name not in _mentioned(facts):
            added = ", ".join(sorted(packages)) or "none"
            raise BadInput(f"--without {text}: the project asks for no such package. It adds: {added}.")
    result.packages = {name: one for name, one in packages.items() if name not in result.left_out}
    result.withheld = {
        n: one for n, one in found.withheld.items() if n not in packages and n not in result.left_out
    }
    return result


def with_moves(found: Additions, moves: Sequence[Declared], given: Sequence[Declared]) -> Additions:
    """Add the stack's pins that move. Each takes the place of the user's range that it satisfies."""
    moved, asked = {without_device(one.name) for one in moves}, {one.name for one in given}
    packages = {name: one for name, one in found.packages.items() if name not in moved}
    guessed = found.guessed | {one.name for one in moves if without_device(one.name) not in asked}
    return replace(found, packages={one.name: one for one in moves} | packages, guessed=guessed)


def _mentioned(facts: Facts) -> set[str]:
    return _imported_anywhere(facts) | {one.name for one in (*facts.declared, *facts.system)}


def _imported_anywhere(facts: Facts) -> set[str]:
    modules = {one.name for source in facts.sources.values() for one in source.imports}
    return set(map(knowledge.package_of, modules))


def _declared(facts: Facts, needs: Needs, python: str, warnings: list[str]) -> dict[str, list[Declared]]:
    """Return the declarations that hold on this Python, by package."""
    found: dict[str, list[Declared]] = {}
    backports = []
    for one in facts.declared:
        one = one if needs.is_concerned(one.evidence.file) else replace(one, only_if_used=True)
        modules = {one.name.replace("-", "_"), *imports.modules(one.name)[:1]}
        is_own = one.name in facts.own_names or any(needs.graph.is_own(module) for module in modules)
        applies = not one.marker or requirements.applies(Requirement(f"x; {one.marker}"), f"{python}.99")
        if is_own or not applies or knowledge.NEVER.fullmatch(one.name):
            continue
        if not compatibility.is_built_in(one.name, python):
            found.setdefault(one.name, []).append(one)
        elif not one.only_if_used:
            backports.append(str(one.evidence))
    if backports:
        warnings.append(f"Left out, since Python {python} has its own: {listed(backports)}.")
    return found


@dataclass(frozen=True)
class _Import:
    evidence: Evidence
    is_required: bool
    is_known: bool  # Whether a table or a declaration names its package. Otherwise the name is a guess.


def _imported(needs: Needs, started: Needs | None, python: str, own: Collection[str]) -> dict[str, _Import]:
    """Return the packages that the code imports, each with its first import."""
    found: dict[str, _Import] = {}
    for module, place, is_optional in (*needs.foreign, *(started.foreign if started else ())):
        root = module.partition(".")[0]
        known = needs.package_of(module)
        is_backport = (python.startswith("2.") and root in sys.stdlib_module_names) or root == "dataclasses"
        is_standard = root in _STANDARD and not (known and is_backport)
        if (
            is_standard
            or root in own
            or module.startswith(("google.colab", "plaidml"))  # The image stands in for them.
            or not root.isidentifier()
            or (re.match(r"docs?/", place.file) and not needs.started)
        ):
            continue
        name = known or knowledge.package_name(root)
        if name not in found or (not is_optional and not found[name].is_required):
            found[name] = _Import(place, not is_optional, known is not None)
    return {name: use for name, use in found.items() if not compatibility.is_built_in(name, python)}


def _overruled(mentions: list[Declared], version: str | None) -> list[str]:
    misfits = [
        one
        for one in mentions
        if version and ((one.origin and not one.only_if_used) or not fits(version, one.specifier))
    ]
    return [f"{one.evidence} is overruled: the stack has {one.name} {version}." for one in misfits[:1]]


def _merged(mentions: list[Declared], warnings: list[str]) -> Declared:
    """Choose one of several requests for a package.

    A requirements file beats a README, a source or an exact pin beats a range, and a file beats a deeper one.
    """

    def rank(one: Declared) -> tuple[bool, ...]:
        is_a_dead_end = one.only_if_used and bool(one.refusal)  # A README often offers several ways.
        source = (is_a_dead_end, not one.origin, bool(one.refusal))
        return one.only_if_used, *source, "==" not in one.specifier, not one.specifier

    first = min(mentions, key=rank)
    if pinned := exact_pin(first.specifier):
        clash = next((one for one in mentions if not fits(pinned, one.specifier)), None)
        if clash:
            warnings.append(f"{first.evidence} conflicts with {clash.evidence}. The first is used.")
    if first.origin.endswith("@HEAD") and not (first.refusal or knowledge.UPSTREAM.fullmatch(first.origin)):
        warnings.append(f"{first.evidence} names no revision, so it gets today's code.")
    return replace(first, extras=tuple(sorted({extra for one in mentions for extra in one.extras})))


def _choose_lasagne(facts: Facts, needs: Needs, found: Additions) -> None:
    asked = found.packages["lasagne"]
    newer = [
        places[0]
        for (name, range_), places in needs.demands.items()
        if name == "lasagne" and not fits(knowledge.LASAGNE_RELEASED, range_)
    ]
    # The release adds an LSTM's last peephole after its gate. Code that names no release had the mended one.
    is_declared = any(one.name == "lasagne" for one in facts.declared)
    if not is_declared and (facts.day or date.max) >= _PEEPHOLES_MENDED and (lstm := needs.find(_LSTM)):
        newer.append(lstm)
    if not asked.origin and (newer or not fits(knowledge.LASAGNE_RELEASED, asked.specifier)):
        evidence = newer[0] if newer else asked.evidence
        found.packages["lasagne"] = Declared("lasagne", "", evidence, knowledge.LASAGNE_SOURCE)


def _fit_to_the_code(needs: Needs, held: Mapping[str, str], python: str, found: Additions) -> None:
    """Narrow each added package to the versions that have the names in use. Code outweighs declarations."""
    demands: list[tuple[str, str, Evidence | None]] = [
        (name, range_, places[0])
        for (name, range_), places in needs.demands.items()
        if range_ and not needs.is_restored((name, range_), python)
    ]
    for holder, version in held.items():
        demands += [(name, range_, None) for name, range_ in compatibility.needs(holder, version)]
    for name, one in found.packages.items():
        versions = [version for version, _ in api.releases(name)] if name != "lasagne" else []
        ranges, evidence = [], one.evidence
        for range_, place in (
            (range_, place) for n, range_, place in demands if n == name and not one.origin
        ):
            if fitting := [version for version in versions if fits(version, range_)]:
                versions = fitting
                ranges.append(range_)
                evidence = place if place and _rules_out(range_, one.specifier) else evidence
        if not ranges or (exact_pin(one.specifier) and evidence is one.evidence):
            continue
        if evidence is not one.evidence:
            found.warnings.append(f"{one.evidence} is overruled: {evidence} needs another version.")
        kept = [one.specifier] if any(fits(version, one.specifier) for version in versions) else []
        found.packages[name] = replace(one, specifier=simplified([*kept, *ranges]), evidence=evidence)


def _rules_out(range_: str, specifier: str) -> bool:
    pin = exact_pin(specifier)
    return pin is not None and not fits(pin, range_)
