"""An explained failure, and what may be known of the run that failed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date


@dataclass(frozen=True)
class Failure:
    name: str
    cause: str
    cure: str
    source: str = ""
    inferred: bool = False

    def __str__(self) -> str:
        return f"{'Likely cause' if self.inferred else 'Cause'}: {self.cause}\nCure: {self.cure}"


@dataclass(frozen=True)
class Context:
    """The facts of a failed run. For a log alone, none is known."""

    # PyPI name, or "python" -> the installed version
    versions: Mapping[str, str] = field(default_factory=dict)
    day: date | None = None  # The date of the code.
    # Lists the project's files that are Git LFS pointers. It is called only when a file was unreadable.
    lfs_pointers: Callable[[], list[str]] | None = None
    # An extension module of the project -> the command that builds it
    unbuilt: Mapping[str, str] = field(default_factory=dict)
    # A module of the project -> the folder that holds it
    own_modules: Mapping[str, str] = field(default_factory=dict)


def derived(name: str, cause: str, cure: str, inferred: bool = False) -> Failure:
    return Failure(name, cause, cure, inferred=inferred)
