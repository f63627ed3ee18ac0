"""Finds the code whose numbers depend on a date that nothing gives."""

import re
from collections.abc import Iterator, Sequence
from datetime import date

from dlstrata.ecosystem.compatibility import RELEASES, fits
from dlstrata.planning import python_2
from dlstrata.planning.candidates import Candidate
from dlstrata.planning.needs import Needs
from dlstrata.project import knowledge
from dlstrata.project.facts import Declared, Demand, Evidence, Facts

_WHOLE_NUMBER = r"(?:\b\d+(?![\w.])|\blen\([\w.]{1,80}\)|\.shape\[\d\])"
_DIVIDES_WHOLE_NUMBERS = re.compile(
    rf"(?<![\d.]){_WHOLE_NUMBER} {{0,4}}/ {{0,4}}(?:{_WHOLE_NUMBER}|\w{{0,40}}size\b)"
)


def find(
    facts: Facts, needs: Needs, best: Candidate, declared: Sequence[Declared], forced: bool
) -> Iterator[str]:
    """Yield a message for each such place. With `forced`, the user chose the stack and so the Python."""
    if not facts.may_be_older:
        return
    pinned = {one.name for one in declared if one.specifier}
    for (package, range_), place in needs.undated.items():
        is_met = package not in best.versions or fits(best.versions[package], range_)
        if not (is_met or package in pinned or _is_ruled_out((package, range_), needs)):
            until = knowledge.IDIOMS[place.text].until
            yield _ask(f"{place} computes something else with {package}{range_}, as it was until {until}")
    is_settled = forced or "python" in pinned or best.file.stack.python.startswith("2.")
    is_settled = is_settled or bool(facts.day and facts.day < python_2.PYTHON_3_TOOK_OVER)
    if (
        not is_settled
        and python_2.is_needed(facts, needs, declared, date.min)
        and (at := _division(facts, needs))
    ):
        yield _ask(f"{at} rounds down on Python 2, which such code gets if it is from before 2018")


def _ask(cause: str) -> str:
    return f"{cause}, and no git history dates this code. Give the day of its last change: --as-of YYYY-MM-DD"


def _is_ruled_out(demand: Demand, needs: Needs) -> bool:
    """Tell whether the rest of the code is too new for every release that meets the demand."""
    ranges = [range_ for package, range_ in [demand, *needs.demands] if package == demand[0]]
    return not any(all(fits(version, range_) for range_ in ranges) for version in RELEASES[demand[0]])


def _division(facts: Facts, needs: Needs) -> Evidence | None:
    for source in (facts.sources[path] for path in sorted(needs.scope)):
        if "division" not in source.code and (found := _DIVIDES_WHOLE_NUMBERS.search(source.code)):
            return source.place(found.start(), "a division of whole numbers")
    return None
