"""Reads the version of Python from runtime.txt and .python-version."""

import re

from dlstrata.project.facts import Declared, Facts
from dlstrata.project.readers import specs
from dlstrata.project.readers.base import Reader

# pyenv also has names such as anaconda3-5.2.0, whose last part is not Python's version.
_VERSION = re.compile(r"(?:python[- ]?)?([23](?:\.\d{1,2})?)(?!\d)|(?:ana|mini)conda([23])", re.IGNORECASE)


def _read(path: str, text: str, facts: Facts) -> None:
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith("#"):
            # A runtime.txt that does not say "python" may be a record of timings.
            if (found := _VERSION.match(line)) and (line[0].isalpha() or not path.lower().endswith(".txt")):
                specifier = specs.series("python", found[1] or found[2])
                facts.declared.append(Declared("python", specifier, specs.evidence(path, number, line)))
            return


READER = Reader("runtime", r"runtime\.txt|\.python-version", _read, is_minor=True)
