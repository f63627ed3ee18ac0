"""Finds the layers and functions that a Keras file names, and that only its project defines."""

from __future__ import absolute_import

import ast
import os
import re
import sys

from .. import MYPY, step
from . import keras_settings

if MYPY:
    from typing import Any, Callable, Dict, Iterator, List, Set, Tuple  # noqa: F401

_PROJECT = "/work"
_MISSING = re.compile(r"(?:Unknown|Invalid) [\w ]+: ?'?(\w+)|name '(\w+)' is not defined")
_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.ClassDef, ast.FunctionDef)
# A Lambda's code is saved without its file's imports.
_USUAL = {"np": "numpy", "tf": "tensorflow", "T": "theano.tensor", "theano": "theano", "math": "math"}


def load_with(build, keras, has_project, channels, architecture):
    # type: (Callable[[Dict[str, Any]], Any], Any, bool, Any, str) -> Any
    """Call `build` with more and more of the project's objects, until it lacks none."""
    objects = {}  # type: Dict[str, Any]
    usual = {name: sys.modules[module] for name, module in _USUAL.items() if module in sys.modules}
    usual.update(keras=keras, K=keras.backend, backend=keras.backend)
    builtins = vars(sys.modules["builtins" if sys.version_info[0] > 2 else "__builtin__"])
    sources = dict(_sources()) if has_project else {}
    users = {}  # type: Dict[str, str]

    def settle(name):
        # type: (str) -> None
        mentions = re.compile(r"\b%s\b" % name)
        for path, source in sources.items():
            if mentions.search(source.decode("latin-1")):
                users[os.path.relpath(path, _PROJECT)] = source.decode("latin-1")
        keras_settings.apply(keras.backend, users, channels)

    if '"Lambda"' in architecture:
        settle("Lambda")
    while True:
        try:
            return build(objects)
        except step.Refusal:
            raise
        except Exception as error:  # Keras 1 raises the base class.
            missing = _MISSING.search(str(error))
            name = missing and (missing.group(1) or missing.group(2))
            if not name or name in objects:
                message = "Keras cannot load the model (%s). " % step.summary(error)
                cure = "Check that the weights are this model's, or try another --packages keras==VERSION."
                if "__init__()" in str(error):
                    cure = "The file lacks the arguments of a custom layer."
                raise step.Unloadable(message + cure)
            if name not in usual:
                settle(name)
            objects[name] = usual[name] if name in usual else _find(name, sources, has_project)
            # Early releases look neither a Lambda's names nor an activation up in `objects`.
            builtins.setdefault(name, objects[name])
            vars(keras.activations).setdefault(name, objects[name])


def _find(name, sources, has_project):
    # type: (str, Dict[str, bytes], bool) -> Any
    if not has_project:
        raise step.Refusal(
            "The model needs %s, which is not Keras's own. Name its code with --project." % name
        )
    defines = re.compile(r"^[ \t]*(?:class|def) +{0}\b|^{0} *=".format(name).encode(), re.MULTILINE)
    imports = re.compile(r"^(?:from|import) .*\b{0}\b".format(name).encode(), re.MULTILINE)
    problems = []  # type: List[str]
    for pattern in (defines, imports):
        found = {}  # type: Dict[str, Tuple[str, Any]]
        for path in sorted(path for path in sources if pattern.search(sources[path])):
            names = _definitions(path, sources[path], problems)
            if name in names:
                meaning = _meaning(name, sources[path]) if pattern is defines else str(id(names[name]))
                found.setdefault(meaning, (os.path.relpath(path, _PROJECT), names[name]))
        if len(found) > 1:
            raise step.Refusal(
                "The model needs %s, which differs between %s. Give --project a folder with the right one."
                % (name, " and ".join(sorted(path for path, _ in found.values())))
            )
        for path, value in found.values():
            step.note("%s comes from %s." % (name, path))
            return value
    cause = " (%s)" % problems[0] if problems else ""
    message = "The model needs %s, and no Python file of the project defines it at its top level%s. Add one."
    raise step.Unloadable(message % (name, cause))


def _meaning(name, source):
    # type: (str, bytes) -> str
    """Return a name's definition, with those of the file's other names that it uses."""
    statements = [
        node for node in ast.parse(source).body if not isinstance(node, (ast.Import, ast.ImportFrom))
    ]
    wanted, chosen = {name}, []  # type: Set[str], List[ast.stmt]
    while True:
        more = [node for node in statements if node not in chosen and _assigned(node) & wanted]
        if not more:
            return "".join(sorted(map(ast.dump, chosen)))
        chosen += more
        wanted.update(one.id for node in more for one in ast.walk(node) if isinstance(one, ast.Name))


def _assigned(node):
    # type: (ast.AST) -> Set[str]
    """Return the names that a statement binds in its module."""
    if isinstance(node, (ast.ClassDef, ast.FunctionDef)):
        return {node.name}
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Store) else set()
    if isinstance(node, (ast.Attribute, ast.Subscript)) and isinstance(node.ctx, ast.Store):
        return {node.value.id} if isinstance(node.value, ast.Name) else set()
    return {name for child in ast.iter_child_nodes(node) for name in _assigned(child)}


def _sources():
    # type: () -> Iterator[Tuple[str, bytes]]
    for folder, folders, names in os.walk(_PROJECT):
        folders[:] = [name for name in folders if name[0] != "." and name != "site-packages"]
        for path in (os.path.join(folder, name) for name in names if name.endswith(".py")):
            if os.path.isfile(path):
                with open(path, "rb") as stream:
                    yield path, stream.read()


def _definitions(path, source, problems):
    # type: (str, bytes, List[str]) -> Dict[str, Any]
    """Execute a file's imports, definitions and constants. The rest may well be a whole training run."""
    parts = os.path.relpath(path, _PROJECT)[:-3].split(os.sep)
    names = {"__name__": ".".join(parts), "__package__": ".".join(parts[:-1]) or None, "__file__": path}
    sys.path.append(os.path.dirname(path))
    try:
        module = ast.parse(source, path)
    except (SyntaxError, ValueError, TypeError) as error:
        problems.append("%s: %s" % (parts[-1], step.summary(error)))
        return {}
    futures = [node for node in module.body if getattr(node, "module", None) == "__future__"]
    for statement in list(module.body):
        if not _only_defines(statement):
            # An earlier value, such as a default, is not the one that the model was trained with.
            for stale in _assigned(statement) & set(names):
                if not isinstance(names[stale], type(os)):
                    del names[stale]
                    problems.append("%s.py:%d computes %s" % (parts[-1], statement.lineno, stale))
            continue
        module.body = futures + [statement]
        try:
            eval(compile(module, path, "exec", dont_inherit=True), names)
        except Exception as error:  # An import that the layer does not need may fail.
            problems.append("%s.py:%d: %s" % (parts[-1], statement.lineno, step.summary(error)))
    return names


def _only_defines(node):
    # type: (ast.AST) -> bool
    if isinstance(node, _DEFINITIONS):
        return True
    children = node.body + node.orelse if isinstance(node, ast.If) else ast.iter_child_nodes(node)
    return not isinstance(node, (ast.Call, ast.For, ast.While)) and all(map(_only_defines, children))
