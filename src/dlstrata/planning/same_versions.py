"""Gives a project's scripts, notebooks and shell the same versions, unless a script cannot run with them."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

from dlstrata.ecosystem import api
from dlstrata.ecosystem.compatibility import RELEASES, fits
from dlstrata.frameworks import VERSIONS
from dlstrata.planning import version_distance
from dlstrata.planning.candidates import Candidate, unmet_demands
from dlstrata.planning.needs import Needs
from dlstrata.planning.select_packages import Additions
from dlstrata.planning.select_versions import Move
from dlstrata.project.facts import Declared, Facts
from dlstrata.versions import exact_pin

_TRAINS = re.compile(r"(?<![a-z])train", re.IGNORECASE)
_STARTS = re.compile(r"(main|run)(?![a-z])", re.IGNORECASE)
_PUT_ASIDE = re.compile(r"(?<![a-z])(old|legacy|deprecated|archived?|backup|tests?)(?![a-z])", re.IGNORECASE)


def main_script(facts: Facts, whole: Needs) -> str | None:
    """Return the script that people most likely run: by its name, by the README, and then the topmost."""
    named = set(facts.readme_scripts)

    def signs(path: str) -> tuple[bool, ...]:
        name = posixpath.basename(path)
        return bool(_TRAINS.search(name)), name in named, bool(_STARTS.match(name))

    scripts = [path for path in sorted(whole.scripts) if any(signs(path)) and not _PUT_ASIDE.search(path)]
    return max(scripts, key=lambda path: (signs(path), -path.count("/")), default=None)


def if_as_good(
    usual: Candidate, best: Candidate, needs: Needs, declared: Sequence[Declared], facts: Facts
) -> Candidate:
    """Return the project's usual versions if they serve a script as well as its `best` do, or else those."""
    versions = usual.versions
    unmet = unmet_demands(needs, versions)
    # A name that has stayed may mean something else in another major release.
    frameworks = VERSIONS.keys() & versions.keys() & best.versions.keys() & {*needs.frameworks, best.backend}
    is_as_good = (
        (usual.file, usual.backend) == (best.file, best.backend)
        and set(unmet) <= set(best.unmet)
        and best.versions.get("torch") in (None, versions.get("torch"))
        and usual.on_gpu >= best.on_gpu
        and usual.has_gpu_wheel >= best.has_gpu_wheel
        and all(versions[name][0] == best.versions[name][0] for name in frameworks)
        and not any(
            _is_a_leftover(name, move, needs, facts)
            for name, move in usual.moves.items()
            if best.versions.get(name, move.version) != move.version
        )
        and not any(
            version_distance.distance(one, versions) > version_distance.distance(one, best.versions)
            for one in declared
        )
    )
    if not is_as_good:
        return best
    # The script's image leaves out the frameworks and extras that it does not use.
    held = {name for name in best.held if name not in VERSIONS or name in {*frameworks, *best.moves, "keras"}}
    moves = {name: move for name, move in usual.moves.items() if name in held}
    kept = {**best.held, **{name: move.version for name, move in moves.items()}}
    has_gpu_wheel = usual.has_gpu_wheel and "tensorflow" in moves
    return replace(best, moves=moves, versions=kept, unmet=unmet, has_gpu_wheel=has_gpu_wheel)


def _is_a_leftover(name: str, move: Move, needs: Needs, facts: Facts) -> bool:
    """Tell whether a version is for another part of the project, or for a file that it has outlived."""
    if move.evidence.file not in facts.sources:
        return not needs.is_concerned(move.evidence.file)
    return name in VERSIONS and version_distance.is_outlived(move.version, RELEASES[name], facts.day)


def with_usual_ranges(own: Additions, usual: Additions) -> Additions:
    """Ask for each of a script's packages as the whole project does, where that suits the script."""
    packages = {
        name: replace(other, extras=one.extras)
        if (other := usual.packages.get(name)) and _suits(other, one)
        else one
        for name, one in own.packages.items()
    }
    return replace(own, packages=packages)


def with_ranges_of_main(whole: Additions, main: Additions) -> Additions:
    """Where the main script cannot share a package with the others, it decides for the project."""
    own = with_usual_ranges(main, whole).packages
    packages = {name: replace(own.get(name, one), extras=one.extras) for name, one in whole.packages.items()}
    return replace(whole, packages=packages)


def _suits(usual: Declared, own: Declared) -> bool:
    if usual.origin or own.origin or usual.specifier == own.specifier:
        return False
    pin = exact_pin(usual.specifier)
    versions = (
        [pin] if pin else [version for version, _ in api.releases(own.name) if fits(version, usual.specifier)]
    )
    return not own.specifier or (bool(versions) and all(fits(version, own.specifier) for version in versions))
