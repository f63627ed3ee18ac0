"""Works out which of the project's files a setup command depends on."""

import posixpath
from collections.abc import Sequence

from dlstrata.paths import WORK
from dlstrata.planning.inputs import Inputs
from dlstrata.planning.plan import Setup
from dlstrata.project.code import commands
from dlstrata.project.code.import_graph import Graph


def describe(command: str, inputs: Inputs, graph: Graph) -> Setup:
    shell = ["sh", "-c", command]
    scripts = commands.scripts(shell, inputs.workdir, inputs.facts)
    # A setup.py often imports its package for the version, which building an extension does not depend on.
    others = [path for path in scripts if posixpath.basename(path) != "setup.py"]
    files = {f"{WORK}/{path}" for path in graph.reach(others, graph.loads)}
    packages: set[str] = set()
    for folder, words in commands.reached(shell, inputs.workdir, inputs.facts):
        paths = [_path(folder, word) for word in words]
        files.update(paths)
        if _installs_a_copy(words):
            packages.update(posixpath.dirname(p) if p.endswith("/setup.py") else p for p in paths)
            # A requirements file may name any folder of the project.
            packages.update([folder] if {"-r", "--requirement"}.intersection(words) else [])
    return Setup(command, frozenset(files), frozenset(packages))


def _path(folder: str, word: str) -> str:
    name = word.rpartition("=")[2].partition("[")[0].removeprefix("file://")
    return posixpath.normpath(posixpath.join(folder, name or word))


def _installs_a_copy(words: Sequence[str]) -> bool:
    is_python = any(posixpath.basename(word).startswith(("pip", "setup.py")) for word in words)
    return is_python and "install" in words and not {"-e", "--editable"}.intersection(words)
