import os
import shutil

import pytest
from support.cli import ROOT
from support.projects import clone_from, wheel, write
from support.saved import SAVED_AS

THEANORC = "[global]\ndevice=gpu\noptimizer=fast_compile\n[nvcc]\nflags=-LC:\\x\nflags=y\n"
TRAIN = """import os, sys, keras, theano, toolz, own, thing
open("out.txt", "w").close()
print(keras.backend.backend(), keras.backend.image_data_format(), theano.config.optimizer)
print(toolz.__version__, own.ANSWER, thing.ANSWER, os.getuid(), sys.argv[1:])
"""


@pytest.fixture
def plain(tmp_path):
    return write(tmp_path, {"a.py": "import theano"})


def test_a_project_runs_with_its_packages_and_settings_and_repeats_when_saved(run, tmp_path, monkeypatch):
    setup = "from setuptools import setup; setup(name='thing', version='1', py_modules=['thing'])"
    write(tmp_path / "thing", {"setup.py": setup, "thing.py": "ANSWER = 7"}, "2017-01-01")
    clone_from(monkeypatch, "https://example.invalid/", tmp_path)
    source = "https://example.invalid/thing"
    needs = f"Theano==0.9\nown-1.0-py2.py3-none-any.whl\ngit+{source}@v1#egg=thing\ntoolz<0.9\n"
    files = {
        "train.py": TRAIN,
        "requirements.txt": SAVED_AS["powershell"](needs),
        "keras.json": '{"image_data_format": "channels_first"}',
        ".theanorc.txt": SAVED_AS["crlf"](THEANORC),
    }
    project = write(tmp_path / "mon modèle, v2", files, "2018-01-01")
    wheel(project, "own", code="ANSWER = 42")
    before = set(project.iterdir())
    script = ["--mode", "theano-cpu", "--", "python", "train.py", "a b", "--json", ""]

    done = run(project, *script).expect(0, "dropped nvcc.flags", "the stack has theano 1.0.5")
    expected = f"theano channels_first fast_compile\n0.8.2 42 7 {os.getuid()} ['a b', '--json', '']\n"
    assert done.out == expected
    assert set(project.iterdir()) - before == {project / "out.txt"}
    run(project, "--", "python", "train.py").expect(3, ".theanorc needs a CUDA GPU")

    frozen = run(project, "--mode", "theano-cpu", "--", "pip", "freeze").expect(0).out
    assert "\nTheano==1.0.5\n" in frozen and f"\nthing @ git+{source}@" in frozen and "file:" not in frozen

    run(project, "--save").expect(0, "Saved")
    moved = project.rename(tmp_path / "elsewhere")
    (moved / "requirements.txt").unlink()
    assert run(moved, *script).expect(0, "Using dlstrata.toml").out == expected
    run(moved, "--mode", "cntk-cpu", "--", "true").expect(2, "leaves out cntk")
    run(moved, "--save", "--packages", "six").expect(2, "may hold your edits")


def test_a_conflict_names_its_source_and_a_guess_is_dropped(run, plain):
    wheel(plain, "greedy", needs=["numpy>=1.20"])
    write(
        plain, {"requirements.txt": "greedy-1.0-py2.py3-none-any.whl", "README.md": "pip install toolz==99"}
    )
    write(plain, {"b.py": "import toolz"})
    run(plain, "--", "true").expect(2, "the stack pins numpy 1.16", "requirements.txt:1", "--without")
    run(plain, "--save", "--without", "greedy").expect(0, "toolz==99 does not fit")


def test_a_failure_keeps_its_status_and_is_explained(run, plain):
    run(plain, "--", "sh", "-c", "echo bad marshal data >&2; exit 42").expect(
        42, "Likely cause: Another version"
    )
    write(plain, {"a.py": "from theano.sandbox.cuda import blas\nblas.GpuCorrMM()"})
    run(plain, "--", "python", "a.py").expect(3, "No stack serves this code", "--cuda X")
    run(plain, "--cuda", "9.2", "--", "sh", "-c", "python a.py 2>&1").expect(1, "Cure: Port the code")


def test_compiled_code_outlives_the_container(run, plain, client):
    script = (
        "import os, theano, theano.tensor as T; x = T.fvector(); theano.function([x], T.arcsinh(x) ** 1.9);"
        "print(sorted(os.listdir(theano.config.compiledir)))"
    )
    first, second = (run(plain, "--", "python", "-c", script).expect(0).out for _ in range(2))
    assert first == second


def test_the_image_is_the_planned_one_although_the_full_one_exists(run, tmp_path):
    project = write(tmp_path, {"a.py": "import keras"})
    script = "import json, keras; print(json.load(open('/opt/dlstrata/manifest.json'))['backends'])"
    done = run(project, "--", "python", "-c", script, env={"KERAS_BACKEND": "theano"})
    assert done.expect(0, "Using Theano backend").out == "['theano']\n"


@pytest.mark.parametrize(
    ("release", "result"), [("b5ea685", "theano 2.2"), ("e618ace", "tensorflow 2.1.6 2.2 True done")]
)
def test_a_project_that_a_release_saved_runs_unchanged(run, tmp_path, release, result):
    project = shutil.copytree(ROOT / f"tests/released/{release}/saved-project", tmp_path / "project")
    before = {path: path.read_bytes() for path in project.iterdir()}
    run(project, "--", "python", "main.py").expect(0, f"RESULT {result}")
    assert {path: path.read_bytes() for path in project.iterdir()} == before


@pytest.mark.shard("projects")
@pytest.mark.parametrize("release", ["b5ea685", "e618ace"])
def test_a_stack_that_a_release_locked_builds_unchanged(containers, build, release):
    tag = build("--stack", ROOT / f"tests/released/{release}/own-stack/mine.toml", "--tag", containers.tag())
    script = "import keras, toolz; print(toolz.__version__)"
    assert containers.run(tag, "tensorflow-cpu", "python", "-c", script).expect(0).out == "0.10.0\n"


def test_a_link_cannot_make_a_project_take_another_images_tag(run, client, image, tmp_path):
    project = shutil.copytree(ROOT / "tests/released/b5ea685/saved-project", tmp_path / "project")
    for ending in ("toml", "lock"):
        (project / f"dlstrata.{ending}").rename(project / f"cuda9.2-cudnn7.{ending}")
    (project / "dlstrata.toml").symlink_to("cuda9.2-cudnn7.toml")
    before = client.images.get(image).id
    run(project, "--", "true").expect(0, "Using dlstrata.toml")
    assert client.images.get(image).id == before
