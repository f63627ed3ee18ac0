"""The plan for one command on a project. `detect` prints it, and `run` executes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from dlstrata.paths import WORK
from dlstrata.planning.request import Mount, on_host
from dlstrata.project.facts import Declared, Evidence, Source
from dlstrata.redaction import without_login
from dlstrata.stacks.inheritance import SHIPPED
from dlstrata.stacks.schema import Layer
from dlstrata.stacks.variant import Variant

_PORTABLE = ("PYTHONIOENCODING", "PYTHONUNBUFFERED", "DLSTRATA_KERAS_JSON", "THEANORC")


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

    @property
    def portable_environment(self) -> dict[str, str]:
        """Return the variables for an image. The user's own may be secrets, or name this machine's cards."""
        own = {name: self.environment[name] for name in _PORTABLE if name in self.environment}
        return {"PYTHONPATH": f"{WORK}:{WORK}/src:/project", **own}

    def on_host(self, path: str) -> Path | None:
        return on_host(path, self.mounts)


@dataclass(frozen=True)
class Setup:
    command: str
    files: frozenset[str] = frozenset()  # Those that it names or runs, by their paths in the container.
    packages: frozenset[str] = frozenset()  # The folders that it installs a copy of.


@dataclass(frozen=True)
class RunPlan:
    project: Path
    evidence: tuple[Evidence, ...]
    warnings: tuple[str, ...]
    as_of: date | None
    image: Variant | None = None  # None if no stack serves the code.
    is_saved: bool = False  # Whether the image's stack is the project's dlstrata.toml.
    backend: str | None = None
    packages: tuple[Declared, ...] = ()  # To add on top of the image.
    guessed: frozenset[str] = frozenset()  # The run goes on without those of these that do not resolve.
    left_out: frozenset[str] = frozenset()
    # The packages whose source is not used, each with its declaration. The index's must not replace them.
    withheld: Mapping[str, Evidence] = field(default_factory=dict)
    container: Container | None = None
    refusal: str | None = None  # Why `run` must not start, although an image was chosen.
    runtime: str | None = None  # What computes, where that is not plain: TensorFlow 1 or the bridge, say.
    moves: tuple[str, ...] = ()  # The stack's pins that move, each with its reason.
    system: tuple[Declared, ...] = ()  # Debian packages. Only the user's own must exist.
    compiler: bool = False  # Whether the project builds code of its own.
    setup: tuple[Setup, ...] = ()
    unbuilt: Mapping[str, str] = field(default_factory=dict)  # The project's extension -> what builds it.
    own_modules: Mapping[str, str] = field(default_factory=dict)  # Its top-level module -> the folder.
    needs_cuda: bool = True  # If not, the image may be built without it.
    channels: str | None = None  # The user's own choice of Keras's channel order.
    hashed: tuple[Declared, ...] = ()  # The requirements that allow only certain files.
    sources: Sequence[Source] = ()  # The code that may run.
    commands: Sequence[Sequence[str]] = ()  # All that the command and the setup run.

    def to_json(self) -> dict[str, Any]:
        file = self.image and self.image.file
        stack, packages = file and file.stack.name, [requirement(one) for one in self.packages]
        system = [one.name for one in self.system]
        if file and self.is_saved:
            system = [*file.stack.layers.get("system", Layer()).apt, *system]
            stack = next((path.stem for path in reversed(file.ancestors) if path.parent == SHIPPED), stack)
            layer = file.stack.layers.get("packages")
            if layer:
                saved = [name + specifier for name, specifier in layer.pypi.items()]
                saved += [f"{name} @ {without_login(source)}" for name, source in layer.git.items()]
                packages = saved + [Path(wheel).name for wheel in layer.wheels] + packages
        return {
            "schema": 1,
            "stack": stack,
            "stack_file": str(file.path) if file and not file.shipped else None,
            "backend": self.backend,
            "backends": list(self.image.backends) if self.image else [],
            "bridge": bool(self.image and "bridge" in self.image.layers),
            "runtime": self.runtime,
            "packages": packages,
            "system": system,
            "setup": [one.command for one in self.setup],
            "extras": list(self.image.extras) if self.image else [],
            "as_of": self.as_of and str(self.as_of),
            "evidence": [{"file": p.file, "line": p.line, "text": p.text} for p in self.evidence],
            "warnings": [*self.warnings, *([self.refusal] if self.refusal else [])],
        }


def requirement(one: Declared) -> str:
    if one.origin:
        return f"{one.name} @ {without_login(one.origin)}"
    return one.name + (f"[{','.join(one.extras)}]" if one.extras else "") + one.specifier
