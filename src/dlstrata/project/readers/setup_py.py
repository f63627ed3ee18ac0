"""Reads what a setup.py declares, without running it."""

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from dlstrata.downloads import requirements
from dlstrata.project.facts import Facts
from dlstrata.project.readers import python, specs
from dlstrata.project.readers.base import Reader

_PRINT = re.compile(r"^([ \t]*)print[ \t]+[^(\s].*", re.MULTILINE)
_NAME = re.compile(r"""\bsetup\(\s*name\s*=\s*['"]([\w.-]+)['"]""")


class _Script:
    """The values that a script writes down, followed through its variables."""

    def __init__(self, tree: ast.AST) -> None:
        # Each value comes with whether it is used only under a condition.
        self._assigned: dict[str, list[tuple[ast.expr, bool]]] = defaultdict(list)
        self.options: list[dict[str, ast.expr]] = []  # The arguments of setup(), or a dict that holds them.
        pending = [(tree, False)]
        while pending:
            node, is_conditional = pending.pop()
            self._note(node, is_conditional)
            inside = is_conditional or isinstance(node, ast.ExceptHandler)
            inside = inside or (isinstance(node, ast.If) and not _is_main(node.test))
            pending += [(child, inside) for child in reversed(list(ast.iter_child_nodes(node)))]

    def _note(self, node: ast.AST, is_conditional: bool) -> None:
        match node:
            case (
                ast.Assign(targets=[ast.Name(id=name), *_], value=value)
                | ast.AugAssign(target=ast.Name(id=name), value=value)
                | ast.Call(ast.Attribute(ast.Name(id=name), "append" | "extend"), [value])
            ):
                self._assigned[name].append((value, is_conditional))
            case ast.Assign(targets=[ast.Subscript(slice=ast.Constant(value=str(key)))], value=value):
                self.options += [{key: value}] if key != "name" else []
            case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called)) if called == "setup":
                self.options.append(_entries(node))
            case ast.Dict() | ast.Call(func=ast.Name(id="dict")):
                entries = _entries(node)
                self.options += (
                    [entries] if {"version", "packages", "install_requires"} & entries.keys() else []
                )

    def values(self, start: ast.expr) -> Iterator[tuple[ast.expr, bool]]:
        """Yield the items of a list, each with whether it depends on a condition."""
        pending, seen = [(start, False)], set()
        while pending:
            node, is_conditional = pending.pop()
            match node:
                case ast.Name(id=name) if name in self._assigned:
                    sources = [] if name in seen else self._assigned[name]
                    pending += [(value, is_conditional or maybe) for value, maybe in reversed(sources)]
                    seen.add(name)
                case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                    pending += [(item, is_conditional) for item in reversed(items)]
                case ast.BinOp(op=ast.Add(), left=left, right=right) if not isinstance(left, ast.Constant):
                    pending += [(right, is_conditional), (left, is_conditional)]
                case ast.IfExp(body=body, orelse=otherwise):
                    pending += [(otherwise, True), (body, True)]
                case _:
                    yield node, is_conditional

    def strings(self, start: ast.expr) -> Iterator[tuple[int, str, bool]]:
        for node, is_conditional in self.values(start):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                for offset, line in enumerate(node.value.split("\n")):
                    yield node.lineno + offset, line, is_conditional


def _listing(path: str, text: str) -> tuple[specs.Listing, list[str]]:
    """Return what the script declares, and the names that it gives its own package."""
    found, names = specs.Listing(path), []
    if tree := _parse(text):
        script = _Script(tree)
        for options in script.options[:20]:
            names += [name for _, name, _ in script.strings(options["name"])] if "name" in options else []
            _add(found, script, options, text)
    else:
        names = _NAME.findall(text)[:1]
        for number, line in requirements.from_setup(text):
            found.add(line, number)
    found.declared = specs.mark_hints(list(dict.fromkeys(found.declared)), path, may_be_generated=False)
    return found, names


def _add(found: specs.Listing, script: _Script, options: dict[str, ast.expr], text: str) -> None:
    for key, value in options.items():
        if key == "python_requires":
            for number, range_, _ in script.strings(value):
                found.add_python(range_, number)
        elif key in ("install_requires", "setup_requires"):
            for number, line, is_conditional in script.strings(value):
                found.add(line, number, only_if_used=is_conditional)
            # Most lists that are computed come from a requirements file, which is read anyway.
            is_computed = any(not isinstance(node, ast.Constant) for node, _ in script.values(value))
            if is_computed and not re.search(r"requirements?[\w/.-]{0,40}\.txt", text, re.IGNORECASE):
                found.ignore(f"the part of {key} that is computed", value.lineno)
        elif key == "dependency_links":
            for number, link, _ in script.strings(value):
                found.add_link(link, number)
        elif key == "extras_require":
            extras = [pair for table, _ in script.values(value) for pair in _entries(table).items()]
            for extra, listed in extras[:100]:
                name, _, marker = extra.partition(":")  # A key such as ":python_version<'3'" is no extra.
                for number, line, _ in script.strings(listed):
                    found.add(f"{line}; {marker}" if marker else line, number, only_if_used=bool(name))


def _parse(text: str) -> ast.Module | None:
    """Parse the script. Print statements are all that keeps most Python 2 scripts from parsing."""
    for attempt in (text, _PRINT.sub(r"\1pass", text)):
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(attempt)
    return None


def _entries(node: ast.AST) -> dict[str, ast.expr]:
    if isinstance(node, ast.Call):
        return {keyword.arg: keyword.value for keyword in node.keywords if keyword.arg}
    pairs = zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ()
    return {str(key.value): value for key, value in pairs if isinstance(key, ast.Constant)}


def _is_main(test: ast.expr) -> bool:
    return isinstance(test, ast.Compare) and isinstance(test.left, ast.Name) and test.left.id == "__name__"


def _read(path: str, text: str, facts: Facts) -> None:
    facts.sources[path] = python.read(path, text)
    found, names = _listing(path, text)
    for name in names:
        specs.note_own_name(name, path, facts)
    found.record(facts)


READER = Reader("setup", r"setup\.py", _read)
