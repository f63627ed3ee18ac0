"""Finds the code that the started scripts can reach.

A function counts as called if reachable code mentions its name. That errs on the side of too much.
"""

import posixpath
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from dlstrata.project.code import outline
from dlstrata.project.code.import_graph import Graph
from dlstrata.project.code.outline import Block
from dlstrata.project.facts import Import, Source

# Importing a name is no use of it, unless that gives it another one.
_MENTION = re.compile(r"\n[ \t]*(?:from|import)[ \t](?![^\n]* as )[^\n]*|\b(?:def|class) +\w+|([A-Za-z_]\w*)")
_DEFINES = re.compile(r"\w+\s+(\w+)\s*(?:\(\s*(?:object\s*)?\))?\s*(\()?")
_MAIN = re.compile(r"if\s*\(?\s*__name__\s*==")
_FINDS_CODE = {"import_module", "__import__", "load_source", "spec_from_file_location", "execfile", "runpy"}
_FINDS_NAMES = {"getattr", "globals", "locals", "eval", "Fire", *_FINDS_CODE}
_RUNS_MAIN = re.compile(r"app\.run\(")  # TensorFlow's calls the script's `main`, and need not be given it.
_STARTS_PROGRAMS = {"subprocess", "system", "Popen"}
_STARTED_SCRIPT = re.compile(r"""['"]python[\d.]*\b[^\n]{0,200}?(\w+\.py)\b""")
_QUOTED_NAME = re.compile(r"""['"]([\w./-]{1,100})['"]""")


@dataclass
class Reach:
    """The reachable parts of each reachable file."""

    parts: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    is_open: bool = False  # Whether the code also imports modules whose names it computes.

    def spans(self, path: str) -> outline.Spans:
        return outline.Spans(self.parts[path])


def follow(
    sources: Mapping[str, Source], graph: Graph, scripts: Sequence[str], words: Iterable[str]
) -> Reach:
    """`words` are those of the command, which may name a model that the script then looks up."""
    return _Search(sources, graph, scripts).run(list(words))


class _Search:
    def __init__(self, sources: Mapping[str, Source], graph: Graph, scripts: Sequence[str]) -> None:
        self._sources, self._graph, self._scripts = sources, graph, dict.fromkeys(scripts)
        self._reach, self._mentioned = Reach(), set[str]()
        self._waiting: dict[str, list[tuple[str, Block]]] = defaultdict(list)
        self._pending: list[tuple[str, Block]] = []

    def run(self, words: list[str]) -> Reach:
        self._load(self._scripts)
        self._drain()
        if not self._mentioned.isdisjoint(_STARTS_PROGRAMS):
            texts = [self._sources[path].text for path in self._reach.parts]
            named = {name for text in texts for name in _STARTED_SCRIPT.findall(text)}
            self._scripts |= dict.fromkeys(p for p in self._sources if posixpath.basename(p) in named)
            self._load(self._scripts)
            self._drain()
        if not self._mentioned.isdisjoint(_FINDS_NAMES):
            # Such a name comes from the command or from a string, as an option's default does.
            for path in list(self._reach.parts):
                words += _QUOTED_NAME.findall(self._sources[path].text)
            names = {part for word in words for part in re.split(r"[./=]", word)}
            self._mention(names)
            if not self._mentioned.isdisjoint(_FINDS_CODE):
                self._reach.is_open = True
                self._load(p for p in self._sources if posixpath.basename(p).removesuffix(".py") in names)
            self._drain()
        return self._reach

    def _load(self, paths: Iterable[str]) -> None:
        for path in paths:
            if path not in self._reach.parts:
                self._reach.parts[path] = []
                self._pending.append((path, outline.blocks(self._sources[path].code)))

    def _mention(self, names: Iterable[str]) -> None:
        for name in set(names) - self._mentioned:
            self._mentioned.add(name)
            self._pending += self._waiting.pop(name, [])

    def _drain(self) -> None:
        while self._pending:
            path, block = self._pending.pop()
            source, start, parts = self._sources[path], block.start, []
            for child in block.children:
                if self._is_put_off(path, block, child):
                    parts.append((start, child.start))
                    start = child.end
            parts.append((start, block.end))
            self._reach.parts[path] += parts
            for part in parts:
                self._mention(_MENTION.findall(source.code, *part))
                if _RUNS_MAIN.search(source.code, *part):
                    self._mention(["main"])
            for part in parts:
                first, last = (bisect_left(source.imports, end, key=lambda one: one.position) for end in part)
                self._follow(path, source.imports[first:last])

    def _follow(self, path: str, imports: Iterable[Import]) -> None:
        for one in imports:
            self._load(self._graph.files(path, one))

    def _is_put_off(self, path: str, parent: Block, block: Block) -> bool:
        """Tell whether a block does not run with its parent. If so, it runs once it is named."""
        if not parent.keyword and _MAIN.match(block.header):
            return path not in self._scripts
        defined = block.keyword in ("def", "class") and _DEFINES.match(block.header)
        if not defined or parent.keyword not in ("", "class"):
            return False
        name, owner = defined[1], _DEFINES.match(parent.header)
        # A decorator, a base class or Python itself may call it, and a test runner calls the tests.
        is_called_back = block.is_decorated or name.startswith("__") or bool(owner and owner[2])
        if is_called_back or (path in self._scripts and "test" in name.lower() and "test" in path):
            return False
        (self._pending if name in self._mentioned else self._waiting[name]).append((path, block))
        return True
