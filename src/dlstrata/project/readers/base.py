"""The interface that every reader has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dlstrata.project.facts import Evidence, Facts

LARGEST_SOURCE = 1_000_000


@dataclass(frozen=True)
class Include:
    """A requirements file to read."""

    paths: tuple[str, ...]  # Where it may be, from the project's top. The first that exists is taken.
    evidence: Evidence
    only_if_used: bool = False
    is_constraint: bool = False
    may_be_missing: bool = False


@dataclass(frozen=True)
class Reader:
    kind: str
    pattern: str  # Matches the file's name, in any letter case.
    # Takes the file's path and its text, adds to the facts, and returns the requirements files that it names.
    # Raises ValueError if the file is not valid.
    read: Callable[[str, str, Facts], Sequence[Include] | None]
    largest: int = LARGEST_SOURCE  # A file of more bytes is skipped.
    needs_text: bool = True  # If not, the file is not opened, and `read` gets an empty text.
    # Such a file does not make a folder of data count as code, and is skipped in silence if it is too large.
    is_minor: bool = False
