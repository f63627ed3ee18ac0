"""knowledge.toml, as tables to look things up in."""

import re
from pathlib import Path

from dlstrata import files
from dlstrata.stacks.lockfile import pypi_name

_DATA = files.parse_toml(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))

LASAGNE_SOURCE: str = _DATA["unreleased"]["lasagne"]["source"]
LASAGNE_RELEASED: str = _DATA["unreleased"]["lasagne"]["released"]
# Dotted name -> (package, version range)
NAMES: dict[str, tuple[str, str]] = {
    name: (package, range_)
    for package, ranges in _DATA["names"].items()
    for range_, names in ranges.items()
    for name in names
} | dict.fromkeys(_DATA["unreleased"]["lasagne"]["names"], ("lasagne", f">{LASAGNE_RELEASED}"))
SIGNS: dict[str, str] = {name: sign for sign, names in _DATA["signs"].items() for name in names}
FRAMEWORKS: dict[str, str] = _DATA["frameworks"]
UNSERVED: dict[str, str] = _DATA["unserved"]
PACKAGES: dict[str, str] = _DATA["packages"] | {name: name for name in _DATA["same"]["names"]}
PYTHON2_MODULES = frozenset(_DATA["python2"]["modules"])
NEVER = re.compile(_DATA["never"]["packages"])


def package_name(declared: str) -> str:
    name = pypi_name(declared.lower())
    return str(_DATA["aliases"].get(name, name))
