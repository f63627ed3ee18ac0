"""What a project's code demands, and which files break where a demand is not met."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from dlstrata import frameworks
from dlstrata.ecosystem import companions, imports
from dlstrata.ecosystem.compatibility import fits
from dlstrata.project import knowledge
from dlstrata.project.code import outline, reach
from dlstrata.project.code.import_graph import Graph
from dlstrata.project.facts import Demand as Demand
from dlstrata.project.facts import Evidence, Facts, Import, Source, Use

NVCC = ("nvcc", "")
_SETS_A_FLAG = re.compile(r"\bFLAGS\.([a-z]\w*) *=(?!=)")
_DEFINES_A_FLAG = re.compile(r"DEFINE_\w{1,40}\(\s{0,200}(?:\w{1,40} {0,40}= {0,40})?.(\w+)")
_TRAINS = re.compile(
    r"\.(minimize|apply_gradients|fit|fit_generator|train_on_batch|predict)\(|theano\.function"
)
_WORD = re.compile(r"\w+")
_COMMENT_LINE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_TF_KERAS = re.compile(r"\b(?:tf|tensorflow)(?:\.| import )keras\b")
_QUOTED_WORD = re.compile(r"""['"]([\w.+-]+)(?=[ '"])""")


class Needs:
    def __init__(
        self,
        facts: Facts,
        graph: Graph,
        script: str | Sequence[str] | None,
        commands: Sequence[Sequence[str]] = (),
    ) -> None:
        """Gather the demands of the whole project, or only of the code that the started scripts reach."""
        self._facts, self.graph = facts, graph
        self.started = [script] if isinstance(script, str) else list(script or ())
        self._words = [word for command in commands for word in command[1:]]
        self._reach = reach.follow(facts.sources, graph, self.started, self._words) if self.started else None
        self.scope = set(self._reach.parts if self._reach else facts.sources)
        self.is_complete = bool(self._reach and not self._reach.is_open)  # No other file can be loaded.
        self.demands: dict[Demand, list[Evidence]] = {}
        self.certain: dict[Demand, list[Evidence]] = {}  # Those without which a file does not even load.
        self.unreached: set[Demand] = set()  # Those of the code that nothing calls.
        self.undated: dict[Demand, Evidence] = {}  # Those that hold only if the code is older than is known.
        self.frameworks: dict[str, list[Evidence]] = {}  # optional imports too
        self.signs: dict[str, Evidence] = {}
        self.programs: dict[str, Evidence] = {}
        # The imports of other people's modules, each with whether the code can go on without it.
        self.foreign: list[tuple[str, Evidence, bool]] = []
        self.supplied: list[Evidence] = []  # The imports of frameworks that the user brings.
        self.companions: dict[str, Evidence] = {}  # The imported packages that are tied to a framework.
        self._loaded = graph.reach(self.started, graph.loads) if self.started else self.scope
        for path, source in facts.sources.items():
            if path in self.scope:
                self._add(source)
        self.declared = [one for one in facts.declared if self.is_concerned(one.evidence.file)]
        for command in commands:
            self._add_command(command)
        self._add_undefined_flags()
        self._add_packages_on_frameworks()
        imported = [places for (_, range_), places in self.demands.items() if not range_]
        importers = (
            place.file for places in [*imported, *self.frameworks.values(), self.supplied] for place in places
        )
        self.files_using_framework = self._with_importers(importers)
        self.scripts = {
            path for path in self.files_using_framework if graph.is_script(path)
        } or self.files_using_framework
        if self.started:
            self.scripts = self.files_using_framework.intersection(self.started)

    @property
    def eager(self) -> Evidence | None:
        return self.signs.get("eager")

    @cached_property
    def on_cpu_only(self) -> Evidence | None:
        """Return the import of a framework that gets no GPU here."""
        found = (
            at
            for name, at, optional in self.foreign
            if not optional and name.partition(".")[0] in knowledge.CPU_ONLY
        )
        return next(found, None)

    @cached_property
    def trains(self) -> bool:
        """Tell whether Keras or a backend of it learns or predicts, and does not only log or read data."""
        files = {at.file for name, places in self.frameworks.items() if name != "pytorch" for at in places}
        return any(_TRAINS.search(self._facts.sources[path].code) for path in files)

    def is_concerned(self, path: str) -> bool:
        """Tell whether a file's declarations are for this code, and not for a part that it never loads."""
        folder = posixpath.dirname(path)
        return not self.started or folder in self._folders_in_scope or folder not in self._folders_with_code

    @cached_property
    def _folders_in_scope(self) -> set[str]:
        return _folders(self.scope)

    @cached_property
    def _folders_with_code(self) -> set[str]:
        return _folders(self._facts.sources)

    def mentions(self, word: str) -> bool:
        """Tell whether the command names a program, or a string in the code starts with its name."""
        return word in self.programs or word in self._quoted_words

    def find(self, pattern: re.Pattern[str]) -> Evidence | None:
        """Return the first match in the command's words, or in the code and its strings."""
        if match := next(filter(None, map(pattern.search, self._words)), None):
            return Evidence("the command", 0, match[0])
        for source in self.sources:
            if match := pattern.search(_COMMENT_LINE.sub(lambda found: " " * len(found[0]), source.text)):
                return source.place(match.start(), match[0].strip("'\""))
        return None

    @cached_property
    def sources(self) -> list[Source]:
        return [self._facts.sources[path] for path in sorted(self.scope)]

    @cached_property
    def _quoted_words(self) -> set[str]:
        return {word for path in self.scope for word in _QUOTED_WORD.findall(self._facts.sources[path].text)}

    @cached_property
    def _extends_path(self) -> bool:
        return any("sys.path" in self._facts.sources[path].code for path in self.scope)

    @cached_property
    def _on_the_path(self) -> set[str]:
        return {"", "src", *(script.rpartition("/")[0] for script in self.started)}

    @cached_property
    def _modules_on_the_path(self) -> set[str]:
        return self.graph.modules_in(self._on_the_path)

    def imports(self, module: str) -> bool:
        return module in self._foreign_roots

    @cached_property
    def _foreign_roots(self) -> set[str]:
        return {name.partition(".")[0] for name, _, _ in self.foreign}

    def package_of(self, module: str) -> str | None:
        """Return the known package that an import means. A declared one wins over the usual one."""
        declared = filter(None, map(self._declared_modules.get, knowledge.prefixes(module)))
        name = (
            next(declared, None)
            or imports.package(module)
            or knowledge.FROM_GIT.get(module.partition(".")[0])
        )
        if (
            name in knowledge.FOR_TF_KERAS
            and self._uses_only_tf_keras
            and name not in self._declared_modules.values()
        ):
            return knowledge.FOR_TF_KERAS[name]
        return name

    @cached_property
    def _declared_modules(self) -> dict[str, str]:
        return {module: one.name for one in self._facts.declared for module in imports.modules(one.name)}

    @cached_property
    def _uses_only_tf_keras(self) -> bool:
        return not self.imports("keras") and any(
            _TF_KERAS.search(self._facts.sources[p].code) for p in self.scope
        )

    @cached_property
    def from_other_sources(self) -> set[str]:
        """Return the packages that are to come from a wheel or a repository, which no table has measured."""
        return {
            one.name for one in self.declared if one.origin and not knowledge.UPSTREAM.fullmatch(one.origin)
        }

    def usable(self, companion: companions.Companion) -> list[companions.Release]:
        """Return the releases that have the names in use, or all of them if none does."""
        ranges = ",".join(range_ for name, range_ in self.demands if name == companion.name)
        return [one for one in companion.releases if fits(one.version, ranges)] or list(companion.releases)

    def is_restored(self, demand: Demand, python: str) -> bool:
        """Tell whether the hooks for PyTorch code bring back every name behind a demand."""
        places = self.demands[demand] if python == "3.9" and "pytorch" in self.frameworks else ()
        return bool(places) and all(place.text in knowledge.RESTORED_WITH_PYTORCH for place in places)

    def broken_on(self, python: str) -> set[str]:
        """Return the files that break on Python "2" or "3"."""
        start = {"2": ">", "3": "<"}[python]
        return self.broken_by([d for d in self.demands if d[0] == "python" and d[1].startswith(start)])

    def broken_by(self, demands: Sequence[Demand]) -> set[str]:
        return self._with_importers(place.file for demand in demands for place in self.demands[demand])

    def unloadable_without(self, demands: Sequence[Demand]) -> set[str]:
        files = (place.file for demand in demands for place in self.certain.get(demand, ()))
        return self.graph.reach(files, self.graph.loaded_by) & self.scope

    def _with_importers(self, files: Iterator[str]) -> set[str]:
        found = self.graph.reach(files, self.graph.loaded_by)
        # A file that is imported inside a function, or by a computed name, has no importer in the graph.
        return found & self.scope | (set(self.started) if found else set())

    def _demand(self, demand: Demand, place: Evidence, on_load: bool) -> None:
        for table in (
            (self.demands, self.certain) if on_load and place.file in self._loaded else (self.demands,)
        ):
            places = table.setdefault(demand, [])
            if not places or places[-1].file != place.file:
                places.append(place)

    def _add(self, source: Source) -> None:
        live = self._reach.spans(source.path) if self._reach else outline.Spans([(0, len(source.code))])
        # With no script, nothing tells whether an import under `if` or `def` is ever run.
        guarded = outline.guarded(source.code) if self._reach else live
        is_absolute = "absolute_import" in source.code
        for one in source.imports:
            if one.position in live:
                self._add_import(source, one, one.optional and one.position in guarded, is_absolute)
        stand_ins = {use.stand_in for use in source.uses if use.stand_in} if self._reach else set()
        words = _WORD.finditer(source.code) if stand_ins else ()
        mentions = Counter(word[0] for word in words if word[0] in stand_ins and word.start() in live)
        for use in filter(self._counts, source.uses):
            if mentions[use.stand_in] == 1:  # Only its import names it.
                continue
            if use.on_load or use.position in live:
                self._demand(use.demand, use.evidence, use.on_load)
            else:
                self.unreached.add(use.demand)
        self.signs = source.signs | self.signs
        for program, place in source.programs.items():
            self.programs.setdefault(program, place)
        if self._facts.has_cuda_sources and "custom-ops" in source.signs:
            self._demand(NVCC, source.signs["custom-ops"], True)

    def _counts(self, use: Use) -> bool:
        idiom, day = knowledge.IDIOMS.get(use.evidence.text), self._facts.day
        if use.demand[0] in self._facts.supplied:
            return False
        if idiom and idiom.until and not (day and day < idiom.until):
            if self._facts.may_be_older:
                self.undated.setdefault(use.demand, use.evidence)
            return False
        module = use.evidence.text.removeprefix("import ").partition(".")[0]
        is_named = use.evidence.text.startswith("import ") or module in knowledge.FOLLOWED
        return not (is_named and self.graph.is_own(module, use.evidence.file))

    def _add_import(self, source: Source, one: Import, is_optional: bool, is_absolute: bool) -> None:
        root = one.name.partition(".")[0]
        place, framework = Evidence(source.path, one.line, f"import {root}"), frameworks.BY_IMPORT.get(root)
        own = self.graph.is_own(root, source.path)
        if not own:
            self.foreign.append((one.name, place, is_optional))
        elif not (is_optional or is_absolute) and self._is_relative(source, root):
            self._demand(
                ("python", "<3"), Evidence(source.path, one.line, "a relative import with no dot"), False
            )
        if root in self._facts.supplied and not own:
            self.supplied.append(place)
            return
        if framework and (not own or root == "keras"):  # a project's own Keras still needs a backend
            self.frameworks.setdefault(framework, []).append(place)
        if (framework or root in knowledge.UNSERVED) and not (own or one.optional):
            self._demand((framework or root, ""), place, True)

    def _is_relative(self, source: Source, root: str) -> bool:
        """Tell whether a module in a package imports its neighbour by the bare name, as only Python 2 can."""
        folder = source.path.rpartition("/")[0]
        if not (self.started and root and folder and self.graph.beside(root, source.path)):
            return False
        if folder in self._on_the_path or root in self._modules_on_the_path:
            return False
        is_package = f"{folder}/__init__.py" in self._facts.sources
        return is_package and not self._extends_path

    def _add_command(self, command: Sequence[str]) -> None:
        program = command[0].rpartition("/")[2]
        place = Evidence("the command", 0, program)
        self.programs.setdefault(program, place)
        if python := re.fullmatch(r"(?:python|pip)([23])[\d.]*", program):
            self._demand(("python", "<3" if python[1] == "2" else ">=3"), place, False)

    def _add_packages_on_frameworks(self) -> None:
        """Code that imports a package such as Sonnet needs a version of its framework that can run it."""
        table = companions.table()
        for module, place, is_optional in self.foreign:
            name = self.package_of(module) or ""
            companion = table.get(name)
            if companion and companion.is_optional and companion.framework not in self.frameworks:
                continue
            framework = companion.framework if companion else knowledge.BUILT_ON.get(name)
            if framework is None or is_optional:
                continue
            if not self.imports(framework) and module.partition(".")[0] not in frameworks.BY_IMPORT:
                self.frameworks.setdefault(framework, []).append(place)
                self._demand((framework, ""), place, False)
            if companion:
                self.companions.setdefault(name, place)
                range_ = companion.framework_range(self.usable(companion))
                if range_ and name not in self.from_other_sources:
                    self._demand((framework, range_), place, False)

    def _add_undefined_flags(self) -> None:
        """Until TensorFlow 1.5, a script could keep any value of its own in FLAGS."""
        if "tensorflow" not in self.frameworks or not self._reach:
            return
        defined = {name for s in self.sources for name in re.findall(_DEFINES_A_FLAG, s.text)}
        for source in (s for s in self.sources if "flags.FLAGS" in s.code and "absl" not in s.code):
            live = self._reach.spans(source.path)
            for match in _SETS_A_FLAG.finditer(source.code):
                if match[1] not in defined and match.start() in live:
                    line = source.code.count("\n", 0, match.start())
                    self._demand(
                        ("tensorflow", "<1.5"), Evidence(source.path, line, "sets an undefined flag"), False
                    )
                    return


def _folders(paths: Iterable[str]) -> set[str]:
    """Return the folders that hold these files, at any depth."""
    split = {tuple(path.split("/")[:-1]) for path in paths}
    return {"/".join(parts[:length]) for parts in split for length in range(len(parts) + 1)}
