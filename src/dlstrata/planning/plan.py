"""The plan for one command on a project. It is made once, and no later stage changes it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from dlstrata.errors import BadInput, Unavailable
from dlstrata.frameworks import MODES
from dlstrata.gpus.cards import Gpus
from dlstrata.paths import WORK
from dlstrata.planning.ranking import Decision
from dlstrata.planning.request import CudaUse, Mount, Request, on_host
from dlstrata.planning.select_pytorch import Pick
from dlstrata.project.facts import Declared, Evidence, Source
from dlstrata.redaction import without_login
from dlstrata.stacks.features import EXTRAS
from dlstrata.stacks.schema import Layer
from dlstrata.stacks.variant import Variant

ABOVE = "/project"  # Where a project whose top folder is a package is mounted again, under its name.
_SETTINGS_FILES = {"/etc/keras.json": "DLSTRATA_KERAS_JSON", "/etc/theanorc": "THEANORC"}
_SECRET = re.compile(
    r"^\w*(KEY(?!POINT|WORD|FRAME)|TOKEN(?!IZ)|SECRET|(?<!LOW)(?<!HIGH)(?<!BY)PASS(?!ES)|PWD|CRED|AUTH(?!ORS?=))|://",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Container:
    command: tuple[str, ...]  # It starts with the mode, if there is one.
    workdir: str
    mounts: tuple[Mount, ...]
    environment: Mapping[str, str]
    files: Mapping[str, str]  # The settings files to put in the container: path -> text.
    network: str | None
    terminal: bool
    port: int | None
    relayed: Mapping[int, int] = field(default_factory=dict)  # This machine's ports, to the container's.
    of_the_project: Mapping[str, str] = field(
        default_factory=dict
    )  # The variables that its own files call for.

    @property
    def portable_environment(self) -> dict[str, str]:
        """Return the variables for an image. The user's own may be secrets, or name this machine's cards."""
        own = {name: path for path, name in _SETTINGS_FILES.items() if path in self.files}
        secret = self.secret_names
        public = {name: text for name, text in self.of_the_project.items() if name not in secret}
        path = ":".join([*filter(None, [public.pop("PYTHONPATH", "")]), WORK, f"{WORK}/src", ABOVE])
        return {"PYTHONPATH": path, "PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1", **own, **public}

    @property
    def secret_names(self) -> list[str]:
        """Return the project's variables that no image may hold."""
        return [name for name, text in self.of_the_project.items() if _SECRET.search(f"{name}={text}")]

    def on_host(self, path: str) -> Path | None:
        return on_host(path, self.mounts)


@dataclass(frozen=True)
class Setup:
    command: str
    files: frozenset[str] = frozenset()  # Those that it names or runs, by their paths in the container.
    packages: frozenset[str] = frozenset()  # The folders that it installs a copy of.


@dataclass(frozen=True)
class Selection:
    """The image and the packages that a project gets, and why. `detect` prints this."""

    project: Path
    image: Variant
    late_extras: tuple[str, ...]  # They join the image once the project's packages are locked.
    backend: str
    is_saved: bool  # Whether the image's stack is the project's dlstrata.toml.
    saves: bool
    cuda: CudaUse
    as_of: date | None
    channels: str | None  # The user's own choice of Keras's channel order.
    packages: tuple[Declared, ...]  # To add on top of the image.
    guessed: frozenset[str]  # The run goes on without those of these that do not resolve.
    left_out: frozenset[str]
    # The packages whose source is not used, each with its declaration. The index's must not replace them.
    withheld: Mapping[str, Evidence]
    hashed: tuple[Declared, ...]  # The requirements that allow only certain files.
    system: tuple[Declared, ...]  # Debian packages. Only the user's own must exist.
    compiler: bool  # Whether the project builds code of its own.
    setup: tuple[Setup, ...]
    evidence: tuple[Evidence, ...]
    warnings: tuple[str, ...]
    moves: tuple[str, ...]  # The stack's pins that move, each with its reason.
    runtime: str | None  # What computes, where that is not plain: TensorFlow 1 or the bridge, say.
    decision: Decision | None  # It is None if there was only one stack to choose from.
    pytorch: Pick | None = None

    @property
    def stack_name(self) -> str:
        """Return the stack's name. A saved project goes by that of the shipped stack that it extends."""
        file = self.image.file
        return file.shipped_parent.stem if self.is_saved and file.shipped_parent else file.stack.name

    @property
    def is_to_be_saved(self) -> bool:
        return self.saves and not self.is_saved

    def to_json(self) -> dict[str, Any]:
        file, packages = self.image.file, [requirement(one) for one in self.packages]
        system = [one.name for one in self.system]
        if self.is_saved:
            system = [*file.stack.layers.get("system", Layer()).apt, *system]
            layer = file.stack.layers.get("packages", Layer())
            saved = [name + specifier for name, specifier in layer.pypi.items()]
            saved += [f"{name} @ {without_login(source)}" for name, source in layer.git.items()]
            packages = saved + [Path(wheel).name for wheel in layer.wheels] + packages
        return detection(self.as_of, self.evidence, self.warnings) | {
            "stack": self.stack_name,
            "stack_file": None if file.shipped else str(file.path),
            "decided_by": self.decision and asdict(self.decision),
            "backend": self.backend,
            "backends": list(self.image.backends),
            "bridge": "bridge" in self.image.layers,
            "runtime": self.runtime,
            "pytorch": self.pytorch
            and {
                "version": self.pytorch.version,
                "behaves_as": self.pytorch.behaves_as,
                "restored": self.pytorch.restored,
            },
            "packages": packages,
            "system": system,
            "setup": [one.command for one in self.setup],
            "extras": [name for name in EXTRAS if name in (*self.image.extras, *self.late_extras)],
        }


@dataclass(frozen=True)
class Plan:
    selection: Selection
    container: Container
    sources: Sequence[Source]  # The code that may run.
    commands: Sequence[Sequence[str]]  # All that the command and the setup run.
    unbuilt: Mapping[str, str]  # The project's extension -> the command that builds it.
    own_modules: Mapping[str, str]  # Its top-level module -> the folder.
    executed: Sequence[
        str
    ]  # The project's files that may run as scripts of a shell, of make or of the kernel.
    request: Request | None = None
    gpus: Gpus = field(default_factory=Gpus)  # Those that it was made for.

    @property
    def mode(self) -> str | None:
        return next((word for word in self.container.command[:1] if word in MODES), None)

    @property
    def project(self) -> Path:
        return self.selection.project


class NoStack(Unavailable):
    """No stack serves the code."""

    def __init__(self, as_of: date | None, evidence: Sequence[Evidence], warnings: Sequence[str]) -> None:
        super().__init__("\n".join([*warnings, "To try one anyway, add --cuda X or --stack NAME."]))
        self.detection = detection(as_of, evidence, warnings)


class Refused(BadInput):
    """A stack serves the code, but a run would rest on a guess or on a damaged file."""

    def __init__(self, reason: str, selection: Selection) -> None:
        super().__init__(reason)
        self.detection = selection.to_json() | {"warnings": [*selection.warnings, reason]}


def detection(as_of: date | None, evidence: Sequence[Evidence], warnings: Sequence[str]) -> dict[str, Any]:
    """Return the document of `detect --json`, as it is with no stack."""
    return {
        "schema": 1,
        "stack": None,
        "stack_file": None,
        "decided_by": None,
        "backend": None,
        "backends": [],
        "bridge": False,
        "runtime": None,
        "pytorch": None,
        "packages": [],
        "system": [],
        "setup": [],
        "extras": [],
        "as_of": as_of and str(as_of),
        "evidence": [asdict(place) for place in evidence],
        "warnings": list(warnings),
    }


def requirement(one: Declared) -> str:
    if one.origin:
        return f"{one.name} @ {without_login(one.origin)}"
    return one.name + (f"[{','.join(one.extras)}]" if one.extras else "") + one.specifier
