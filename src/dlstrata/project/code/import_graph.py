"""Tracks which of a project's files import which, so that one stray script does not decide for all."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping

from dlstrata import frameworks
from dlstrata.ecosystem import imports
from dlstrata.graphs import reachable
from dlstrata.project import knowledge
from dlstrata.project.facts import Import, Source

_MOST_NAMESAKES = 3


class Graph:
    def __init__(self, sources: Mapping[str, Source], top_package: str | None = None) -> None:
        self._top_package = top_package
        self._modules = {_module(path): path for path in sources if not path.lower().endswith(".ipynb")}
        # Scripts extend sys.path as they like, so a module may be imported by any suffix of its path.
        self._tails: dict[str, list[str]] = defaultdict(list)
        self._folders = set()
        self._in_no_package: dict[str, set[str]] = {}  # The files with a module's name that are in none.
        self._packages = {posixpath.dirname(path) for path in sources if path.endswith("/__init__.py")}
        for module, path in self._modules.items():
            parts = module.split("/")
            for start in range(len(parts)):
                self._tails["/".join(parts[start:])].append(path)
            self._folders.update(parts)
        self.loads: dict[str, set[str]] = {}
        self.loaded_by: dict[str, set[str]] = defaultdict(set)
        for path, source in sources.items():
            self.loads[path] = {f for i in source.imports if not i.optional for f in self.files(path, i)}
            for other in self.loads[path]:
                self.loaded_by[other].add(path)

    def is_own(self, root: str, path: str = "") -> bool:
        """Whether importing `root` in `path` finds the project's own code."""
        if not root or root == self._top_package:
            return True
        if root not in self._folders:
            return False
        if self.beside(root, path) or root in self._modules or f"src/{root}" in self._modules:
            return True
        if root in frameworks.BY_IMPORT or root in knowledge.PACKAGES or root in knowledge.UNSERVED:
            return False  # examples/tensorflow/ is not TensorFlow.
        # Nor is utils/yaml.py the package of that name, while a script may well put lib/ on its path.
        if root not in self._in_no_package:
            found = self._tails.get(root, ())
            self._in_no_package[root] = {
                p for p in found if posixpath.dirname(_module(p)) not in self._packages
            }
        return imports.package(root) is None or not self._in_no_package[root] <= {path}

    def modules_in(self, folders: set[str]) -> set[str]:
        return {name for folder, name in map(posixpath.split, self._modules) if folder in folders}

    def beside(self, root: str, path: str) -> bool:
        """Tell whether the folder of `path` holds another module of this name."""
        return self._modules.get(posixpath.join(posixpath.dirname(path), root), path) != path

    def folders(self) -> dict[str, str]:
        """Return the folder of each module that is in no package. Of namesakes, the topmost counts."""
        split = (posixpath.split(module) for module in reversed(self._modules))
        return {name: folder or "." for folder, name in split if folder not in self._packages}

    def is_script(self, path: str) -> bool:
        """Tell whether a file is meant to be run: no file imports it, and it is in no package."""
        return not self.loaded_by.get(path) and posixpath.dirname(path) not in self._packages

    reach = staticmethod(reachable)

    def files(self, path: str, imported: Import) -> list[str]:
        """Return the project's files that an import in `path` loads."""
        name = imported.name.lstrip(".")
        parts, dots = name.split("."), len(imported.name) - len(name)
        if not dots and not self.is_own(parts[0], path):
            return []
        folder = posixpath.dirname(path)
        if not dots and parts[0] == self._top_package:
            folder, parts = "", parts[1:] or ["__init__"]
        for _ in range(dots - 1):
            folder = posixpath.dirname(folder)
        found = []
        for length in range(1, len(parts) + 1):  # each package on the way is loaded too
            tail = "/".join(parts[:length])
            if exact := self._modules.get(posixpath.join(folder, tail)) or (
                not dots and self._modules.get(tail)
            ):
                found.append(exact)
            elif not dots and len(self._tails.get(tail, ())) <= _MOST_NAMESAKES:
                found += self._tails.get(tail, ())
        return found


def _module(path: str) -> str:
    return posixpath.splitext(path)[0].removesuffix("/__init__")
