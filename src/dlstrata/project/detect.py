"""Works out the stack, the backend and the packages that a project needs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dlstrata import files
from dlstrata.downloads import git, mirrors
from dlstrata.errors import BadInput
from dlstrata.gpus.cards import Gpus
from dlstrata.project import scan, select_packages, select_stack
from dlstrata.project.facts import Declared, Facts
from dlstrata.project.import_graph import Graph
from dlstrata.project.needs import Needs
from dlstrata.project.readers import theanorc
from dlstrata.project.readers.theanorc import Portable
from dlstrata.stacks import catalog
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.lockfile import importable
from dlstrata.stacks.variant import Variant

SAVED = "dlstrata.toml"


@dataclass
class Detection:
    project: Path
    facts: Facts
    choice: select_stack.Choice
    added: select_packages.Additions = field(default_factory=select_packages.Additions)
    theanorc: Portable = field(default_factory=Portable)

    @property
    def warnings(self) -> list[str]:
        changes = [f"{self.facts.theanorc}, {change}." for change in self.theanorc.changes]
        return self.choice.warnings + self.added.warnings + changes + self.facts.warnings

    def to_json(self) -> dict[str, Any]:
        places = self.choice.evidence + [one.evidence for one in self.added.packages.values()]
        return {
            "schema": 1,
            "stack": self.choice.file and self.choice.file.stack.name,
            "backend": self.choice.backend,
            "packages": [requirement(one) for one in self.added.packages.values()],
            "extras": ["pymc3"] if self.choice.pymc3 else [],
            "as_of": self.facts.day and str(self.facts.day),
            "evidence": [{"file": p.file, "line": p.line, "text": p.text} for p in dict.fromkeys(places)],
            "warnings": self.warnings,
        }


def requirement(one: Declared) -> str:
    return f"{one.name} @ {mirrors.without_login(one.origin)}" if one.origin else one.name + one.specifier


def folder(name: str) -> Path:
    path = Path(name).expanduser()
    if not name or not path.is_dir():
        raise BadInput(f"--project {name!r} is not a folder. Name the top folder of the code.")
    return path.resolve()


def detect(
    project: Path,
    gpus: Gpus,
    forced: StackFile | None = None,
    backend: str | None = None,
    script: str | None = None,
) -> Detection:
    """`script` is the file that will be run: then what it loads decides the stack."""
    facts = scan.survey(project)
    facts.day = (forced and forced.stack.as_of) or git.last_change(project)
    graph = Graph(facts.sources)
    needs = Needs(facts, graph, script if script in facts.sources else None)
    if not needs.learning:  # a launcher, which finds its code at run time
        needs = Needs(facts, graph, None)
    candidates = [forced] if forced else [file for file in catalog.shipped() if not file.stack.needs_base]
    stacks = [(file, file.lock()) for file in candidates]
    found = Detection(
        project, facts, select_stack.choose(facts, needs, stacks, gpus, backend, forced is not None)
    )
    if file := found.choice.file:
        extras = ["pymc3"] if found.choice.pymc3 else []
        layers = set(Variant(file, tuple(found.choice.backends), tuple(extras)).layers)
        packages = [package for package in file.lock().packages if layers.intersection(package.layers)]
        held = {name.removesuffix("-gpu"): package.version for name, package in importable(packages).items()}
        found.added = select_packages.choose(facts, graph, held, file.stack.python)
    if facts.theanorc:
        found.theanorc = theanorc.read(files.read_text(project / facts.theanorc))
    return found
