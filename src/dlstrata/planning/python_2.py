"""Tells whether a project is for Python 2."""

from collections.abc import Sequence
from datetime import date

from dlstrata.ecosystem.compatibility import fits
from dlstrata.planning.needs import Needs
from dlstrata.project.facts import Declared, Facts

PYTHON_3_TOOK_OVER = date(2018, 1, 1)


def is_needed(facts: Facts, needs: Needs, declared: Sequence[Declared], day: date | None) -> bool:
    """Many projects run on Python 3, and keep a few old scripts that do not. Those do not decide."""
    old = needs.broken_on("3")
    pythons = [one.specifier for one in declared if one.name == "python"]
    is_early = bool(day and day < PYTHON_3_TOOK_OVER)
    # Its author ran Python 2, and left `/` as it is there.
    codes = (facts.sources[path].code for path in needs.scope)
    divides_as_on_2 = any("print_function" in c and "/" in c and "division" not in c for c in codes)
    return (
        2 * len(old & needs.scripts) > len(needs.scripts)
        or (is_early and (bool(old) or divides_as_on_2) and not needs.broken_on("2"))
        or any(fits("2.7", range_) and not fits("3.6", range_) for range_ in pythons)
    )
