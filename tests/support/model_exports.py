"""Saves models with the real frameworks, exports them, and checks each export against what they predicted."""

import shutil
import sys
from contextlib import closing

import pytest

from dlstrata.export import steps
from support.cli import ROOT, command, invoke
from support.containers import Containers

IN_THE_SHARD = pytest.mark.shard("exports")
KINDS = ("convnet", "recurrent", "two_inputs")
BUILT = ("--cuda", "9.2")  # The other tests have built this stack.
NO_COMPILER = "cxx=,optimizer=None"  # This is quick, and shares no compiled code with the export.
# It runs `invoke` with the converters of another folder.
WITH_OTHER_CODE = """
import pathlib, sys, invoke.main
from dlstrata.export import steps
steps.CODE = pathlib.Path(sys.argv.pop(1))
invoke.main.program.run()
"""


@pytest.fixture(scope="session")
def saved(client, image, tmp_path_factory):
    """Runs a script of samples/export once, and returns the folder that it wrote."""
    folders = {}

    def save(backend, script, *names, image=image):
        if (key := (backend, script, names, image)) not in folders:
            folders[key] = tmp_path_factory.mktemp(backend)
            words = (f"{backend}-cpu", "python", f"/samples/export/{script}.py", *names)
            no_compiler = {"THEANO_FLAGS": NO_COMPILER}
            with closing(Containers(client)) as owner:
                owner.run(image, *words, mounts={"/work": folders[key]}, environment=no_compiler).expect(0)
        return folders[key]

    return save


@pytest.fixture
def export(containers, tmp_path):
    def run(model, *options, expected=None):
        output = tmp_path / "out.onnx"
        report = invoke("export", "--model", model, "--output", output, "--json", *options).expect(0).json
        assert report["ok"]
        assert report["relative_error"] <= 1e-4
        assert len(set(report["batch_sizes"])) == 2 or "sizes of batch" in str(report["notes"])
        mounts = {"/m.onnx:ro": output, "/a.npz:ro": expected or model.with_suffix(".npz")}
        words = ("/samples/export/agrees.py", "/m.onnx", "/a.npz")
        containers.run(converter(containers), *words, entrypoint="python", mounts=mounts).expect(0)
        return report

    return run


@pytest.fixture
def to_torch(containers, tmp_path):
    def run(model, *options, expected=None):
        output = tmp_path / "out"
        words = ("--model", model, "--output", output, "--format", "torch", "--json", *options)
        report = invoke("export", *words).expect(0).json
        assert max(report["relative_error"], report["gradient_error"]) <= 1e-4
        mounts = {"/work:ro": output, "/a.npz:ro": expected or model.with_suffix(".npz")}
        words = ("/samples/export/learns.py", "/a.npz")
        containers.run("dlstrata:torch", *words, entrypoint="python", mounts=mounts).expect(0)
        return report, (output / "model.py").read_text()

    return run


def sabotaged(tmp_path, edit, *words):
    """Runs an export whose code has one piece of text replaced."""
    code, (name, old, new) = shutil.copytree(steps.CODE, tmp_path / "code"), edit
    assert old in (code / name).read_text()
    (code / name).write_text((code / name).read_text().replace(old, new))
    words = (code, "export", *words, "--json", *BUILT)
    return command(sys.executable, "-c", WITH_OTHER_CODE, *words, cwd=ROOT, env={"THEANO_FLAGS": NO_COMPILER})


def converter(containers):
    return containers.client.images.list("dlstrata:onnx*")[0].id


def weights(containers, path, expression):
    script = f"import numpy; held = numpy.load('/w.npz'); print({expression})"
    options = {"entrypoint": "python", "mounts": {"/w.npz:ro": path}}
    return containers.run(converter(containers), "-c", script, **options).expect(0).out.strip()
