"""Finds the release of PyTorch that a project's code was written for."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from packaging.specifiers import SpecifierSet

from dlstrata.ecosystem import pytorch
from dlstrata.ecosystem.compatibility import fits, series
from dlstrata.planning import version_distance
from dlstrata.planning.needs import Needs
from dlstrata.project.facts import Declared, Evidence, Facts
from dlstrata.versions import exact_pin, named_version

VARIABLE = "DLSTRATA_PYTORCH_AS"
_UNDATED = date(2019, 2, 1)
_ADOPTED_AFTER = timedelta(days=90)
_NO_DATE = Evidence("the lack of a date", 0, "early 2019")
# Code whose result changed in silence, with the first release that computes otherwise, and what settles it.
_SENSITIVE = (
    (re.compile(r"\b(?:grid_sample|affine_grid)\("), "1.4", "align_corners"),
    (re.compile(r"""\b[uU]psample\([^\n]{0,200}['"](?:bi|tri)?linear"""), "0.4", "align_corners"),
    (re.compile(r"\b(?:Step|MultiStep|Exponential|Lambda|CosineAnnealing)LR\("), "1.1", None),
    (re.compile(r"(?:\.eq\(|==)(?:(?!float|double)[^\n]){0,80}\.sum\(\) {0,4}/(?!/)"), "1.6", None),
)
_ASKS_FOR_THE_CLASS = re.compile(
    r"\btype\([\w.]{1,80}\) {0,4}(?:[=!]=|is |in )[^\n]{0,80}(?:Float|Double|Long|Int|Byte|Half)Tensor"
    r"|\btype\([\w.]{1,80}\) is (?:not )?[\w.]{0,40}Variable|\.type\(type\(|\btype\([\w.]{1,80}\.data\)\("
)


@dataclass(frozen=True)
class Origin:
    version: str
    evidence: Evidence
    alternatives: tuple[str, ...] = ()  # The releases that only the date tells from this one.


def find(facts: Facts, needs: Needs, given: Sequence[Declared], usual: Origin | None) -> Origin:
    """Narrow the releases down by each sign in turn, and let the date choose among those that remain."""
    if facts.pytorch:
        return Origin(*facts.pytorch)
    releases, evidence = list(pytorch.DAYS), None
    for signs in _signs(needs, given, usual):
        misses = {one: sum(one not in fitting for fitting, _ in signs) for one in releases}
        kept = [one for one in releases if misses[one] == min(misses.values())]
        # The evidence is a sign that rules out what the date would have given, or else any other release.
        ruled_out = [one for one in (_of_the_day(releases, facts.day), *releases) if one not in kept]
        if ruled_out and (len(kept) == 1 or _of_the_day(releases, facts.day) not in kept):
            evidence = next(at for fitting, at in signs if kept[0] in fitting and ruled_out[0] not in fitting)
        releases = kept
    version = _of_the_day(releases, facts.day)
    pins = [pin for one in given if one.name == "torch" and (pin := exact_pin(one.specifier))]
    return Origin(
        next((pin for pin in pins if series(pin) == series(version)), version),
        evidence or facts.dated_by or _NO_DATE,
        tuple(one for one in releases if one != version),
    )


def overruled(origin: Origin, needs: Needs) -> Evidence | None:
    """Return a declaration of another release."""
    declared = (one for one in needs.declared if one.name == "torch" and one.specifier)
    signs = map(_declared, version_distance.to_weigh(declared))
    return next((at for fitting, at in signs if series(origin.version) not in map(series, fitting)), None)


def is_a_leftover(origin: Origin, facts: Facts, main: Needs) -> bool:
    """Tell whether a release rests on an outlived file that the main script never loads."""
    is_outlived = version_distance.is_outlived(origin.version, pytorch.DAYS, facts.day)
    return is_outlived and origin.evidence.file in facts.sources.keys() - main.scope


def doubts(facts: Facts, needs: Needs, origin: Origin) -> Iterator[str]:
    """Yield a message for each place whose numbers could be wrong in silence."""
    if fits(origin.version, "<0.4") and not facts.pytorch and (at := needs.find(_ASKS_FOR_THE_CLASS)):
        yield (
            f"{at} tells tensors apart by their class, which no hook can restore: from PyTorch 0.4 on they "
            "all have one. If that line does not matter to this run, add: "
            f"--pytorch {pytorch.short(origin.version)}"
        )
    if not facts.may_be_older:
        return
    possible = [one for one in origin.alternatives if not facts.day or pytorch.DAYS[one] <= facts.day]
    for pattern, changed, word in _SENSITIVE:
        sides = {fits(one, f">={changed}") for one in (origin.version, *possible)}
        if len(sides) > 1 and (at := needs.find(pattern)) and not (word and needs.find(re.compile(word))):
            yield (
                f"{at} computes something else from PyTorch {changed} on, and nothing tells which release "
                "this code is for. Give the day of its last change, as in --as-of 2019-06-30, or the "
                "release, as in --pytorch 1.1"
            )


_Sign = tuple[set[str], Evidence]  # The releases that fit a place.


def _signs(needs: Needs, given: Sequence[Declared], usual: Origin | None) -> Iterator[list[_Sign]]:
    """Yield the kinds of sign, strongest first.

    A name that came later proves that the code met a later release. One that was removed proves less, since
    updated code keeps such names in branches that never run.
    """
    yield [_declared(one) for one in given if _is_ours(one)]
    names = [
        (_fitting(package, range_), place)
        for (package, range_), places in needs.demands.items()
        if package in ("torch", "torchvision") and range_
        for place in places
    ]
    order = list(pytorch.DAYS)
    firsts = [(min(map(order.index, fitting)), at) for fitting, at in names if fitting]
    yield [(set(order[first:]), at) for first, at in firsts]
    declared = list(version_distance.to_weigh(filter(_is_ours, needs.declared)))
    for is_hint in (False, True):
        for name in ("torch", "torchvision"):
            pins = [_declared(one) for one in declared if (one.name, one.only_if_used) == (name, is_hint)]
            yield [_raised(pin, firsts) for pin in pins]
    yield names
    if usual:
        yield [({one for one in order if pytorch.short(one) == pytorch.short(usual.version)}, usual.evidence)]


def _raised(pin: _Sign, firsts: Sequence[tuple[int, Evidence]]) -> _Sign:
    """A pin that is too early for a name in use stands for the first release that has the name."""
    order = list(pytorch.DAYS)
    first, at = max(firsts, key=lambda one: one[0], default=(0, pin[1]))
    return ({order[first]}, at) if pin[0] and pin[0].isdisjoint(order[first:]) else pin


def _is_ours(one: Declared) -> bool:
    return one.name in ("torch", "torchvision") and bool(one.specifier)


def _declared(one: Declared) -> _Sign:
    """A pin stands for its whole series, whatever its patch release or its build for CUDA."""
    bounds = [
        f"=={pytorch.short(named_version(bound))}.*"
        if bound.operator == "==" and "." in named_version(bound)
        else f"<{'{}.{}.999'.format(*series(bound.version))}"
        if bound.operator == "<="
        else str(bound)
        for bound in SpecifierSet(one.specifier)
        if bound.operator != "==="
    ]
    exact = _fitting(one.name, one.specifier) if exact_pin(one.specifier) else None
    fitting = exact or _fitting(one.name, ",".join(bounds))
    *_, last = pytorch.DAYS
    named = [named_version(bound) for bound in SpecifierSet(one.specifier) if bound.operator != "==="]
    if one.name == "torch" and not fitting and any(fits(version, f">{last}") for version in named):
        fitting = {last}  # The nearest to a later release.
    if one.name == "torchvision" and fitting & {"1.0.1"} and not fitting & {"1.1.0"}:
        fitting = set(pytorch.DAYS)  # These releases run on any PyTorch, so people kept them.
    return fitting, one.evidence


def _fitting(package: str, range_: str) -> set[str]:
    if package == "torch":
        return {version for version in pytorch.DAYS if fits(version, range_)}
    return {
        version for version in pytorch.DAYS if any(fits(one, range_) for one in pytorch.torchvisions(version))
    }


def _of_the_day(releases: Sequence[str], day: date | None) -> str:
    """A change that is made just after a release seldom moves the code to it, so that one must wait."""
    waits = {one: _ADOPTED_AFTER if series(one) > (1, 0) else timedelta() for one in releases}
    known = [one for one in releases if pytorch.DAYS[one] + waits[one] <= (day or _UNDATED)]
    return known[-1] if known else releases[0]
