"""Tells which package of Debian 12 holds a file, and which ones a PyPI package needs."""

import re
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from dlstrata import files

NEEDS = Path(__file__).with_suffix(".toml")
FILES = Path(__file__).with_name("debian_files.toml")
FOR_TK = "libx11-6"
_SLIM = Path(__file__).with_name("slim.txt")
_LOCALES = Path(__file__).with_name("locales.txt")


def in_the_base() -> list[str]:
    """Return the packages of Debian's slim image, which a bootstrapped OS has too."""
    return _lines(_SLIM)


def _lines(path: Path) -> list[str]:
    return [line for line in path.read_text(encoding="utf-8").splitlines() if not line.startswith("#")]


def locale(name: str) -> str | None:
    """Return the line of /etc/locale.gen that makes a locale, or None if it needs none or Debian lacks it."""
    return _locales().get(_locale_key(name))


@cache
def _locales() -> dict[str, str]:
    found: dict[str, str] = {}
    for line in _lines(_LOCALES):
        name, charset = line.split()
        place, at, variant = name.partition("@")
        with_charset = f"{place.partition('.')[0]}.{charset}{at}{variant}"
        found |= {
            _locale_key(spelling): line for spelling in (name, with_charset) if not name.startswith("C.")
        }
    return found


def _locale_key(name: str) -> str:
    """Spell the character set as glibc does, for which UTF-8 and utf8 are the same."""
    return re.sub(r"(?<=\.)[^@]+", lambda charset: re.sub(r"[-_]", "", charset[0].lower()), name)


@cache
def _table(path: Path) -> dict[str, dict[str, Any]]:
    return files.parse_toml(path.read_text(encoding="utf-8"))


def _holder(kind: str, name: str) -> str | None:
    return _table(FILES)[kind].get(name)


def for_library(soname: str) -> str | None:
    """Return the package that holds a shared library of exactly this name and version."""
    return _holder("libraries", PurePosixPath(soname).name)


def versions_of(soname: str) -> list[str]:
    """Return the names under which Debian 12 has this library, in whichever version."""
    stem = PurePosixPath(soname).name.partition(".so")[0] + ".so."
    return [name for name in _table(FILES)["libraries"] if name.startswith(stem)]


def for_program(name: str) -> str | None:
    return _holder("programs", PurePosixPath(name).name)


def for_header(path: str) -> str | None:
    """Return the package that holds a header, named as in an #include line."""
    parts = PurePosixPath(path).parts[-4:]
    names = ["/".join(parts[start:]) for start in range(len(parts))]
    if found := next(filter(None, (_holder("headers", name) for name in names)), None):
        return found
    # A library's other headers lie beside the listed ones.
    folder = path.rpartition("/")[0]
    beside = {held for name, held in _table(FILES)["headers"].items() if name.rpartition("/")[0] == folder}
    if folder and len(beside) == 1:
        return str(beside.pop())
    return _holder("headers", "boost/version.hpp") if path.startswith("boost/") else None


@cache
def _run_needs() -> list[tuple[Requirement, list[str]]]:
    return [(Requirement(key), needs) for key, needs in _table(NEEDS)["to-run"].items()]


def for_package(name: str, version: str) -> list[str]:
    """Return what a PyPI package needs at run time and does not bundle."""
    try:
        release = Version(version)
    except InvalidVersion:
        release = None  # As from git. Every version's needs are then given.
    return sorted(
        {
            need
            for row, needs in _run_needs()
            if row.name == canonicalize_name(name)
            and (release is None or row.specifier.contains(release, prereleases=True))
            for need in needs
        }
    )


def is_added(name: str) -> bool:
    """Tell whether a package of Debian is among those that other things bring in unasked."""
    named = (*_table(FILES)["programs"].values(), FOR_TK)
    return name in named or any(name in needs for _, needs in _run_needs())


def to_build(name: str) -> list[str]:
    """Return what the source of a PyPI package needs to compile, besides a C and a C++ compiler."""
    return list(_table(NEEDS)["to-build"].get(canonicalize_name(name), ()))


def renamed(name: str) -> str:
    """Return Debian 12's name for a package of an old Ubuntu. Most names are the same."""
    return str(_table(NEEDS)["renamed"].get(name, name))
