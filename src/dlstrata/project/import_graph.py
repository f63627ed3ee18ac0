"""Tracks which of a project's files import which, so that one stray script does not decide for all."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping

from dlstrata.graphs import reachable
from dlstrata.project import knowledge
from dlstrata.project.facts import Import, Source

_MOST_NAMESAKES = 3


class Graph:
    def __init__(self, sources: Mapping[str, Source]) -> None:
        self._modules = {_module(path): path for path in sources if not path.lower().endswith(".ipynb")}
        # Scripts extend sys.path as they like, so a module may be imported by any suffix of its path.
        self._tails: dict[str, list[str]] = defaultdict(list)
        self._folders = set()
        self._packages = {posixpath.dirname(path) for path in sources if path.endswith("/__init__.py")}
        for module, path in self._modules.items():
            parts = module.split("/")
            for start in range(len(parts)):
                self._tails["/".join(parts[start:])].append(path)
            self._folders.update(parts)
        self.loads: dict[str, set[str]] = {}
        self.loaded_by: dict[str, set[str]] = defaultdict(set)
        for path, source in sources.items():
            self.loads[path] = {f for i in source.imports if not i.optional for f in self._files(path, i)}
            for other in self.loads[path]:
                self.loaded_by[other].add(path)

    def is_own(self, root: str, path: str = "") -> bool:
        """Whether importing `root` in `path` finds the project's own code."""
        if root in knowledge.FRAMEWORKS or root in knowledge.PACKAGES or root in knowledge.UNSERVED:
            # examples/tensorflow/ is not TensorFlow.
            beside = self._modules.get(posixpath.join(posixpath.dirname(path), root), path)
            return beside != path or root in self._modules or f"src/{root}" in self._modules
        return not root or root in self._folders

    def is_script(self, path: str) -> bool:
        """Tell whether a file is meant to be run: no file imports it, and it is in no package."""
        return not self.loaded_by.get(path) and posixpath.dirname(path) not in self._packages

    reach = staticmethod(reachable)

    def _files(self, path: str, imported: Import) -> list[str]:
        name = imported.name.lstrip(".")
        parts, dots = name.split("."), len(imported.name) - len(name)
        if not dots and not self.is_own(parts[0], path):
            return []
        folder = posixpath.dirname(path)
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
