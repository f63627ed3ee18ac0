"""Reads requirements files. includes.py opens them, since one may include another."""

import re

from dlstrata.project.facts import Evidence, Facts
from dlstrata.project.readers import lines, specs
from dlstrata.project.readers.base import Include, Reader

# Every such file in such a folder is a requirements file.
FOLDER = re.compile(r"requirements?|reqs", re.IGNORECASE)
IN_FOLDER = re.compile(r".*\.(txt|in|pip)", re.IGNORECASE)

_FROM_CONDA = re.compile(
    r"^(@EXPLICIT|# This file may be used to create an environment|# packages in environment at)",
    re.MULTILINE,
)


def listing(path: str, text: str) -> specs.Listing:
    """Read pip's format, and also conda's lists, which people save under the same names."""
    found = specs.Listing(path)
    is_conda = is_from_conda(text)
    for number, line in lines.joined(re.sub(r"(?m)(^|[ \t])#.*", "", text)):
        # `pip list` writes a heading and a rule above its table.
        if not re.fullmatch(r"@EXPLICIT|Package +Version.*|[- ]*", line.strip()):
            found.add(line, number, only_if_used=is_conda, or_conda=True)
    found.declared = specs.mark_hints(found.declared, "")
    return found


def is_from_conda(text: str) -> bool:
    return bool(_FROM_CONDA.search(text))


def itself(path: str) -> Include:
    return Include((path,), Evidence(path, 0, ""))


def _read(path: str, text: str, facts: Facts) -> list[Include]:
    return [itself(path)]


READER = Reader(
    "requirements",
    r"(?=.*(requirement|\breqs\b|_reqs\b|\breqs_)).*\.(txt|in|pip)|req\.txt|(\w+[-_.])?requirements?([-_]\w+)?",
    _read,
    needs_text=False,
)
