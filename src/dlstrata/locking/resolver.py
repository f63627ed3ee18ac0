"""Resolves added packages on top of a stack's pins.

uv will not do here: it refuses Python 2.7, and runs the setup.py of old packages on the host's new Python.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cache

import resolvelib
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from dlstrata.downloads import archives, requirements
from dlstrata.downloads.store import Store
from dlstrata.ecosystem import companions, compatibility
from dlstrata.graphs import reachable
from dlstrata.locking import conflicts, dates, pypi
from dlstrata.locking.conflicts import Conflict
from dlstrata.stacks.lockfile import Package
from dlstrata.stacks.schema import Stack
from dlstrata.versions import exact_pin

_MOST_TRIED = 25  # The most versions of one package to try, since each try is a download.
_Solution = dict[str, tuple[Package, list[str]]]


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
    movable: Mapping[str, str] | None = None,
    overrides: Mapping[str, str] | None = None,
    elsewhere: Collection[str] = (),
) -> _Solution:
    """Return each added package by name, with the names that it needs.

    `supplied` packages are already in the store. `pinned` ones are left out of the result, unless they had
    to move within the range that `movable` gives. `overrides` replaces what packages ask of others.
    Those that come from `elsewhere` are named among the needs, and are not resolved.
    """
    wanted = list(wanted)
    overrides = {**stack.layers["packages"].override, **(overrides or {})}
    # A name that the user chose stands for its aliases too.
    asked = {
        compatibility.ALIASES.get(name, name): name for name in (canonicalize_name(r.name) for r in wanted)
    }
    aliases = {alias: asked.get(name, name) for alias, name in compatibility.ALIASES.items()} | asked
    pins = [canonicalize_name(r.name) for r in wanted if exact_pin(str(r.specifier))]
    days = dates.Days(
        dates.of_stack(stack), asked.values(), pins if stack.layers["packages"].dated_pins else ()
    )
    provider = _Provider(
        stack,
        python,
        pinned,
        supplied,
        store,
        movable or {},
        overrides,
        aliases,
        days,
        set(asked.values()),
        elsewhere,
    )
    found = _search(provider, wanted)
    # Only a whole solution shows which packages gave way. A pin did not.
    if provider.date_back(found, pins):
        with suppress(Conflict):
            found = _search(provider, wanted)
    return found


def _search(provider: "_Provider", wanted: list[Requirement]) -> _Solution:
    try:
        result = resolvelib.Resolver(provider, provider.history).resolve(wanted, max_rounds=2000)
    except resolvelib.ResolutionImpossible as error:
        raise provider.explain(error.causes) from None
    except resolvelib.ResolutionTooDeep:
        raise provider.explain(provider.history.latest) from None
    found: _Solution = {}
    for chosen in result.mapping.values():
        if not provider.is_pinned(chosen):
            _, needs = found.setdefault(chosen.name, (provider.package(chosen.name, chosen.version), []))
            needs += [canonicalize_name(r.name) for r in provider.stated_needs(chosen)]
    return found


class _Provider(resolvelib.AbstractProvider[Requirement, _Candidate, str]):
    def __init__(
        self,
        stack: Stack,
        python: str,
        pinned: Mapping[str, Package],
        supplied: Mapping[str, Package],
        store: Store,
        movable: Mapping[str, str],
        overrides: Mapping[str, str],
        aliases: Mapping[str, str],
        days: dates.Days,
        asked: Collection[str],
        elsewhere: Collection[str],
    ) -> None:
        self._stack, self._python, self._store = stack, python, store
        self._pinned, self._fixed = pinned, {**supplied, **pinned}
        self._movable, self._overrides, self._aliases = movable, overrides, aliases
        self._needed_by: dict[str, set[str]] = defaultdict(set)
        self._days, self._asked, self._elsewhere = days, asked, elsewhere
        self.history = conflicts.History()
        self._releases = cache(lambda name: pypi.releases(stack, name))

    def is_pinned(self, candidate: _Candidate) -> bool:
        return candidate.name in self._pinned and candidate.version == self._pinned[candidate.name].version

    def date_back(self, found: _Solution, pins: Collection[str]) -> bool:
        """Give each package that gave way the dependencies of its own day. Tell whether that moves any."""
        versions = {
            name: str(Version(p.version)) for name, (p, _) in found.items() if name not in self._fixed
        }
        released = {name: self._releases(name)[version].day or date.min for name, version in versions.items()}
        own_days = {
            name: day
            for name, version in versions.items()
            if name not in pins and (day := self._days.own_day(name, version, self._releases(name)))
        }
        moving = reachable(own_days, {name: set(needs) for name, (_, needs) in found.items()})
        is_changed = False
        for name in versions:
            users = [user for user in versions if name in found[user][1] and user != name]
            if days := [own_days[user] for user in users if user in own_days]:
                # No other package that needs it gets a release from before its own.
                day = max([min(days), *(released[user] for user in users if user not in moving)])
                self._days.limit(name, day)
                is_changed |= released[name] > (self._days.of(name) or date.max)
        return is_changed

    def identify(self, requirement_or_candidate: Requirement | _Candidate) -> str:
        item = requirement_or_candidate
        return " ".join([canonicalize_name(item.name), *sorted(item.extras)])

    def get_preference(
        self,
        identifier: str,
        resolutions: object,
        candidates: Mapping[str, Iterator[_Candidate]],
        information: object,
        backtrack_causes: object,
    ) -> tuple[bool, bool, bool, str]:
        """Settle first what leaves no choice, and then what has conflicted.

        A conflict that is found late is tried again for every version of every package before it.
        """
        name, has_choice = identifier.split()[0], len(list(candidates[identifier])) > 1
        return has_choice, name not in self._fixed, name not in self.history.names, identifier

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[Requirement]],
        incompatibilities: Mapping[str, Iterator[_Candidate]],
    ) -> list[_Candidate]:
        name, *extras = identifier.split()
        asked, refused = list(requirements[identifier]), set(incompatibilities[identifier])
        range_ = SpecifierSet(",".join(str(r.specifier) for r in asked))
        if name not in self._fixed:
            versions = dates.by_preference(self._releases(name), range_, self._days.of(name))
            held = {other: package.version for other, package in self._pinned.items()}
            versions = sorted(versions, key=lambda v: companions.is_doubtful(name, v, held))[:_MOST_TRIED]
        else:
            versions = [self._fixed[name].version]
            if name in self._movable:
                versions += _nearest_first(self._releases(name), range_ & self._movable[name], versions[0])
        found = [_Candidate(name, version, frozenset(extras)) for version in versions]
        # Trying a version is a download, so those that are known to fail come last.
        found.sort(
            key=lambda c: any(_excludes(requirements.get(r.name, ()), r) for r in self._known_needs(c))
        )
        return [c for c in found if c not in refused and all(self.is_satisfied_by(r, c) for r in asked)]

    def is_satisfied_by(self, requirement: Requirement, candidate: _Candidate) -> bool:
        if requirement.url and candidate.name not in self._fixed and candidate.name not in self._asked:
            return False  # The index's package of that name is not the one that is meant.
        if candidate.name in self._fixed and self._fixed[candidate.name].source == "git":
            return True  # Its version could only be learnt by running its setup.py.
        try:
            return requirement.specifier.contains(Version(candidate.version), prereleases=True)
        except InvalidVersion:
            return True

    def get_dependencies(self, candidate: _Candidate) -> list[Requirement]:
        stated = [need for need in self.stated_needs(candidate) if need.name not in self._elsewhere]
        return self._known_needs(candidate) + stated

    def stated_needs(self, candidate: _Candidate) -> list[Requirement]:
        if self.is_pinned(candidate):
            return []
        package = self.package(candidate.name, candidate.version)
        self._store.fetch([package])
        found = [Requirement(f"{candidate.name}=={candidate.version}")] if candidate.extras else []
        released = candidate.name not in self._fixed and self._releases(candidate.name)[candidate.version].day
        stated = archives.requirements(self._store.path(package), package.file)
        for text in stated + compatibility.unstated(candidate.name, candidate.version):
            need = requirements.lenient(text)
            if need and any(requirements.applies(need, self._python, e) for e in candidate.extras or [""]):
                name = canonicalize_name(need.name)
                need.name, need.marker = self._aliases.get(name, name), None
                range_ = compatibility.installable(need.name, str(need.specifier), self._python)
                need.specifier = SpecifierSet(self._overrides.get(need.name, range_))
                # Keras up to 2.0.5 requires Theano, whichever backend it is to use.
                is_needless = (candidate.name, name) == ("keras", "theano")
                if not (is_needless or compatibility.is_built_in(name, self._python)):
                    found.append(need)
                    if need.name not in self._pinned:
                        self._needed_by[need.name].add(candidate.name)
                        if released:
                            self._days.pass_on(candidate.name, released, need.name)
        return found

    def _known_needs(self, candidate: _Candidate) -> list[Requirement]:
        """Return what the candidate needs of the stack's packages, although its metadata does not say so."""
        known = list(compatibility.needs(candidate.name, candidate.version))
        if self.is_pinned(candidate):
            # The stack itself was tested as it is.
            held = {name: self._pinned[name].version for name, _ in known if name in self._pinned}
            known = [
                (name, range_) for name, range_ in known if compatibility.fits(held.get(name, ""), range_)
            ]
            if candidate.name in compatibility.BUILT_ON_NUMPY and "numpy" in self._pinned:
                known.append(
                    ("numpy", ">={}.{}".format(*compatibility.series(self._pinned["numpy"].version)))
                )
        return [
            Requirement(name + range_)
            for name, range_ in known
            # No override makes a package load with a PyTorch that it was not compiled for.
            if name in self._pinned and (name == "torch" or name not in self._overrides)
        ]

    def package(self, name: str, version: str) -> Package:
        if name in self._fixed and version == self._fixed[name].version:
            return self._fixed[name]
        return pypi.locked(name, self._releases(name)[version].file)

    def _possible(self, name: str) -> list[str]:
        if name not in self._fixed:
            return list(self._releases(name))
        moved = (
            SpecifierSet(self._movable[name]).filter(self._releases(name)) if name in self._movable else ()
        )
        return [self._fixed[name].version, *moved]

    def explain(self, causes: Iterable[conflicts.Cause]) -> Conflict:
        lines = {}
        for cause in conflicts.essential(causes, self._possible):
            name = canonicalize_name(cause.requirement.name)
            if name in self._pinned and not (cause.parent or cause.requirement.specifier):
                continue  # Any version of it would do.
            who = f"{cause.parent.name} {cause.parent.version} needs" if cause.parent else "you ask for"
            if name in self._fixed:
                why = f"the stack pins {name} {self._fixed[name].version}"
                why += (
                    f", which may move only within {self._movable[name]}" if self._movable.get(name) else ""
                )
            elif cause.requirement.url:
                why = f"an address in a package's metadata is not followed. Name {name} with --packages"
            elif dates.by_preference(self._releases(name), cause.requirement.specifier, None):
                why = "another package needs another version"
            else:
                why = f"the index has none for Python {self._stack.python} on x86-64 Linux"
            lines[cause.parent.name if cause.parent else name, name] = f"{who} {cause.requirement}, but {why}"
        direct = {name for pair in lines for name in pair}
        return Conflict(
            "The added PyPI packages do not resolve:\n  "
            + "\n  ".join(lines.values())
            + "\nAsk for another version, or choose another stack.",
            reachable(direct, self._needed_by),
            direct,
        )


def _excludes(asked: Iterable[Requirement], need: Requirement) -> bool:
    """Tell whether one of the requirements is for an exact version that does not meet the need."""
    pins = (bound.version for r in asked for bound in r.specifier if bound.operator == "==")
    return not all(compatibility.fits(pin, str(need.specifier)) for pin in pins)


def _nearest_first(releases: Mapping[str, pypi.Release], range_: SpecifierSet, pin: str) -> list[str]:
    """Order the versions that a pin may move to: the earlier ones, newest first, and then the later ones."""
    usable = [v for v in range_.filter(releases) if not releases[v].compiles and Version(v) != Version(pin)]
    usable.sort(key=Version)
    later = [version for version in usable if Version(version) > Version(pin)]
    return ([version for version in reversed(usable) if version not in later] + later)[:_MOST_TRIED]
