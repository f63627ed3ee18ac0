"""Lists the functions, classes and variables of a project that may give a model."""

from __future__ import absolute_import

import ast
import os
import re
from collections import namedtuple

from ... import MYPY
from . import script, statements

if MYPY:
    from typing import Any, Dict, Iterator, List, Optional, Set, Tuple  # noqa: F401

# `calls` are the expressions to try, and `signature` is shown if none of them works.
Candidate = namedtuple("Candidate", "file calls signature")

_BUILDS = re.compile(
    r"(Sequential|Model|Graph|NeuralNet|\w+Layer|Input|Dense|Conv(olution)?[123]D|LSTM|GRU"
    r"|shared|get_variable|Variable|conv[123]d|dense|fully_connected|dynamic_rnn)$"
)
_SYMBOLIC = re.compile(r"(T|tf|theano|tensor|np)\.[\w.]+$|Input$")
_MOST_CALLS = 6


def find(only):
    # type: (Optional[str]) -> Tuple[List[Candidate], List[str]]
    """Also return the scripts that this Python cannot read. `only` names the one file to look in."""
    bodies, unread = {}, []  # type: Dict[str, List[Any]], List[str]
    texts = script.sources()
    for file in sorted(texts, key=lambda name: (name.endswith("nb"), name.count("/"), name)):
        try:
            bodies[file] = list(statements.flattened(statements.read(_path(file))))
        except (SyntaxError, ValueError, TypeError, AttributeError):  # It is for another Python, or damaged.
            unread += [file] if re.search(r"\b(Model|Sequential|\w+Layer|shared)\(", texts[file]) else []
    definitions = [one for body in bodies.values() for one in body if isinstance(one, statements.DEFINITIONS)]
    builders = set()  # type: Set[str]
    for _ in range(3):  # A function may only call the one that builds.
        builders.update([one.name for one in definitions if _builds(one, builders)])
    calls = _calls(bodies)
    found = []  # type: List[Candidate]
    for file, body in bodies.items():
        if only in (None, file):
            found += [Candidate(file, *one) for one in _of_a_file(body, builders, calls, file)]
    return sorted(found, key=lambda one: (one.file.endswith("nb"), one.file.count("/"), one.file)), unread


def _path(file):
    # type: (str) -> str
    return os.path.join(script.PROJECT, file)


def _called(node):
    # type: (Any) -> str
    return str(getattr(node.func, "attr", None) or getattr(node.func, "id", ""))


def _builds(node, builders):
    # type: (Any, Set[str]) -> bool
    if isinstance(node, ast.FunctionDef) and any(
        re.search("grads|loss|cost", one) for one in _required(node)
    ):
        return False  # An optimiser makes variables too.
    names = [_called(one) for one in ast.walk(node) if isinstance(one, ast.Call)]
    return any(_BUILDS.match(name) or name in builders for name in names)


def _is_whole(assignment, builders):
    # type: (Any, Set[str]) -> bool
    """Tell whether a script's statement may give a whole model, and not one of its parts."""
    name = _called(assignment.value)
    return name in builders or bool(re.match(r"(Sequential|\w*Model|Graph|NeuralNet|\w+Layer)$", name))


def _of_a_file(body, builders, calls, file):
    # type: (List[Any], Set[str], Dict[str, Dict[str, List[str]]], str) -> Iterator[Any]
    def forms(name, function, is_method):
        # type: (str, Any, bool) -> Any
        by_file = calls.get(name, {})
        seen = by_file.get(file, []) + [one for other in sorted(by_file) for one in by_file[other]]
        required = _required(function)[int(is_method) :]
        # Theano's models make their own input if they are given none.
        if required and all(re.search("var|input", one) and "shape" not in one for one in required):
            seen.append(", ".join(["None"] * len(required)))
        if not required:  # A call that only passes its input in says nothing more.
            seen = [""] + [one for one in seen if not re.match(r"(\w+=)?(None|T\.\w+\([^()]*\))$", one)]
        texts = ["%s(%s)" % (name, one) for n, one in enumerate(seen) if one not in seen[:n]]
        return texts[:_MOST_CALLS], "%s(%s)" % (name, ", ".join(one.upper() for one in required))

    for node in (one for one in body if _builds(one, builders)):
        if isinstance(node, ast.FunctionDef):
            yield forms(node.name, node, False)
            returned = [one.value for one in ast.walk(node) if isinstance(one, ast.Return) and one.value]
            for name in _variables(node.body, builders):
                if not any(name in statements.used(one) for one in returned):
                    yield ["%s.%s" % (node.name, name)], None
        elif isinstance(node, ast.ClassDef) and not any("Layer" in ast.dump(one) for one in node.bases):
            methods = {one.name: one for one in node.body if isinstance(one, ast.FunctionDef)}
            made, shown = forms(node.name, methods.get("__init__"), True)
            yield made, shown
            for name in sorted(
                one for one in methods if one != "__init__" and _builds(methods[one], builders)
            ):
                is_static = bool(methods[name].decorator_list)
                own, signature = forms(name, methods[name], "staticmethod" not in ast.dump(methods[name]))
                owners = [node.name] if is_static else made
                texts = ["%s.%s" % (owner, call) for owner in owners for call in own][:_MOST_CALLS]
                yield texts, "%s.%s" % (node.name if is_static else shown, signature)
    for name in _variables(body, builders):
        yield [name], None


def _variables(body, builders):
    # type: (List[Any], Set[str]) -> List[str]
    """Return the names that these statements give to a whole model."""
    nodes = [one for node in body if not isinstance(node, statements.DEFINITIONS) for one in ast.walk(node)]
    made = [one for one in nodes if isinstance(one, ast.Assign) and isinstance(one.value, ast.Call)]
    made = sorted((one for one in made if _is_whole(one, builders)), key=lambda one: one.lineno)
    # Of a script's many layers, only the last can be its output.
    layers = [one for one in made if _called(one.value).endswith("Layer")]
    return sorted(
        {name for one in made if one not in layers[:-1] for name in sorted(statements.changed(one))[:1]}
    )


def _required(function):
    # type: (Any) -> List[str]
    arguments = (
        function.args.args[: len(function.args.args) - len(function.args.defaults)] if function else []
    )
    return [_name(one) for one in arguments]


def _name(argument):
    # type: (Any) -> str
    return str(getattr(argument, "arg", None) or getattr(argument, "id", "_"))


def _calls(bodies):
    # type: (Dict[str, List[Any]]) -> Dict[str, Dict[str, List[str]]]
    """Return the arguments of each call whose values the code shows, by the function's name and the file."""
    found = {}  # type: Dict[str, Dict[str, List[str]]]
    for file, body in bodies.items():
        nodes = [node for one in body for node in ast.walk(one)]
        values = _values(nodes)
        for call in (one for one in nodes if isinstance(one, ast.Call)):
            try:
                text = _arguments(call, values, 6)
            except (KeyError, ValueError):
                continue
            found.setdefault(_called(call), {}).setdefault(file, []).append(text)
    return found


def _values(nodes):
    # type: (List[Any]) -> Dict[str, Any]
    """Return what a file first gives each name: by an assignment, or as a default."""
    pairs = []  # type: List[Any]
    for node in nodes:
        if isinstance(node, ast.Assign):
            target, value = node.targets[0], node.value  # type: Any, Any
            is_several = hasattr(target, "elts") and hasattr(value, "elts")
            for one, given in zip(target.elts, value.elts) if is_several else [(target, value)]:
                pairs.append((getattr(one, "id", None) or getattr(one, "attr", None), given))
        elif isinstance(node, ast.FunctionDef):
            pairs += zip(map(_name, node.args.args[::-1]), node.args.defaults[::-1])
        elif isinstance(node, ast.Call) and _called(node) in ("add_argument", "add_option"):
            names = [str(getattr(one, "s", "")).lstrip("-").replace("-", "_") for one in node.args]
            pairs += [(name, one.value) for one in node.keywords if one.arg == "default" for name in names]
    return {name: value for name, value in reversed(pairs) if name != getattr(value, "id", None)}


def _arguments(call, values, depth):
    # type: (Any, Dict[str, Any], int) -> str
    if getattr(call, "kwargs", None) or not all(one.arg for one in call.keywords):
        raise ValueError
    named = ["%s=%s" % (one.arg, _text(one.value, values, depth)) for one in call.keywords]
    return ", ".join([_text(one, values, depth) for one in call.args] + named)


def _text(node, values, depth):
    # type: (Any, Dict[str, Any], int) -> str
    """Return an expression with constants for its names. Raises KeyError or ValueError if there is none."""
    if not depth:
        raise ValueError
    if isinstance(node, (ast.Tuple, ast.List)):
        items = ", ".join(_text(one, values, depth) for one in node.elts)
        return (
            "[%s]" % items if isinstance(node, ast.List) else "(%s%s)" % (items, "," * (len(node.elts) == 1))
        )
    if isinstance(node, ast.BinOp) and type(node.op).__name__ in ("Add", "Sub", "Mult"):
        sign = {"Add": "+", "Sub": "-", "Mult": "*"}[type(node.op).__name__]
        return "(%s %s %s)" % (_text(node.left, values, depth), sign, _text(node.right, values, depth))
    if isinstance(node, ast.Call) and _SYMBOLIC.match(_dotted(node.func)):
        return "%s(%s)" % (_dotted(node.func), _arguments(node, values, depth - 1))
    if _SYMBOLIC.match(_dotted(node)) or _dotted(node) in ("None", "True", "False"):
        return _dotted(node)
    if isinstance(node, (ast.Name, ast.Attribute)):
        return _text(values[_dotted(node).rpartition(".")[2]], values, depth - 1)
    return repr(ast.literal_eval(node))


def _dotted(node):
    # type: (Any) -> str
    return (
        _dotted(node.value) + "." + node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")
    )
