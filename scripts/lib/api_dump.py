"""api_dump.py RULES OUTPUT: imports one installed package and writes its names as a graph, in JSON.

RULES is a package's table from api_survey.toml, as JSON. This runs in the package's own Python, 2.7 or newer.
A node with no "members" may have any member, and one with no "accepted" may take any keyword.
"""
# ruff: noqa: F401, PTH112, PTH118, PTH123, PTH208, SIM105, UP004, UP024, UP031, UP035

import ast
import collections
import importlib
import inspect
import json
import os
import re
import socket
import sys
import types
import warnings

MYPY = False
if MYPY:
    from typing import Any, Dict, Iterator, List, Set

UNKNOWN = "no_such_name_anywhere"
IDENTIFIER = re.compile(r"[A-Za-z_]\w*$")
NEVER_IMPORTED = re.compile(r"tests?$|test_|\w*_(test|benchmark)$|setup|conftest$|__|gen_|examples$|scripts$")
# Decorators that hand their keywords on unchanged, by the file that defines them.
TRANSPARENT = re.compile(
    r"/(python/util/(deprecation|dispatch|tf_should_use|traceback_utils)|weak_tensor_ops|arg_scope"
    r"|utils/traceback_utils|keras/engine/training|sklearn/utils/(validation|_param_validation))\.py$"
)


def attribute(owner, name):
    # type: (Any, str) -> List[Any]
    """Return the attribute in a list, which is empty if there is none."""
    try:
        return [getattr(owner, name)]
    except AttributeError:
        return []
    except BaseException:  # It is there, and needs something that is not installed.
        return [None]


def imported(name):
    # type: (str) -> Any
    try:
        return importlib.import_module(name)
    except BaseException:  # Some modules exit.
        return None


def text(owner, name):
    # type: (Any, str) -> str
    return "".join(value for value in attribute(owner, name) if isinstance(value, str))


def source(value):
    # type: (Any) -> str
    try:
        return inspect.getsource(value)
    except Exception:
        return ""


def only_raises(path):
    # type: (str) -> bool
    """Tell whether a module was removed, leaving a file that raises an error to say so."""
    try:
        with open(os.path.join(path, "__init__.py") if os.path.isdir(path) else path, "rb") as file:
            code = file.read(4096)
        return b"\nraise " in code and any(isinstance(line, ast.Raise) for line in ast.parse(code).body)
    except (EnvironmentError, SyntaxError, ValueError):
        return False


def submodules(module):
    # type: (Any) -> Dict[str, bool]
    """Return each submodule on disk, and whether it is a folder. A folder needs no __init__.py."""
    found = {}  # type: Dict[str, bool]
    for folders in attribute(module, "__path__"):
        if isinstance(folders, types.ModuleType):  # torch.ops answers to any name with a module.
            continue
        for folder in filter(os.path.isdir, folders or []):
            for entry in os.listdir(folder):
                if only_raises(os.path.join(folder, entry)):
                    continue
                if entry.endswith((".py", ".so")):
                    found.setdefault(entry.split(".")[0], False)
                elif any(f.endswith(".py") for _, _, fs in os.walk(os.path.join(folder, entry)) for f in fs):
                    found[entry] = True
    top = text(module, "__name__")
    if "." not in top:  # TensorFlow 2.0 and 2.1 put some subpackages only in sys.modules.
        for name in list(sys.modules):
            if name.startswith(top + "."):
                found.setdefault(name.split(".")[1], True)
    return {name: found[name] for name in found if IDENTIFIER.match(name) and name != "__init__"}


def possible_names(module):
    # type: (Any) -> Set[str]
    """Return what a module lists, and all that its __getattr__ might answer to besides."""
    names = set(dir(module)) | set(vars(module))
    if "__getattr__" in names or hasattr(type(module), "__getattr__"):
        names.update(re.findall(r"\w+", source(module)))
        prefixes = [""] + [name for name in names if name.isupper() and name.endswith("_")]
        for value in list(vars(module).values()):
            if type(value) in (dict, list, set, tuple):
                names.update(item for item in value if isinstance(item, str))
            elif type(value) is types.ModuleType or inspect.isclass(value):
                names.update(vars(value))
                choices = getattr(value, "_member_map_", None) or ()  # those of an enum
                names.update(prefix + choice for prefix in prefixes for choice in choices)
    return {name for name in names if IDENTIFIER.match(name) and not name.startswith("__")}


def unwrapped(function):
    # type: (Any) -> Any
    while True:
        function = getattr(function, "__func__", function)
        if not inspect.isfunction(function):
            return None
        code = function.__code__
        inner = getattr(getattr(function, "_tf_decorator", None), "decorated_target", None)
        inner = inner or getattr(function, "__wrapped__", None)
        if not (inner and code.co_flags & inspect.CO_VARKEYWORDS and TRANSPARENT.search(code.co_filename)):
            return function
        function = inner


def parameters(function):
    # type: (Any) -> List[str]
    code = function.__code__  # inspect.signature would believe what a decorator claims.
    return list(code.co_varnames[: code.co_argcount + getattr(code, "co_kwonlyargcount", 0)])


def mentioned(value, cls, depth):
    # type: (Any, type, int) -> Iterator[str]
    """Yield the parameters and strings of a function, of what it wraps, and of the helpers that it calls."""
    value = getattr(value, "__func__", value)
    if isinstance(value, str):
        yield value
    elif isinstance(value, (list, tuple, set, frozenset, dict)):
        for item in value:
            for word in mentioned(item, cls, depth):
                yield word
    elif inspect.isfunction(value) and depth:
        code = value.__code__
        parts = [parameters(value), code.co_consts]  # type: List[Any]
        parts += [cell.cell_contents for cell in value.__closure__ or ()]
        if "kwargs" in code.co_varnames + code.co_cellvars:
            for name in code.co_names:
                if re.search("kwargs|preprocessor|init_|_init", name) and not name.startswith("__"):
                    parts += [value.__globals__.get(name), attribute(cls, name)]
        for word in mentioned(parts, cls, depth - 1):
            yield word


def checks_keywords(cls):
    # type: (type) -> bool
    """Tell whether this is a Keras layer or optimizer that really refuses an unknown keyword."""
    if not any("keras" in c.__module__ and c.__name__ in ("Layer", "Optimizer") for c in inspect.getmro(cls)):
        return False
    for count in range(5):
        try:
            cls(*[1] * count, **{UNKNOWN: 1})
        except Exception as error:
            if UNKNOWN in str(error):
                return True
        else:
            break
    return False


def keywords(value):
    # type: (Any) -> Dict[str, List[str]]
    """Return the keywords that a callable has "named" and, if that can be known, all "accepted" ones."""
    is_class = inspect.isclass(value)
    function = unwrapped(getattr(value, "__init__", None) if is_class else value)
    if function is None:
        return {}
    named = parameters(getattr(function, "_original_function", function))
    if not function.__code__.co_flags & inspect.CO_VARKEYWORDS:
        return {"named": named, "accepted": parameters(function)}
    if is_class and checks_keywords(value):
        makers = [vars(base).get(name) for base in inspect.getmro(value) for name in ("__init__", "__new__")]
        return {
            "named": named,
            "accepted": sorted(set(filter(IDENTIFIER.match, mentioned(makers, value, 5)))),
        }
    return {"named": named}


class Graph(object):
    def __init__(self, rules):
        # type: (Dict[str, Any]) -> None
        self.rules = rules
        self.nodes = [{}]  # type: List[Dict[str, Any]]  # Node 0 stands for anything that cannot be opened.
        self.values = [None]  # type: List[Any]
        self.numbers = {id(None): 0}

    def matches(self, rule, path):
        # type: (str, str) -> bool
        return any(re.match("(%s)$" % pattern, path) for pattern in self.rules.get(rule, []))

    def is_ours(self, module_name):
        # type: (str) -> bool
        top = module_name.split(".")[0]
        return top == self.rules["root"] or top in self.rules.get("parts", [])

    def number(self, value):
        # type: (Any) -> int
        if id(value) not in self.numbers:
            self.numbers[id(value)] = len(self.nodes)
            self.values.append(value)
            is_module = issubclass(type(value), types.ModuleType)
            home = text(value, "__name__" if is_module else "__module__")
            self.nodes.append({"module": is_module, "foreign": bool(home) and not self.is_ours(home)})
        return self.numbers[id(value)]

    def link(self, owner, name, value):
        # type: (Any, str, Any) -> None
        targets = self.nodes[self.number(owner)].setdefault("members", {}).setdefault(name, [])
        if self.number(value) not in targets:
            targets.append(self.number(value))

    def read_module(self, module):
        # type: (Any) -> None
        node = self.nodes[self.number(module)]
        try:
            names = possible_names(module)
        except BaseException:  # A lazy module that cannot load.
            node["open"] = True
            return
        node.setdefault("members", {})
        node["open"] = not node["module"] or bool(attribute(module, UNKNOWN))
        node["files"] = sorted(submodules(module))
        listed = set(dir(module)) | set(vars(module))
        for name in sorted(names):
            for value in attribute(module, name):
                if value is not None or name in listed:  # Otherwise, its error says that it was removed.
                    self.link(module, name, value)

    def read_class(self, cls):
        # type: (type) -> None
        for name in dir(cls):
            self.link(cls, name, (attribute(cls, name) or [None])[0])
        for base in inspect.getmro(cls):
            for name in re.findall(r"self\.(\w+) = ", source(base)):
                self.nodes[self.number(cls)]["members"].setdefault(name, [0])

    def import_all(self):
        # type: () -> None
        """Import the submodules. A parent is read first, as an import may replace a function in it."""
        queue = collections.deque([(self.rules["root"], self.values[1])])
        while queue:
            path, module = queue.popleft()
            self.read_module(module)
            for name, is_folder in sorted(submodules(module).items()):
                child = path + "." + name
                wanted = is_folder or not self.matches("internal", child) or self.matches("detailed", child)
                is_script = NEVER_IMPORTED.match(name) and not self.matches("safe", child)
                if wanted and not is_script and not self.matches("closed", child):
                    value = imported(child)
                    is_new = id(value) not in self.numbers or "walked" not in self.nodes[self.number(value)]
                    self.link(module, name, value)
                    if value is not None and is_new and self.is_ours(text(value, "__name__")):
                        self.nodes[self.number(value)]["walked"] = True
                        queue.append((child, value))
                else:
                    self.link(module, name, sys.modules.get(child))

    def dump(self):
        # type: () -> List[Dict[str, Any]]
        self.number(importlib.import_module(self.rules["root"]))
        self.import_all()
        for path in self.rules.get("classes", []):
            found = [self.values[1]]
            for name in path.split(".")[1:]:
                found = [value for owner in found for value in attribute(owner, name)]
            for cls in filter(inspect.isclass, found):
                self.read_class(cls)
        for number, value in enumerate(self.values):  # The list grows as modules are read.
            node = self.nodes[number]
            if node.get("module"):
                if not node["foreign"]:
                    self.read_module(value)
            elif inspect.isbuiltin(value):
                node.setdefault("members", {})  # torch.fft was such a function before it was a module.
            elif callable(value):
                try:
                    node.update(keywords(value))
                except Exception:  # An object that answers any question with an error.
                    pass
        return self.nodes


def refuse_network(*arguments):
    # type: (*Any) -> None
    raise OSError("The survey imports packages without a network.")


if __name__ == "__main__":
    rules, output = json.loads(sys.argv[1]), sys.argv[2]
    del sys.argv[1:]  # Some modules parse the command line when they are imported.
    warnings.simplefilter("ignore")
    for owner, function in ((socket.socket, "connect"), (socket, "getaddrinfo")):
        setattr(owner, function, refuse_network)
    nodes = Graph(rules).dump()
    with open(output, "w") as file:
        json.dump(nodes, file)
    os._exit(0)  # Threads that the imports started would keep the process alive.
