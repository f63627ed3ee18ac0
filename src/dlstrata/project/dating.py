"""Finds the date of a project's code, which chooses its versions where nothing else does."""

from datetime import date, datetime, timezone
from pathlib import Path

from dlstrata.downloads import git
from dlstrata.ecosystem.compatibility import RELEASES, fits
from dlstrata.project import keras_1
from dlstrata.project.facts import Evidence, Facts

# A later time is that of a download or a copy, and an earlier one is an archive's stand-in for none.
_EARLIEST, _LATEST = (datetime(year, 1, 1, tzinfo=timezone.utc).timestamp() for year in (2010, 2023))
_LAST_DAY_OF_KERAS_1 = date(2017, 3, 13)


def find(project: Path, facts: Facts, given: tuple[date, Evidence] | None, is_locked: bool) -> None:
    """Date the facts. Without git or the user's word, the date is only the latest that can be right.

    `is_locked` means that a saved lock has settled the versions, which no estimate may move.
    """
    if not given and (day := git.last_change(project)):
        given = day, Evidence(".git", 0, f"last changed {day}")
    bounds = [given] if given or is_locked else [_by_files(project, facts), _by_spelling(facts)]
    facts.day, facts.dated_by = min(filter(None, bounds), key=lambda one: one[0], default=(None, None))
    facts.may_be_older = not (given or is_locked)


def _by_files(project: Path, facts: Facts) -> tuple[date, Evidence] | None:
    """An archive gives its files the time of the last commit. Those that were edited since do not count."""
    times = [((project / path).lstat().st_mtime, path) for path in facts.sources]
    credible = [one for one in times if _EARLIEST < one[0] < _LATEST]
    if not credible or 2 * len(credible) < len(times):
        return None
    time, path = max(credible)
    day = datetime.fromtimestamp(time, timezone.utc).date()
    return day, Evidence(path, 0, f"last changed {day}")


def _by_spelling(facts: Facts) -> tuple[date, Evidence] | None:
    place = keras_1.spelling(facts.sources.values())
    demands = [demand for source in facts.sources.values() for demand in source.demands]
    demands += [(one.name, one.specifier) for one in facts.declared if one.specifier]
    if not place or any(_is_later(*demand) for demand in demands):
        return None
    return _LAST_DAY_OF_KERAS_1, place


def _is_later(package: str, range_: str) -> bool:
    if package == "python":
        return range_.startswith(">=3.") and not fits("3.6", range_)
    if package not in ("keras", "tensorflow"):
        return False
    days = [came for version, came in RELEASES[package].items() if fits(version, range_)]
    return min(days) > _LAST_DAY_OF_KERAS_1 if days else range_ >= ("==2" if package == "keras" else "==1.1")
