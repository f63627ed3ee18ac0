"""Reads requirements files."""

import re

from dlstrata.project.facts import Declared, Facts
from dlstrata.project.readers import specs
from dlstrata.project.readers.base import Reader


def from_requirements(path: str, text: str) -> list[Declared]:
    """Read pip's format, and also the output of `conda list`, which people save under the same name."""
    found = []
    pending = ""
    for number, line in enumerate(text.split("\n"), 1):
        line = pending + re.sub(r"(^|\s)#.*", "", line).strip()
        pending = line[:-1] if line.endswith("\\") else ""
        if not pending and (
            one := specs.pip(re.sub(r"\s--hash\S*.*", "", line), path, number)
            or specs.conda(line, path, number)
        ):
            found.append(one)
    return specs.mark_exported(found, path)


def _read(path: str, text: str, facts: Facts) -> None:
    facts.declared += from_requirements(path, text)


READER = Reader("requirements", r".*requirements?.*\.(txt|in)", _read)
