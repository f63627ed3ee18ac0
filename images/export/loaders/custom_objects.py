"""Finds the layers and functions that a Keras file names, and that only its project defines."""

from __future__ import absolute_import

import ast
import os
import re
import sys

from .. import MYPY, step

if MYPY:
    from typing import Any, Callable, Dict, Iterator, List  # noqa: F401

_PROJECT = "/work"
_MISSING = re.compile(r"(?:Unknown|Invalid) [\w ]+: ?'?(\w+)|name '(\w+)' is not defined")
_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.ClassDef, ast.FunctionDef)
# A Lambda's code is saved without its file's imports.
_USUAL = {"np": "numpy", "tf": "tensorflow", "T": "theano.tensor", "theano": "theano", "math": "math"}


def load_with(build, keras, has_project):
    # type: (Callable[[Dict[str, Any]], Any], Any, bool) -> Any
    """Call `build` with more and more of the project's objects, until it lacks none."""
    objects = {}  # type: Dict[str, Any]
    usual = {name: sys.modules[module] for name, module in _USUAL.items() if module in sys.modules}
    usual.update(keras=keras, K=keras.backend, backend=keras.backend)
    builtins = vars(sys.modules["builtins" if sys.version_info[0] > 2 else "__builtin__"])
    while True:
        try:
            return build(objects)
        except Exception as error:  # Keras 1 raises the base class.
            missing = _MISSING.search(str(error))
            name = missing and (missing.group(1) or missing.group(2))
            if not name or name in objects:
                message = "Keras cannot load the model (%s). " % step.summary(error)
                cure = "Check that the weights are this model's, or try another --packages keras==VERSION."
                if "__init__()" in str(error):
                    cure = "A custom layer's get_config must hold its arguments. Give them defaults instead."
                raise step.Refusal(message + cure)
            objects[name] = usual[name] if name in usual else _find(name, has_project)
            # Early releases look neither a Lambda's names nor an activation up in `objects`.
            builtins.setdefault(name, objects[name])
            vars(keras.activations).setdefault(name, objects[name])


def _find(name, has_project):
    # type: (str, bool) -> Any
    if not has_project:
        raise step.Refusal(
            "The model needs %s, which is not Keras's own. Name its code with --project." % name
        )
    defines = re.compile(r"^[ \t]*(?:class|def) +{0}\b|^{0} *=".format(name).encode(), re.MULTILINE)
    imports = re.compile(r"^(?:from|import) .*\b{0}\b".format(name).encode(), re.MULTILINE)
    problems = []  # type: List[str]
    for pattern in (defines, imports):
        for path in _sources():
            with open(path, "rb") as stream:
                source = stream.read()
            found = _definitions(path, source, problems) if pattern.search(source) else {}
            if name in found:
                step.note("%s comes from %s." % (name, os.path.relpath(path, _PROJECT)))
                return found[name]
    cause = " (%s)" % problems[0] if problems else ""
    message = "The model needs %s, and no Python file of the project defines it at its top level%s. Add one."
    raise step.Refusal(message % (name, cause))


def _sources():
    # type: () -> Iterator[str]
    for folder, folders, names in os.walk(_PROJECT):
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "site-packages")
        for name in sorted(names):
            if name.endswith(".py") and os.path.isfile(os.path.join(folder, name)):
                yield os.path.join(folder, name)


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
    for statement in list(filter(_only_defines, module.body)):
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
