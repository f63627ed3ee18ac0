"""What the hooks for old PyTorch code do without PyTorch: async as a name, callers, and the command."""

import os
import subprocess
import sys

import pytest
from runtime.old_pytorch import table

from dlstrata import paths

START = "from runtime.old_pytorch import install; install.at_start((0, 4))"
OLD = """\
def move(x, async=False):
    return dict(x=x, async=async)

async def later():
    pass

print(move("async=True", async=True))
"""
MOVED = "{'x': 'async=True', 'async': True}\n"


@pytest.fixture
def python(tmp_path):
    def run(*arguments, **files):
        for name, text in files.items():
            (tmp_path / f"{name}.py").write_text(text)
        path = os.pathsep.join([str(tmp_path), str(paths.IMAGES)])
        environment = {**os.environ, "PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    "arguments",
    [
        ["old.py"],
        ["-m", "old"],
        ["-c", "import old"],
        ["-c", "import runpy; runpy.run_path('old.py')"],
        ["-c", "import ast; exec(compile(ast.parse(open('old.py').read()), 'cell', 'exec'))"],
    ],
)
def test_async_is_a_name_however_the_code_is_run(python, arguments):
    done = python(*arguments, sitecustomize=START, old=OLD)
    assert (done.returncode, done.stdout, done.stderr) == (0, MOVED, "")


@pytest.mark.parametrize(
    ("ending", "status", "said"),
    [("raise SystemExit(7)", 7, ""), ("1 / 0", 1, 'old.py", line 8'), ("print 1", 1, "SyntaxError")],
)
def test_such_a_script_fails_as_any_other(python, ending, status, said):
    done = python("old.py", sitecustomize=START, old=OLD + ending)
    assert done.returncode == status
    assert said in done.stderr
    assert "syntax.py" not in done.stderr


@pytest.mark.parametrize(
    ("requirement", "is_old"),
    [
        ("torch (==2.8.0)", False),
        ("torch>=1.7,<2", False),
        ("torch>=0.4", True),
        ("torch", True),
        ("torch<1.9", True),
        ("torchfile>=3", True),
        ("torch>=2; extra == 'fast'", True),
    ],
)
def test_a_package_that_needs_a_later_release_is_new(python, tmp_path, requirement, is_old):
    (tmp_path / "layers-1.dist-info").mkdir()
    (tmp_path / "layers-1.dist-info/METADATA").write_text(f"Name: layers\nRequires-Dist: {requirement}\n")
    (tmp_path / "layers-1.dist-info/RECORD").write_text("layers/__init__.py,,\n")
    (tmp_path / "layers").mkdir()
    (tmp_path / "layers/__init__.py").write_text(
        "import copy\n"
        "from runtime.old_pytorch import callers\n"
        "callers.set_release((1, 0))\n"
        "class Tensor:\n"
        "    __copy__ = lambda self: callers.is_old()\n"
        "print(Tensor().__copy__(), copy.copy(Tensor()))\n"
    )
    assert python("-c", "import layers").stdout == f"{is_old} {is_old}\n"


@pytest.mark.parametrize(
    ("arguments", "torch", "status", "said"),
    [
        (["latest"], "", 2, "is not a release of PyTorch"),
        (["1.0", "missing.py"], "", 2, "there is no script missing.py"),
        (["--json", "1.0", "torch.py"], "", 2, "no effect on a script"),
        (["1.0"], "raise ImportError('gone')", 3, "cannot import PyTorch: gone"),
        (["1.7", "--json"], "__version__ = '1.4.0'", 2, "cannot behave as the later 1.7"),
    ],
)
def test_the_command_says_what_is_wrong(python, arguments, torch, status, said):
    done = python("-m", "runtime.old_pytorch", *arguments, torch=torch)
    assert done.returncode == status
    assert said in done.stderr
    assert "Traceback" not in done.stderr


def test_0_4_0_has_the_rows_that_0_4_1_changed():
    def names(version):
        return {row.name for row in table.lost(table.release(version), (2, 8))}

    assert table.release("0.4.0") == (0, 4)
    assert names("0.4") == names("0.4.1")
    assert names("0.4") - names("0.4.0") == {"numbers-as-weights"}
    assert "float-arange" in (names("0.4.0") & names("0.3")) - names("0.4")
    assert "volatile" not in names("0.4.0")
