"""Follows "Adding a framework" of docs/development.md in a copy of dlstrata, with one that has no Keras."""

import pytest
from support.containers import names
from support.next_release import Copy
from support.projects import write

pytestmark = pytest.mark.shard("bases")

RECORD = """
from dlstrata.frameworks.record import Checks, Framework, Mode, Versions

AUTOGRAD = Framework(
    name="autograd",
    title="Autograd",
    imports=("autograd",),
    layers=("autograd",),
    modes=(Mode("autograd-cpu"),),
    deciding_libraries=(),
    versions=Versions(majors="1", docker_image="autograd"),
    checks=Checks(in_every_mode=("exp", "matmul")),
)
"""
HOOK = """
import sys
from contextlib import contextmanager
import pkg_resources
from . import guard

@contextmanager
def autograd():
    guard.choose("autograd")
    yield
    sys.modules["autograd"].__version__ = pkg_resources.get_distribution("autograd").version
"""
OPS = """
import autograd.numpy as np
from .backend import Computation

def exp(x):
    return Computation(lambda: [np.exp(x)], lambda: [("exp", False)], "exp")

def matmul(a, b):
    return Computation(lambda: [np.dot(a, b)], lambda: [("dot", False)], "dot")
"""
STACK = """format = 1
extends = "cuda9.2-cudnn7"

[layers.autograd]
conda = { numpy = "1.16.*", future = "*" }
pypi = { autograd = "==1.4" }
"""
SCRIPT = """import os, pkgutil, autograd
print(autograd.grad(lambda x: x**3)(2.0), pkgutil.find_loader("keras"), os.environ.get("KERAS_BACKEND"))
"""


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_framework_is_a_record_a_layer_a_hook_and_its_checks(containers, tmp_path):
    copy = Copy(tmp_path / "copy")
    added = {
        "src/dlstrata/frameworks/autograd.py": RECORD,
        "images/stacks/cuda9.2-cudnn7-autograd.toml": STACK,
        "images/runtime/hooks/on_autograd.py": HOOK,
        "images/runtime/selftest/ops_autograd.py": OPS,
    }
    write(copy.folder, added)
    listed = copy.folder / "src/dlstrata/frameworks/__init__.py"
    edit(listed, "import THEANO\n", "import THEANO\nfrom dlstrata.frameworks.autograd import AUTOGRAD\n")
    edit(listed, "PYTORCH)}", "PYTORCH, AUTOGRAD)}")
    edit(
        copy.folder / "images/runtime/hooks/__init__.py",
        "_HOOKS = {",
        '_HOOKS = {"autograd": ("on_autograd", "autograd"),',
    )
    copy.invoke("lock", "--stack", "cuda9.2-cudnn7-autograd").expect(0)

    project = write(tmp_path / "project", {"a.py": SCRIPT})
    found = copy.invoke("detect", "--project", project, "--json").expect(0).json
    assert (found["stack"], found["backends"], found["packages"]) == (
        "cuda9.2-cudnn7-autograd",
        ["autograd"],
        [],
    )
    run = ("run", "--network=none", "--project", project, "--mode", "autograd-cpu", "--")
    assert copy.invoke(*run, "python", "a.py").expect(0).out == "12.0 None None\n"
    report = copy.invoke(*run, "verify", "--json").expect(0).json
    assert names(report, mode="autograd-cpu", status="passed") == {"versions", "exp", "matmul"}

    write(project, {"a.py": "import keras"})
    assert copy.invoke("detect", "--project", project, "--json").expect(0).json["backends"] == ["tensorflow"]
