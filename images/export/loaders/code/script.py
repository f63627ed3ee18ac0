"""Evaluates an expression in a project's file, without running the file's training."""

from __future__ import absolute_import

import ast
import os
import re
import signal
import sys
import types

from ... import MYPY, step
from .. import keras_settings
from . import statements

if MYPY:
    from typing import Any, Dict, List, Tuple  # noqa: F401

PROJECT = "/work"
_MOST_NAMED = 3
_MINUTES = 10
_USUAL = {"np": "numpy", "tf": "tensorflow", "T": "theano.tensor", "theano": "theano", "K": "keras.backend"}


class Built(BaseException):
    """The code has begun to use its model, which is the argument. `except Exception` must not catch it."""


def evaluate(file, expression, given):
    # type: (str, str, Dict[str, Any]) -> Any
    """Return the expression's value. A function or a class is called. `given` holds further names for it."""
    path, here = os.path.join(PROJECT, file), os.getcwd()
    top = os.path.dirname(path)
    while top != PROJECT and os.path.exists(os.path.join(top, "__init__.py")):
        top = os.path.dirname(top)
    sys.path[:0], sys.argv = [top, os.path.dirname(path), PROJECT], [path]
    os.chdir(top)
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(60 * _MINUTES)
    problems = []  # type: List[Tuple[Any, str]]
    try:
        tree = ast.parse(expression.strip(), "--model", "eval")  # type: Any
        module, body = _module(path, top), statements.read(path)
        # A pickle may need any class or function of its script.
        defined = [one.name for one in body if isinstance(one, statements.DEFINITIONS)]
        wanted = statements.used(tree).union(defined if "unpickle" in statements.used(tree) else ())
        _run(body, wanted - set(given), module, problems)
        function = _function_of(tree.body, body)
        if function:
            _bind_defaults(vars(module)[function.name], vars(module))
            tree = ast.parse(tree.body.attr, "--model", "eval")
            _run(_futures(body) + function.body, statements.used(tree), module, problems)
        names = {name: sys.modules[one] for name, one in _USUAL.items() if one in sys.modules}
        names.update(vars(module), **given)
        value = eval(compile(tree, "--model", "eval", dont_inherit=True), names)
        is_code = type(value).__name__ in ("function", "method", "instancemethod", "classobj")
        for _, cause in problems[:_MOST_NAMED]:
            step.note("In %s, %s. The model is built without it." % (file, cause))
        return value() if is_code or isinstance(value, type) else value
    except Built as built:
        return built.args[0]
    except step.Refusal:
        raise
    except (Exception, SystemExit) as error:
        raise step.Refusal(_explained(error, problems))
    finally:
        os.chdir(here)
        signal.alarm(0)


def _give_up(*_):
    # type: (*Any) -> None
    message = (
        "The code has built no model in %d minutes, and may be training. Name a function that only builds it."
    )
    raise step.Refusal(message % _MINUTES)


def _module(path, top):
    # type: (str, str) -> Any
    parts = str(os.path.splitext(os.path.relpath(path, top))[0]).split("/")
    module = types.ModuleType(".".join(parts))  # type: Any
    module.__file__ = path
    if parts[:-1]:
        module.__package__ = ".".join(parts[:-1])
        __import__(module.__package__)
    # Python 2 empties a module that nothing refers to.
    return sys.modules.setdefault("dlstrata_script_%d" % id(module), module)


def _function_of(node, body):
    # type: (Any, List[Any]) -> Any
    """Return the definition of `main`, if the expression is such as main.model and names a variable in it."""
    owner = getattr(node.value, "id", None) if isinstance(node, ast.Attribute) else None
    found = [
        one for one in statements.flattened(body) if isinstance(one, ast.FunctionDef) and one.name == owner
    ]
    return found[-1] if found else None


def _bind_defaults(function, names):
    # type: (Any, Dict[str, Any]) -> None
    parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
    for name in parameters:  # A parameter hides the module's variable of that name.
        names.pop(name, None)
    names.update(zip(parameters[::-1], (function.__defaults__ or ())[::-1]))


def _futures(body):
    # type: (List[Any]) -> List[Any]
    return [one for one in body if getattr(one, "module", None) == "__future__"]


def _run(body, wanted, module, problems):
    # type: (List[Any], Any, Any, List[Tuple[Any, str]]) -> None
    """A statement may fail, as one that loads the data does. What it would have changed is then undefined."""
    names, unit = vars(module), ast.parse("")
    for statement, is_run in statements.to_run(body, wanted):
        unit.body = _futures(body) + [statement]
        try:
            if is_run:
                eval(compile(unit, module.__file__, "exec", dont_inherit=True), names)
                continue
            cause = "is a loop that was not run"
        except Built:
            if wanted.issubset(names):  # The script has gone on to use what it built.
                break
            cause = "trains a model"
        except step.Refusal:
            raise
        except (Exception, SystemExit) as error:
            cause = "fails with " + step.summary(error)
            cause = next((text for lost, text in problems if _missing(error) in lost), cause)
        lost = statements.changed(statement)
        place = "line %d " % statement.lineno if not cause.startswith("line") else ""
        problems.append((lost, place + cause))
        for name in lost.intersection(names):
            if not isinstance(names[name], types.ModuleType):
                del names[name]
    # A pickle of the author's script looks its classes and functions up there.
    vars(sys.modules["__main__"]).update((k, v) for k, v in names.items() if callable(v) and k[0] != "_")


def _missing(error):
    # type: (BaseException) -> str
    found = re.search(r"name '(\w+)' is not defined", str(error)) if isinstance(error, NameError) else None
    return found.group(1) if found else ""


def _explained(error, problems):
    # type: (BaseException, List[Tuple[Any, str]]) -> str
    text, name = step.summary(error), _missing(error)
    causes = [cause for lost, cause in problems if name and (name in lost or "*" in lost)]
    if causes:
        text = "%s is not defined, since %s" % (name, causes[0])
    if isinstance(error, SyntaxError):
        place = "%s:%s" % (os.path.basename(error.filename or ""), error.lineno)
        cure = "Correct %s, or choose another Python than %d with --stack." % (place, sys.version_info[0])
    elif re.search("No module named", text):
        cure = "Add the package with --packages NAME."
    elif re.search(r"TypeError: .*(takes|missing|required|unexpected keyword).*argument", text):
        cure = "Give a function its arguments, as in --model 'models.py:build(10, size=64)'."
    elif name and not causes:
        cure = "To list what could fit, give the weights as --model, with --project."
    else:
        cure = "If that needs the data, copy the lines that build the model into a function, and name that."
    return "The code does not build a model (%s). %s" % (text, cure)


def sources():
    # type: () -> Dict[str, str]
    """Return the text of each script and notebook, by its path in the project."""
    found = {}
    for folder, folders, names in os.walk(PROJECT):
        folders[:] = [name for name in folders if name[0] != "." and name != "site-packages"]
        for path in (os.path.join(folder, name) for name in names if name.endswith((".py", ".ipynb"))):
            if os.path.isfile(path):
                found[os.path.relpath(path, PROJECT)] = statements.content(path).decode("latin-1")
    return found


def apply_settings(backend, file, channels):
    # type: (Any, str, Any) -> None
    """Give Keras the settings of the file, and of the scripts that import it."""
    imports = re.compile(r"(?m)^\s*(from|import) .*\b%s\b" % re.escape(os.path.basename(file).split(".")[0]))
    users = {path: text for path, text in sources().items() if path == file or imports.search(text)}
    keras_settings.apply(backend, users, channels)
