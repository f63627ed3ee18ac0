"""Tells the cause and the cure of a known failure from its log. The failures are in failures.toml."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from dlstrata import files

_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass(frozen=True)
class Failure:
    name: str
    says: str  # A regular expression.
    cause: str
    cure: str
    source: str
    inferred: bool = False

    def __str__(self) -> str:
        return f"{'Likely cause' if self.inferred else 'Cause'}: {self.cause}\nCure: {self.cure}"


@cache
def known() -> list[Failure]:
    table = files.parse_toml(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return [Failure(name, **entry) for name, entry in table.items()]


def explain(log: str) -> list[Failure]:
    """Return the known failures in the order of the log, since the first often causes the others."""
    plain = _COLOURS.sub("", log).lower()
    # Terminals and mail wrap lines anywhere.
    found = [(re.search(failure.says.replace(" ", r"\s+"), plain), failure) for failure in known()]
    return [
        failure for _, failure in sorted(((m.start(), f) for m, f in found if m), key=lambda item: item[0])
    ]
