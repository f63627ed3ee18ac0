"""Imports go one way, so that each package can be read knowing only those before it."""

import ast
import graphlib

import pytest
from support.cli import ROOT

SOURCE = ROOT / "src/dlstrata"
# A package may import those before it. The modules at the top of dlstrata come before all of them.
ORDER = ["frameworks", "ecosystem", "stacks", "gpus", "downloads", "locking", "engine", "registry"]
ORDER += ["apptainer", "runners", "doctor", "build", "reports", "project", "planning", "records", "running"]
ORDER += ["cluster", "publish", "export", "cli"]
RUNTIME = ROOT / "images/runtime"
RUNTIME_ORDER = [
    "process",
    "devices",
    "bridge",
    "old_pytorch",
    "hooks",
    "selftest",
    "commands",
    "environment",
    "entry",
    "kit",
]


def imports(path, root):
    """Yield every imported name in full, also from inside functions."""
    package = path.relative_to(root.parent).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) - node.level + 1] if node.level else ()
            module = node.module.split(".") if node.module else []
            yield from ([*start, *module, alias.name] for alias in node.names)


def upward_imports(root, order):
    def rank(name):
        return order.index(name) if name in order else -1

    return [
        f"{path.relative_to(root)} imports {'.'.join(name)}"
        for path in sorted(root.rglob("*.py"))
        for name in imports(path, root)
        if name[0] == root.name
        and name[1:]
        and rank(name[1]) > rank(path.relative_to(root).with_suffix("").parts[0])
    ]


def packages(root):
    return {path.parent.name for path in root.glob("*/__init__.py")}


def test_the_host_imports_one_way():
    assert packages(SOURCE) <= set(ORDER)
    assert upward_imports(SOURCE, ORDER) == []


def test_the_runtime_imports_one_way():
    assert packages(RUNTIME) <= set(RUNTIME_ORDER)
    assert upward_imports(RUNTIME, RUNTIME_ORDER) == []


@pytest.mark.parametrize("root", [SOURCE, RUNTIME], ids=lambda root: root.name)
def test_no_modules_import_each_other(root):
    files = {path.relative_to(root.parent).with_suffix("").parts: path for path in root.rglob("*.py")}
    graph = {
        module: {
            part for name in imports(path, root) for part in (tuple(name), tuple(name[:-1])) if part in files
        }
        for module, path in files.items()
    }
    assert sum(map(len, graph.values())) > len(files)
    graphlib.TopologicalSorter(graph).prepare()  # It raises an error that names the cycle.


@pytest.mark.parametrize(
    "line",
    [
        "import top.high",
        "from top import high",
        "from ..high import x",
        "def f():\n from top.high.x import y",
    ],
)
def test_an_upward_import_is_found(tmp_path, line):
    (tmp_path / "top/low").mkdir(parents=True)
    (tmp_path / "top/low/module.py").write_text(line)
    assert len(upward_imports(tmp_path / "top", ["low", "high"])) == 1
    assert upward_imports(tmp_path / "top", ["high", "low"]) == []


def importers(root, module):
    paths = (path for path in root.rglob("*.py") if any(name[0] == module for name in imports(path, root)))
    return {path.relative_to(root).parts[0] for path in paths}


def test_few_packages_use_the_docker_sdk():
    """`registry` reads the user's logins with it."""
    assert importers(SOURCE, "docker") == {"engine", "runners", "registry"}


@pytest.mark.parametrize("module", ["runners/interface.py", "running/outputs.py", "export/steps.py"])
def test_what_only_runs_containers_knows_nothing_of_docker(module):
    assert [name for name in imports(SOURCE / module, SOURCE) if {"engine", "docker"} & set(name)] == []


def test_the_images_never_import_the_host():
    assert importers(ROOT / "images", "dlstrata") == set()


@pytest.mark.parametrize("framework", ["theano", "tensorflow", "cntk", "keras", "numpy"])
def test_only_the_bridge_the_hooks_and_the_selftest_import_frameworks(framework):
    allowed = {"bridge", "hooks", "selftest"} | ({"old_pytorch"} if framework == "numpy" else set())
    assert "selftest" in importers(RUNTIME, framework) <= allowed


def test_only_the_console_prints():
    """It is where secrets are hidden and control codes are escaped."""
    printing = {
        path.relative_to(SOURCE).as_posix()
        for path in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "print"
    }
    assert printing == {"cli/output/console.py"}
