"""Decides as of which day each added package is resolved, and which versions that prefers."""

from collections.abc import Collection, Mapping
from datetime import date, timedelta

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from dlstrata.locking.pypi import Release
from dlstrata.stacks.schema import Stack
from dlstrata.versions import exact_pin

_YEAR = timedelta(days=365)
# Later releases often have Python 3's syntax, while their metadata does not rule out Python 2.
_END_OF_PYTHON_2 = date(2019, 12, 31)


def of_stack(stack: Stack) -> date | None:
    return min(stack.as_of or date.max, _END_OF_PYTHON_2) if stack.python.startswith("2.") else stack.as_of


class Days:
    def __init__(self, as_of: date | None, asked: Collection[str], dated_pins: Collection[str]) -> None:
        self._as_of, self._pins = as_of, dated_pins
        # The code itself was written for the stack's date, whatever its old pins were written for.
        self._exempt = asked if as_of else ()
        self._later: dict[str, date] = {}
        self._earlier: dict[str, date] = {}

    def of(self, name: str) -> date | None:
        return self._later.get(name) or self._earlier.get(name) or self._as_of

    def pass_on(self, parent: str, released: date, name: str) -> None:
        """Give a release that is far from the stack's date the dependencies of its own day."""
        if self._as_of and released > self._as_of and name not in self._exempt:
            self._later[name] = max(released, self._later.get(name, released))
        day = released + _YEAR if parent in self._pins else self._earlier.get(parent)
        if day and name not in self._exempt:
            self._earlier[name] = min(max(day, released), self._earlier.get(name) or self._as_of or date.max)

    def limit(self, name: str, day: date) -> None:
        if name not in self._exempt:
            self._earlier[name] = min(day, self._earlier.get(name) or self._as_of or date.max)

    def own_day(self, name: str, version: str, releases: Mapping[str, Release]) -> date | None:
        """Return the day of a release that gave way. What came later may be why it was replaced."""
        own, released = Version(version), releases[version].day
        later = (
            release.day
            for other, release in releases.items()
            if Version(other) > own and not (Version(other).is_prerelease or release.file.is_yanked)
        )
        replaced = min(filter(None, later), default=date.max)
        return released if replaced < (self.of(name) or date.max) else None


def by_preference(releases: Mapping[str, Release], range_: SpecifierSet, as_of: date | None) -> list[str]:
    """Order versions: the newest up to the date first, and then later ones, oldest first.

    Versions that must be compiled come last.
    """
    exact = exact_pin(str(range_))
    fitting = [v for v in range_.filter(releases) if exact or not releases[v].file.is_yanked]
    fitting.sort(key=Version)
    days = {version: releases[version].day or date.min for version in fitting}
    later = [version for version in fitting if as_of and days[version] > as_of]
    earlier = [version for version in reversed(fitting) if version not in later]
    # If the release of the day has no wheel, the next one is nearer to it than one from years before.
    is_passed_over = earlier and releases[earlier[0]].compiles
    stale = [version for version in earlier if is_passed_over and days[earlier[0]] - days[version] > _YEAR]
    ordered = [version for version in earlier if version not in stale] + later + stale
    return sorted(ordered, key=lambda version: releases[version].compiles)
