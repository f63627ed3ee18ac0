"""Resolves added packages on top of pins that may not move.

uv will not do here: it refuses Python 2.7, and runs the setup.py of old packages on the host's new Python.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Any

import resolvelib
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from dlstrata.downloads import archives, requirements
from dlstrata.downloads.store import Store
from dlstrata.errors import BadInput
from dlstrata.locking import pypi
from dlstrata.stacks.lockfile import Package
from dlstrata.stacks.schema import Stack

_MOST_TRIED = 25  # The most versions of one package to try, since each try is a download.


class Conflict(BadInput):
    def __init__(self, message: str, names: set[str]) -> None:
        super().__init__(message)
        self.names = names  # The packages whose requirements conflict.


@dataclass(frozen=True)
class _Candidate:
    name: str
    version: str
    extras: frozenset[str]


def resolve(
    stack: Stack,
    python: str,
    wanted: Iterable[Requirement],
    pinned: Mapping[str, Package],
    supplied: Mapping[str, Package],
    store: Store,
) -> dict[str, tuple[Package, list[str]]]:
    """Return each added package by name, with the names that it needs.

    `supplied` packages are already in the store. `pinned` ones are left out of the result.
    """
    provider = _Provider(stack, python, pinned, supplied, store)
    try:
        result = resolvelib.Resolver(provider, resolvelib.BaseReporter()).resolve(wanted, max_rounds=2000)
    except resolvelib.ResolutionImpossible as error:
        raise provider.explain(error.causes) from None
    except resolvelib.ResolutionTooDeep:
        raise BadInput(
            f"The added packages of {stack.name} have too many conflicts. Pin some of them."
        ) from None
    found: dict[str, tuple[Package, list[str]]] = {}
    for chosen in result.mapping.values():
        if chosen.name not in pinned:
            _, needs = found.setdefault(chosen.name, (provider.package(chosen.name, chosen.version), []))
            needs += [canonicalize_name(r.name) for r in provider.get_dependencies(chosen)]
    return found


class _Provider(resolvelib.AbstractProvider[Requirement, _Candidate, str]):
    def __init__(
        self,
        stack: Stack,
        python: str,
        pinned: Mapping[str, Package],
        supplied: Mapping[str, Package],
        store: Store,
    ) -> None:
        self._stack, self._python, self._store = stack, python, store
        self._pinned, self._fixed = pinned, {**supplied, **pinned}
        self._overrides = stack.layers["packages"].override
        self._releases = cache(lambda name: pypi.releases(stack, name))

    def identify(self, requirement_or_candidate: Requirement | _Candidate) -> str:
        item = requirement_or_candidate
        return " ".join([canonicalize_name(item.name), *sorted(item.extras)])

    def get_preference(self, identifier: str, *_: Any, **__: Any) -> tuple[bool, str]:
        return identifier.split()[0] not in self._fixed, identifier

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[Requirement]],
        incompatibilities: Mapping[str, Iterator[_Candidate]],
    ) -> list[_Candidate]:
        name, *extras = identifier.split()
        asked, refused = list(requirements[identifier]), set(incompatibilities[identifier])
        if name in self._fixed:
            versions = [self._fixed[name].version]
        else:
            range_ = SpecifierSet(",".join(str(r.specifier) for r in asked))
            versions = _by_preference(self._releases(name), range_, self._stack.as_of)
        found = (_Candidate(name, version, frozenset(extras)) for version in versions)
        return [c for c in found if c not in refused and all(self.is_satisfied_by(r, c) for r in asked)]

    def is_satisfied_by(self, requirement: Requirement, candidate: _Candidate) -> bool:
        if candidate.name in self._fixed and self._fixed[candidate.name].source == "git":
            return True  # Its version could only be learnt by running its setup.py.
        try:
            return requirement.specifier.contains(Version(candidate.version), prereleases=True)
        except InvalidVersion:
            return True

    def get_dependencies(self, candidate: _Candidate) -> list[Requirement]:
        if candidate.name in self._pinned:
            return []
        package = self.package(candidate.name, candidate.version)
        self._store.fetch([package])
        found = [Requirement(f"{candidate.name}=={candidate.version}")] if candidate.extras else []
        for text in archives.requirements(self._store.path(package), package.file):
            need = requirements.lenient(text)
            if need and any(requirements.applies(need, self._python, e) for e in candidate.extras or [""]):
                need.specifier = SpecifierSet(
                    self._overrides.get(canonicalize_name(need.name), str(need.specifier))
                )
                need.marker = None
                found.append(need)
        return found

    def package(self, name: str, version: str) -> Package:
        return self._fixed.get(name) or pypi.locked(name, self._releases(name)[version].file)

    def explain(self, causes: Iterable[Any]) -> Conflict:
        lines = {}
        for cause in causes:
            name = canonicalize_name(cause.requirement.name)
            who = f"{cause.parent.name} {cause.parent.version} needs" if cause.parent else "you ask for"
            if name in self._fixed:
                why = f"the stack pins {name} {self._fixed[name].version}"
            elif _by_preference(self._releases(name), cause.requirement.specifier, None):
                why = "another package needs another version"
            else:
                why = f"the index has none for Python {self._stack.python} on x86-64 Linux"
            lines[cause.parent.name if cause.parent else name, name] = f"{who} {cause.requirement}, but {why}"
        return Conflict(
            "The added PyPI packages do not resolve, and the stack's own pins never move:\n  "
            + "\n  ".join(lines.values())
            + "\nAsk for another version, or choose another stack.",
            {name for pair in lines for name in pair},
        )


def _by_preference(
    releases: Mapping[str, pypi.Release], range_: SpecifierSet, as_of: date | None
) -> list[str]:
    """Order versions: the newest up to the stack's date first, and then later ones, oldest first.

    Versions that must be compiled come last.
    """
    exact = any(spec.operator in ("==", "===") and "*" not in spec.version for spec in range_)
    fitting = [v for v in range_.filter(releases) if exact or not releases[v].file.is_yanked]
    fitting.sort(key=Version)
    later = [v for v in fitting if as_of and (day := releases[v].day) and day > as_of]
    ordered = [v for v in reversed(fitting) if v not in later] + later
    return sorted(ordered, key=lambda version: releases[version].compiles)[:_MOST_TRIED]
