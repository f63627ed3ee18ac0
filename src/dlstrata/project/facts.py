"""What the readers find, each with its file and line."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import accumulate


@dataclass(frozen=True)
class Evidence:
    file: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line} ({self.text})" if self.line else f"{self.file} ({self.text})"


@dataclass(frozen=True)
class Import:
    name: str  # dotted; a relative one keeps its dots
    line: int
    optional: bool  # under try, if or def, so the file loads without it
    position: int = 0


Demand = tuple[str, str]  # A package, which may be `python` or a tool, and its version range.


@dataclass(frozen=True)
class Use:
    """A place in the code that works only with some versions of a package."""

    demand: Demand
    evidence: Evidence
    position: int
    on_load: bool  # Whether the file cannot even be loaded otherwise.
    stand_in: str = ""  # The name that this import binds, if the images let it pass until that name is used.


@dataclass(eq=False)
class Source:
    """One script or notebook."""

    path: str
    imports: list[Import] = field(default_factory=list)
    demands: dict[Demand, Evidence] = field(default_factory=dict)  # Each with the first place that has it.
    signs: dict[str, Evidence] = field(default_factory=dict)  # those of knowledge.toml that it shows
    backend: tuple[str, Evidence] | None = None
    uses: list[Use] = field(default_factory=list)  # Every place, since some are in code that nothing calls.
    programs: dict[str, Evidence] = field(default_factory=dict)  # Those that it starts.
    text: str = ""
    code: str = ""  # The text with its comments and strings blanked. Positions refer to both.
    lines: Sequence[int] | None = None  # For a notebook, each line's number in its file.

    @cached_property
    def _line_ends(self) -> list[int]:
        return list(accumulate(len(line) + 1 for line in self.code.split("\n")))

    def place(self, position: int, what: str) -> Evidence:
        number = bisect_right(self._line_ends, position)
        return Evidence(
            self.path, self.lines[min(number, len(self.lines)) - 1] if self.lines else number, what
        )


@dataclass(frozen=True)
class Declared:
    name: str
    specifier: str
    evidence: Evidence
    origin: str = ""  # a wheel's path or a git source, in place of the index
    # It is from a README, an extra or a list of a whole environment, most of which the project never uses.
    only_if_used: bool = False
    extras: tuple[str, ...] = ()
    marker: str = ""  # The condition under which it holds, as in `python_version < "3"`.
    refusal: str = ""  # Why its source is not used, and the option that helps.
    is_users: bool = False  # Whether the user named it, and so may name any source.
    hashes: tuple[str, ...] = ()  # The files that it allows, each as in `sha256:HEX`.
    list_length: int = 0  # The length of its list, if only that or the list's kind sets `only_if_used`.

    def __post_init__(self) -> None:
        # The readers' patterns match the digits of every script, but a specifier takes only 0 to 9.
        if not self.specifier.isascii():
            object.__setattr__(self, "specifier", re.sub(r"\d", lambda m: str(int(m[0])), self.specifier))


@dataclass(frozen=True)
class Index:
    """A package index, or a page of links, that a file names."""

    url: str
    evidence: Evidence
    applies_to: tuple[str, int]  # The file whose packages may come from there, and one command's line or 0.
    is_hint: bool = False  # It stands in a README or the like.


@dataclass
class ImageSettings:
    """How a Dockerfile's last stage sets up its container."""

    path: str
    variables: dict[str, tuple[str, Evidence]] = field(default_factory=dict)
    copies: list[tuple[str, str]] = field(default_factory=list)  # From the context, to an absolute path.
    workdir: str = "/"


@dataclass(frozen=True)
class Submodule:
    path: str  # From the project's top.
    url: str
    evidence: Evidence


@dataclass
class Facts:
    sources: dict[str, Source] = field(default_factory=dict)
    declared: list[Declared] = field(default_factory=list)
    indexes: list[Index] = field(default_factory=list)
    # The Keras backends that settings files and READMEs name.
    backends: list[tuple[str, Evidence]] = field(default_factory=list)
    # Those that a README names in words, and those of shell scripts. They count only if they agree.
    backend_hints: list[tuple[str, Evidence]] = field(default_factory=list)
    quoted_orders: dict[str, Evidence] = field(default_factory=dict)  # The channel orders that READMEs name.
    keras_json: str | None = None  # The file's path.
    theanorc: str | None = None
    has_cuda_sources: bool = False
    system: list[Declared] = field(default_factory=list)  # Debian or Ubuntu packages.
    own_names: set[str] = field(default_factory=set)  # The names under which the project itself is packaged.
    top_package: str | None = None  # The name under which the code imports the project's top folder.
    # The first file of each kind that is compiled or drives a build: "c", "cython", "make" or "cmake".
    native: dict[str, Evidence] = field(default_factory=dict)
    extensions: list[str] = field(default_factory=list)  # Its C, C++ and Cython sources.
    # The commands in each shell script and Makefile, as lists of words.
    commands: dict[str, list[list[str]]] = field(default_factory=dict)
    dockerfiles: list[ImageSettings] = field(default_factory=list)
    submodules: list[Submodule] = field(default_factory=list)
    readme_scripts: list[str] = field(default_factory=list)  # The scripts that READMEs start, by name.
    day: date | None = None
    dated_by: Evidence | None = None
    may_be_older: bool = True  # Whether the code may be from before that day.
    channels: str | None = None  # "first" or "last", if the user or the stack file says so.
    # The release of PyTorch that the code is for, if the user or the stack file says so.
    pytorch: tuple[str, Evidence] | None = None
    supplied: frozenset[str] = frozenset()  # The modules of frameworks that the user brings as packages.
    warnings: list[str] = field(default_factory=list)
    keras_text: str = ""
    theanorc_text: str = ""
