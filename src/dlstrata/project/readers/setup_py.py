"""Reads the install_requires of a setup.py, without running it."""

from dlstrata.downloads import requirements
from dlstrata.project.facts import Declared, Facts
from dlstrata.project.readers import specs
from dlstrata.project.readers.base import Reader


def from_setup(path: str, text: str) -> list[Declared]:
    found = [one for number, line in requirements.from_setup(text) if (one := specs.pip(line, path, number))]
    return specs.mark_exported(found, path, may_be_generated=False)


def _read(path: str, text: str, facts: Facts) -> None:
    facts.declared += from_setup(path, text)


READER = Reader("setup", r"setup\.py", _read)
