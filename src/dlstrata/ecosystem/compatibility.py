"""Which versions work together, and how far a stack's pins may move. The facts are in compatibility.toml."""

from collections.abc import Mapping
from datetime import date
from functools import cache
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from dlstrata import files
from dlstrata.versions import exact_pin

TABLE = Path(__file__).with_suffix(".toml")
_DATA = files.parse_toml(TABLE.read_text(encoding="utf-8"))

# Package -> tested release -> the date of its interface. A package depends only on those after it.
RELEASES: Mapping[str, Mapping[str, date]] = _DATA["releases"]
ALIASES: Mapping[str, str] = _DATA["aliases"]
ON_SCIPY = frozenset(_DATA["moves"]["on_scipy"])
BUILT_ON_NUMPY = frozenset(_DATA["moves"]["built_on_numpy"])


@cache
def fits(version: str, specifier: str) -> bool:
    """Tell whether a version is in a range. One that is no number, such as a commit, fits every range."""
    try:
        return SpecifierSet(specifier).contains(Version(version), prereleases=True)
    except InvalidVersion:
        return True


@cache
def series(version: str) -> tuple[int, ...]:
    return (*Version(version).release, 0)[:2]


def movable(name: str, python: str) -> str | None:
    """Return the range within which a pin may move on this Python, or None if it may not."""
    if name not in RELEASES:
        helper: str | None = _DATA["moves"]["helpers"].get(name)
        return helper
    if python not in _DATA["moves"]["pythons"]:
        return None
    first, *_, last = map(series, RELEASES[name])
    return f">={first[0]}.{first[1]},<{last[0]}.{last[1] + 1}"


@cache
def needs(name: str, version: str) -> tuple[tuple[str, str], ...]:
    """Return the ranges that a release needs of other packages and of `python`, where an image has them."""
    found = map(Requirement, _listed("needs", name, version))
    return tuple((need.name, str(need.specifier)) for need in found)


def unstated(name: str, version: str) -> list[str]:
    """Return the requirements that a release's metadata should have had."""
    return _listed("unstated", name, version)


def _listed(table: str, name: str, version: str) -> list[str]:
    return [
        text
        for release, texts in _DATA[table].items()
        if release.startswith((f"{name}<", f"{name}>")) and fits(version, release.removeprefix(name))
        for text in texts
    ]


def installable(name: str, specifier: str, python: str) -> str:
    """Return a requirement's range, or a later pin where this Python cannot have the pinned release."""
    first = _DATA["first_on_python_39"].get(name) if series(python) >= (3, 9) else None
    pin = exact_pin(specifier)
    return f"=={first}" if first and pin and fits(pin, f"<{first}") else specifier


def tensorflow_cuda(version: str) -> str | None:
    """Return the CUDA of the stack that can give this TensorFlow a GPU."""
    return next((cuda for range_, cuda in _DATA["tensorflow_gpu"].items() if fits(version, range_)), None)


def suits_pygpu(numpy: str, held: str) -> bool:
    """Tell whether Theano's GPU back end, which is compiled for the stack's NumPy, loads with another."""
    return series(numpy) >= series(held)


def is_built_in(name: str, python: str) -> bool:
    """Tell whether a package is a backport of what this Python already has."""
    return name in _DATA["backports"] and Version(python) >= Version(_DATA["backports"][name])
