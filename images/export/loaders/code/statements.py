"""Reads a script or a notebook, and tells which of its statements an expression depends on."""

from __future__ import absolute_import

import ast
import json
import re

from ... import MYPY

if MYPY:
    from typing import Any, Iterator, List, Optional, Set, Tuple  # noqa: F401

DEFINITIONS = (ast.ClassDef, ast.FunctionDef)
IMPORTS = (ast.Import, ast.ImportFrom)
# A script that calls one of these on its model has finished building it.
USES = re.compile(r"(fit|predict|evaluate|(train|test)_on_batch|save)(_\w+)?$")
_SETTING = re.compile(r"'(set_image_\w+|set_floatx|set_epsilon|DEFINE_\w+|config|path|environ)'")


def content(path):
    # type: (str) -> bytes
    """Return a file's bytes. PowerShell writes UTF-16, which Python would not read."""
    with open(path, "rb") as stream:
        data = stream.read()
    return (
        data.decode("utf-16", "replace").encode("utf-8-sig")
        if data[:2] in (b"\xff\xfe", b"\xfe\xff")
        else data
    )


def read(path):
    # type: (str) -> List[Any]
    """Return the statements at the top level. Raises SyntaxError or ValueError."""
    data = content(path)
    if not path.lower().endswith(".ipynb"):
        return list(ast.parse(data.replace(b"\r\n", b"\n"), path).body)
    notebook, found = json.loads(data.decode("utf-8-sig")), []  # type: Any, List[Any]
    for cell in (notebook.get("worksheets") or [notebook])[0].get("cells", ()):
        if cell.get("cell_type") == "code":
            text = re.sub(
                r"(?m)^(\s*)[%!].*", r"\1pass", "".join(cell.get("source") or cell.get("input", ""))
            )
            try:
                found += ast.parse(text.encode("utf-8"), path).body
            except SyntaxError:  # It did not run for its author either.
                continue
    return found


def flattened(statements):
    # type: (List[Any]) -> Iterator[Any]
    """Yield each statement, also those that run only if the file is started as a script."""
    for one in statements:
        is_main = isinstance(one, ast.If) and re.search("__name__.*Eq.*__main__", ast.dump(one.test))
        for inner in one.body if is_main else [one]:
            yield inner


def root(node):
    # type: (Any) -> Optional[str]
    """Return the `a` of an expression such as a.b[0].c()."""
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def changed(node):
    # type: (Any) -> Set[str]
    """Return the names that a statement binds, or whose values it may change."""
    if isinstance(node, DEFINITIONS):
        return {node.name}
    if isinstance(node, IMPORTS):
        return {(one.asname or one.name).partition(".")[0] for one in node.names}
    is_stored = isinstance(getattr(node, "ctx", None), ast.Store) and not hasattr(node, "elts")
    call = node.value if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) else None
    if is_stored or (call and isinstance(call.func, ast.Attribute)):
        return set(filter(None, [root(call or node)]))
    return {name for child in ast.iter_child_nodes(node) for name in changed(child)}


def used(node):
    # type: (Any) -> Set[str]
    """Return the names of the module that a statement reads."""
    if isinstance(node, ast.Name):
        return {node.id}
    names = {name for child in ast.iter_child_nodes(node) for name in used(child)}
    if isinstance(node, ast.FunctionDef):
        inner = list(ast.walk(node))
        own = {one.id for one in inner if isinstance(one, ast.Name) and not isinstance(one.ctx, ast.Load)}
        own.update(one.arg for one in inner if type(one).__name__ == "arg")  # type: ignore[attr-defined]
        names -= own - {name for one in inner if isinstance(one, ast.Global) for name in one.names}
    return names


def _uses_the_model(statement, names):
    # type: (Any, Set[str]) -> bool
    calls = [one.func for one in ast.walk(statement) if isinstance(one, ast.Call)]
    methods = [one for one in calls if isinstance(one, ast.Attribute) and USES.match(one.attr)]
    return not isinstance(statement, DEFINITIONS) and any(root(one) in names for one in methods)


def to_run(statements, names):
    # type: (List[Any], Set[str]) -> List[Tuple[Any, bool]]
    """Return the statements up to the last that the names depend on, each with whether it is to be run.

    All of them are, since any call may set what the model reads, but for a loop that changes nothing of it.
    """
    flat = list(flattened(statements))
    end = next((n for n, one in enumerate(flat) if _uses_the_model(one, names)), len(flat))
    # A loop over folds may both build the model and train it.
    stored = [one for node in flat[end : end + 1] for one in ast.walk(node) if isinstance(one, ast.Name)]
    end += any(one.id in names and isinstance(one.ctx, ast.Store) for one in stored)
    flat = flat[:end] + [one for one in flat[end:] if isinstance(one, DEFINITIONS)]
    modules = {name for one in flat if isinstance(one, IMPORTS) for name in changed(one)}

    modules -= {one.id for node in flat for one in getattr(node, "targets", ()) if isinstance(one, ast.Name)}

    def matters(one, wanted):
        # type: (Any, Set[str]) -> bool
        if isinstance(one, IMPORTS):
            return "*" in changed(one) or bool(changed(one) & wanted)
        # Most calls on a module, such as np.save, change nothing of it.
        is_setting = changed(one) & modules and _SETTING.search(ast.dump(one))
        is_simple = isinstance(one, (ast.Expr, ast.Assign)) and "'join'" not in ast.dump(one)
        return bool((changed(one) - modules) & wanted or (is_setting and is_simple))

    def reached(through):
        # type: (List[Any]) -> Set[str]
        wanted, count = set(names), -1
        while count != len(wanted):
            count = len(wanted)
            wanted.update([name for one in through if matters(one, wanted) for name in used(one)])
        return wanted

    # A function reads its names when it is called, and any other statement has read them by its end.
    at_the_end = reached([one for one in flat if isinstance(one, DEFINITIONS)])
    last = max([n for n, one in enumerate(flat) if matters(one, at_the_end)] or [-1])
    kept = flat[: last + 1]
    wanted = reached(kept)
    return [(one, matters(one, wanted) or not isinstance(one, (ast.For, ast.While))) for one in kept]
