"""What a project's code demands, and which files break where a demand is not met."""

from collections.abc import Sequence

from dlstrata.project import knowledge
from dlstrata.project.facts import Evidence, Facts, Source
from dlstrata.project.import_graph import Graph
from dlstrata.stacks.features import EXTRA_PACKAGES

Demand = tuple[str, str]  # a package, and its version range
NVCC = ("nvcc", "")


class Needs:
    def __init__(self, facts: Facts, graph: Graph, script: str | None) -> None:
        """Gather the demands of the whole project, or only of the files that `script` loads."""
        self._graph = graph
        self._extra_packages: set[str] = set()
        self.scope = graph.reach([script], graph.loads) if script else set(facts.sources)
        self.demands: dict[Demand, list[Evidence]] = {}
        self.frameworks: dict[str, list[Evidence]] = {}  # optional imports too
        self.eager: Evidence | None = None
        for path, source in facts.sources.items():
            if path in self.scope:
                self._add(source)
                self.eager = self.eager or source.signs.get("eager")
                if facts.has_cuda_sources and "custom-ops" in source.signs:
                    self.demands.setdefault(NVCC, []).append(source.signs["custom-ops"])
        imports = [places for (_, range_), places in self.demands.items() if not range_]
        importers = (place.file for places in [*imports, *self.frameworks.values()] for place in places)
        self.learning = graph.reach(importers, graph.loaded_by) & self.scope  # the files that use a framework
        self.scripts = {path for path in self.learning if graph.is_script(path)} or self.learning

    def imports(self, package: str) -> bool:
        """Tell whether the code imports the package of an extra."""
        return package in self._extra_packages

    @property
    def broken_on_python_3(self) -> set[str]:
        return self.broken_by([demand for demand in self.demands if demand == ("python", "<3")])

    def broken_by(self, demands: Sequence[Demand]) -> set[str]:
        starts = (place.file for demand in demands for place in self.demands[demand])
        return self._graph.reach(starts, self._graph.loaded_by) & self.scope

    def _add(self, source: Source) -> None:
        for imported in source.imports:
            root = imported.name.partition(".")[0]
            if root in EXTRA_PACKAGES and not self._graph.is_own(root, source.path):
                self._extra_packages.add(root)
            framework = knowledge.FRAMEWORKS.get(root)
            if not framework and root not in knowledge.UNSERVED:
                continue
            place, own = (
                Evidence(source.path, imported.line, f"import {root}"),
                self._graph.is_own(root, source.path),
            )
            if framework and (not own or root == "keras"):  # a project's own Keras still needs a backend
                self.frameworks.setdefault(framework, []).append(place)
            if not (own or imported.optional):
                self.demands.setdefault((framework or root, ""), []).append(place)
        for demand, place in source.demands.items():
            own = demand[0] in knowledge.FRAMEWORKS and self._graph.is_own(demand[0], source.path)
            # Lasagne is added as a package, in whichever version the code needs.
            if not own and demand[0] != "lasagne":
                self.demands.setdefault(demand, []).append(place)
