"""How near a stack's versions are to those that a project was written for."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, timedelta
from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from dlstrata.ecosystem.compatibility import series
from dlstrata.frameworks import VERSIONS
from dlstrata.project.facts import Declared
from dlstrata.versions import named_version

_OUTLIVED_AFTER = timedelta(days=365)
ANOTHER_PATCH = 0.005
_MOST_WEIGHED = 50


def to_weigh(declared: Iterable[Declared]) -> Iterator[Declared]:
    """Yield the first declarations of each package, since each is weighed against every release."""
    counts: Counter[str] = Counter()
    for one in declared:
        counts[one.name] += 1
        if counts[one.name] <= _MOST_WEIGHED:
            yield one


def distance(declared: Declared, versions: Mapping[str, str]) -> float:
    """Return 0 if the version fits, less than 1 within the same major version, and 1 otherwise."""
    return _distance(declared.specifier, versions[declared.name]) if declared.name in versions else 0


def is_of_the_series(declared: Declared, version: str) -> bool:
    """Tell whether a version fits, or is only another patch release."""
    return _distance(declared.specifier, version) <= ANOTHER_PATCH


@cache
def _distance(specifier: str, version: str) -> float:
    range_, held = SpecifierSet(specifier), Version(version)
    if range_.contains(held):
        return 0
    distances = [1.0]
    for bound in range_:
        try:
            named = Version(named_version(bound))
        except InvalidVersion:
            continue
        if (
            named.major == held.major
            and not SpecifierSet(str(bound)).contains(held)
            and str(bound)[:2] != "!="
        ):
            # An upper bound such as "<2" must not count as close to 2.2.
            at_major = bound.operator == "<" and not any(named.release[1:])
            at_minor = bound.operator == "<" and not any(named.release[2:])
            minors = min(abs(named.minor - held.minor) + at_minor, 100)  # A float cannot hold every integer.
            distances.append(1.0 if at_major else min(0.9, 0.001 + minors / 100))
    return min(distances)


def is_outlived(version: str, releases: Mapping[str, date], day: date | None) -> bool:
    """Tell whether a later series had been out for over a year on a project's day."""
    later = [released for other, released in releases.items() if series(other) > series(version)]
    return bool(day and later and min(later) + _OUTLIVED_AFTER < day)


def years_apart(versions: Mapping[str, str], day: date | None, backend: str) -> float:
    """Return the years between the code and the stack.

    Code with no date is taken to be from early 2019, when all three backends were in use.
    """
    year = day.year + day.month / 12 if day else 2019.1
    package = backend if VERSIONS[backend].generations else "keras"
    lines = VERSIONS[package].generations
    held = Version(versions.get(package, "0"))
    start = max(came for line, came in lines.items() if Version(line) <= held)
    end = min((came for came in lines.values() if came > start), default=year)
    return max(0, start - year, year - end)
