"""The interface that every reader has."""

from collections.abc import Callable
from dataclasses import dataclass

from dlstrata.project.facts import Facts

LARGEST_SOURCE = 1_000_000


@dataclass(frozen=True)
class Reader:
    kind: str
    pattern: str  # Matches the file's name, in any letter case.
    # Takes the file's path and its text, and adds to the facts. Raises ValueError if the file is not valid.
    read: Callable[[str, str, Facts], None]
    largest: int = LARGEST_SOURCE  # A file of more bytes is skipped.
