"""knowledge.toml, as tables to look things up in."""

import re
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

from dlstrata import files
from dlstrata.ecosystem import api, compatibility, imports
from dlstrata.project.facts import Demand
from dlstrata.stacks.lockfile import pypi_name

_DATA = files.parse_toml(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Idiom:
    name: str
    demand: Demand
    pattern: re.Pattern[str]
    until: date | None
    beside: str  # The package that a file must import for it to count.
    in_strings: bool  # Whether the pattern also looks at the text of strings.
    only_with: re.Pattern[str]  # The file's text must match it.
    unless: re.Pattern[str]  # It must not match this one.


def _by_name(table: dict[str, dict[str, list[str]]]) -> dict[str, Demand]:
    return {
        name: (package, range_)
        for package, ranges in table.items()
        for range_, names in ranges.items()
        for name in names
    }


def _idiom(name: str, entry: dict[str, Any]) -> Idiom:
    package = re.split("[<>]", entry["needs"])[0]
    return Idiom(
        name,
        (package, entry["needs"].removeprefix(package)),
        re.compile(entry["pattern"]),
        entry.get("until"),
        entry.get("beside") or package,
        entry.get("in_strings", False),
        re.compile(entry.get("only_with", "")),
        re.compile(entry.get("unless", "(?!)")),
    )


LASAGNE_SOURCE: str = _DATA["unreleased"]["lasagne"]["source"]
LASAGNE_RELEASED: str = _DATA["unreleased"]["lasagne"]["released"]
NAMES = _by_name(_DATA["names"]) | dict.fromkeys(
    _DATA["unreleased"]["lasagne"]["names"], ("lasagne", f">{LASAGNE_RELEASED}")
)
_RESTORED = frozenset(_DATA["restored"]["names"])
RESTORED_WITH_PYTORCH = frozenset(_DATA["restored"]["with_pytorch"])
WITH_STAND_INS = tuple(_DATA["restored"]["with_stand_ins"])
CALLS = _by_name(_DATA["calls"])
IDIOMS = {name: _idiom(name, entry) for name, entry in _DATA["idioms"].items()}
ONLY_SIGNS = {name for name, entry in _DATA["idioms"].items() if entry.get("only_a_sign")}
IMPLIED_BY_TEXT = [
    (beside, package, re.compile(pattern))
    for beside, patterns in _DATA["implied_by_text"].items()
    for package, pattern in patterns.items()
]
IMPLIED = frozenset([*_DATA["implied"], *(package for _, package, _ in IMPLIED_BY_TEXT)])
SIGNS: dict[str, list[str]] = _DATA["signs"] | _DATA["implied"]  # Each with the names that show it.
PROGRAMS: dict[str, str] = _DATA["programs"]
UNSERVED: dict[str, str] = _DATA["unserved"]
PACKAGES = api.PACKAGES  # Import -> package, for those whose names have a measured table.
FOLLOWED = {
    *PACKAGES,
    *(name.partition(".")[0] for name in NAMES),
}  # Their names are followed through the code.
BUILT_ON = {name: framework for framework, names in _DATA["built_on"].items() for name in names}
GYM: dict[str, Any] = _DATA["gym"]
COMPILED: dict[str, list[str]] = _DATA["compiled"]
FOR_TF_KERAS: dict[str, str] = _DATA["for_tf_keras"]
FROM_GIT: dict[str, str] = _DATA["from_git"]["modules"]
UPSTREAM = re.compile(_DATA["from_git"]["upstream"], re.IGNORECASE)
PYTHON2_MODULES = frozenset(_DATA["python2"]["modules"])
NEVER = re.compile(_DATA["never"]["packages"])
NEVER_SYSTEM = re.compile(_DATA["never"]["system"])
TOOLS = re.compile(_DATA["never"]["tools"])
OPTIONAL: dict[str, set[str]] = {name: set(used) for name, used in _DATA["optional"].items()}
CPU_ONLY: dict[str, str] = _DATA["cpu_only"]
BUILD_TOOLS = frozenset(_DATA["never"]["build_tools"])


def package_name(declared: str) -> str:
    name = pypi_name(declared.lower())
    return str(_DATA["aliases"].get(name) or compatibility.ALIASES.get(name, name))


def package_of(module: str) -> str:
    """Return the package that gives a module. For an unknown one, that is taken to have the same name."""
    return imports.package(module) or package_name(module.partition(".")[0])


def prefixes(name: str) -> list[str]:
    parts = name.split(".", 8)
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]


@cache
def demand_of(name: str, keyword: str | None = None) -> tuple[Demand, str] | None:
    """Return what a dotted name demands, or a call of it with a keyword, and the part that demands it."""
    if name in _RESTORED:
        return None
    if listed := next((prefix for prefix in prefixes(name) if prefix in NAMES), None):
        return (NAMES[listed], listed) if not keyword else None
    span = api.span(name, keyword)
    if span is None or not span.specifier or (keyword and span == api.span(name)):
        return None
    return (span.package, span.specifier), f"{span.name}({keyword}=)" if keyword else span.name
