"""The stacks for PyTorch, and projects on them."""

import json
import tempfile
import zipfile
from pathlib import Path

import pytest
from support.cli import ROOT, command, invoke
from support.containers import SAMPLES, as_the_driver, names, rows
from support.projects import write
from support.shards import each, shard_of

from dlstrata.downloads.store import Store
from dlstrata.ecosystem import pytorch
from dlstrata.locking import pypi
from dlstrata.progress import Progress
from dlstrata.stacks import catalog

STACKS = [file.stack.name for file in catalog.shipped() if "pytorch" in file.stack.layers]
PROBES = ("python", "-m", "dlstrata_runtime.old_pytorch", "--json")
FOR_0_3 = (SAMPLES / "pytorch/for_0_3.py.txt").read_text()
AS_ON_0_3 = [3.0, 66.7, [0, 1, 1], [0, 0, 1]]
# What the real 1.4 and 1.6 give.
AS_SCRIPTED = {
    "share": [6],
    "is scripting": [True, False],
    "shared weights": True,
    "changed": [False, True, [9]],
    "state": [2.0, [0, 2, 2]],
    "copy": [9],
    "nested": [[3], [3], [3]],
    "function": [[3], [3]],
    "graph": [True, True],
}
TRAINS = "import torch; torch.nn.Linear(1, 1)(torch.ones(1)).backward(); print('trained')"
LOGS = """import glob, torch, tensorflow as tf
writer = tf.summary.FileWriter("/tmp/logs")
value = tf.Summary.Value(tag="loss", simple_value=torch.ones(2).sum().item())
writer.add_summary(tf.Summary(value=[value]), 1)
writer.close()
events = tf.train.summary_iterator(glob.glob("/tmp/logs/*")[0])
print([one.simple_value for event in events for one in event.summary.value])
"""


def failed_probes(done):
    assert len(done.json["probes"]) > 2
    return [probe for probe in done.json["probes"] if not probe["passed"]]


@pytest.mark.parametrize("name", each(STACKS))
def test_it_verifies_and_holds_no_keras(containers, build, name):
    image = build("--stack", name)
    report = invoke("verify", "--stack", name, "--json").json
    assert report["ok"], rows(report, status="failed")
    assert {"gradients", "sgd-step", "old-behaviours", "wheel", "libraries"} <= names(report, status="passed")
    assert {row["status"] for row in rows(report, mode="pytorch-gpu")} == {"skipped"}
    containers.run(image, "python", "-c", "import keras").expect(1, "keras")
    assert containers.run(image, "stty", "size").expect(0).out == "24 80\n"


@pytest.mark.parametrize("name", each(STACKS))
def test_it_scores(containers, build, name):
    report = containers.run(build("--stack", name), "bench", "--json", "--epochs", "1").expect(0).json
    assert names(report, status="passed") == {"exp", "matmul", "mnist"}


@pytest.mark.parametrize("name", each(STACKS))
def test_every_earlier_release_is_restored(containers, build, name):
    running = catalog.by_name(name).lock().packages
    version = next(package.version for package in running if package.name == "torch")
    for release in list(pytorch.DAYS)[: list(pytorch.DAYS).index(version)]:
        done = containers.run(build("--stack", name), *PROBES, pytorch.short(release))
        assert [probe for probe in done.json["probes"] if not probe["passed"]] == [], release


@shard_of("pytorch-py39")
def test_no_probe_passes_without_its_hook(containers, build):
    for release in ("0.1", "0.3", "1.0", "1.7"):
        done = containers.run(build("--stack", "pytorch-py39"), *PROBES, "--plain", release).expect(1)
        # The first fails only on a card, and later releases have gone back to the others.
        passed = {probe["name"] for probe in done.json["probes"] if probe["passed"]}
        assert passed <= {"lengths-on-gpu", "replaced-rnn-weights", "first-of-ties"}


@pytest.mark.parametrize("name", each(["pytorch-py37", "pytorch-py39"]))
def test_the_packages_around_pytorch_are_restored_too(run_anywhere, tmp_path, name):
    project = write(tmp_path, {"a.py": "import scipy, skimage, torch, torchvision"}, "2020-11-01")
    options = ("--stack", name, "--without", "torch", "--pytorch", "1.2")
    done = run_anywhere(project, *options, "--", "env", "-u", "DLSTRATA_PYTORCH_SKIP", *PROBES, "1.2")
    assert (failed_probes(done), done.json["skipped"]) == ([], [])


@pytest.mark.parametrize("name", each(STACKS))
@pytest.mark.parametrize("release", ["", "1.0"])
def test_code_for_a_gpu_computes_on_the_cpu_as_it_would_there(containers, build, name, release):
    script = ("pytorch-cpu", "python", "/samples/pytorch/for_a_gpu.py")
    done = containers.run(build("--stack", name), *script, environment={"DLSTRATA_PYTORCH_AS": release})
    assert done.expect(0, "written for a GPU").json == {
        "own way": "cpu",
        "before": [[1, 1]],
        "after": [[0.5, 0]],
        "pixels": [8],
        "type": "torch.LongTensor",
        "best": [[0.5, 0]],
        "parameters": 2,
        "queue": [5],
        "loaded": [3],
    }


@pytest.mark.parametrize("name", each(["pytorch-py27", "pytorch-py37", "pytorch-py39"]))
def test_torchscript_gives_the_numbers_of_its_day(containers, build, name):
    def run(release, *words, status=0):
        script = ("python", "/samples/pytorch/scripted.py", *words)
        return containers.run(
            build("--stack", name), *script, environment={"DLSTRATA_PYTORCH_AS": release}
        ).expect(status)

    for release in ["1.2"] if name == "pytorch-py27" else ["1.2", "1.7"]:
        done = run(release)
        assert (done.json, "TorchScript" in done.err) == (AS_SCRIPTED, False)
    assert "TorchScript that is saved" in run("1.2", "save").err
    assert run("1.2", "branch").expect(0, "TorchScript that is saved").json["branch"] == [-7]
    # A string has no source to run, and a sum has been the same since 1.6.
    for word, value in [("define", [6]), ("unit", [14])]:
        assert "given as a string" in run("1.2", word, status=3).err
        if name != "pytorch-py27":
            assert run("1.7", word).json[word] == value


@pytest.mark.parametrize("name", each(STACKS))
def test_the_gpu_mode_never_falls_back(containers, build, stand_in_from, name):
    image = build("--stack", name)
    containers.run(image, "pytorch-gpu", "python", "-c", TRAINS).expect(3, "pytorch-gpu needs a CUDA GPU")
    # The stand-in driver is compiled in an image, and these have no compiler.
    compiler = build("--cuda", "9.2", "--backends", "theano", "--cpu-only")
    card = {"mounts": as_the_driver(stand_in_from(compiler)), "environment": {"STAND_IN_CONTEXT": "0"}}
    for script, cause in [
        (TRAINS, "the code has put nothing on the GPU"),
        ("import torch; torch.cuda.is_available(); print('trained')", "torch.cuda.is_available() is false"),
        ("import os, torch; os.environ['CUDA_VISIBLE_DEVICES'] = ''; torch.ones(1).cuda()", "hid them"),
    ]:
        assert containers.run(image, "pytorch-gpu", "python", "-c", script, **card).expect(3, cause).out == ""
    predicts = "import torch; net = torch.nn.Linear(1, 1); net(torch.ones(1)); print('kept')"
    assert containers.run(image, "pytorch-gpu", "python", "-c", predicts, **card).expect(3).out == "kept\n"
    containers.run(image, "pytorch-gpu", "python", "-c", "import torch; torch.ones(1)", **card).expect(0)
    containers.run(image, "python", "-c", TRAINS, **card).expect(0, "pytorch on the CPU", "trained")
    card["environment"]["STAND_IN_CAPABILITY"] = "30"
    containers.run(image, "pytorch-gpu", "true", **card).expect(3, "cannot safely use", "compute 3.0")


@pytest.mark.parametrize("name", each(STACKS))
def test_code_for_0_3_gives_the_numbers_of_its_day(run_anywhere, tmp_path, name):
    # --without keeps the stack's own release, which a new card would get.
    options = ("--stack", name, "--without", "torch", "--", "python", "train.py")
    done = run_anywhere(write(tmp_path, {"train.py": FOR_0_3}), *options)
    assert done.expect(0, "with the behaviour of 0.3").json == AS_ON_0_3


@shard_of("pytorch-py36")
def test_a_project_gets_its_real_release_and_keeps_it_when_saved(run_anywhere, tmp_path):
    script = (
        "import torch, torchvision\nprint(torch.__version__, torchvision.__version__, torch.tensor(7) / 2)"
    )
    project = write(tmp_path, {"train.py": script, "requirements.txt": "torch==1.0.1\ntorchvision==0.2.1"})
    for options in (("--save",), ()):
        done = run_anywhere(project, *options, "--", "python", "train.py")
        assert done.expect(0, "PyTorch 1.0.1 itself computes").out == "1.0.1 0.2.1 tensor(3)\n"
    assert "warning" not in done.err


@shard_of("pytorch-py36")
def test_code_for_0_3_runs_on_the_nearest_release_and_its_record_says_so(run_anywhere, tmp_path):
    done = run_anywhere(write(tmp_path, {"train.py": FOR_0_3}), "--", "python", "train.py")
    assert done.expect(0, "PyTorch 1.0.1 computes").json == AS_ON_0_3
    (run,) = invoke("runs", "--project", tmp_path, "--json").expect(0).json["runs"]
    invoke("runs", "--show", run["id"]).expect(0, "ran with these behaviours of 0.3")


@pytest.mark.parametrize("name", each(["pytorch-py36", "pytorch-py39"]))
def test_tensorflow_1_writes_its_summaries(run_anywhere, tmp_path, name):
    done = run_anywhere(write(tmp_path, {"train.py": LOGS}), "--stack", name, "--", "python", "train.py")
    assert done.expect(0, "serves it on the CPU").out == "[2.0]\n"


@shard_of("pytorch-py36")
def test_a_project_with_keras_too_gets_both(run_anywhere, tmp_path):
    script = """import keras, numpy, torch
model = keras.models.Sequential([keras.layers.Dense(1, input_dim=2, kernel_initializer="ones")])
print(torch.__version__, torch.from_numpy(model.predict(numpy.ones((1, 2)))).item())"""
    project = write(tmp_path, {"train.py": script})
    assert run_anywhere(project, "--", "python", "train.py").expect(0).out == "1.0.1 2.0\n"
    report = run_anywhere(project, "--", "verify", "--json", "--check", "matmul").expect(0).json
    assert {row["mode"] for row in rows(report, status="passed")} == {"tensorflow-cpu", "pytorch-cpu"}


@shard_of("pytorch-py39")
def test_the_kit_runs_on_a_python_that_has_nothing_of_dlstrata(containers, build, tmp_path):
    command(ROOT / "scripts/gpu-kit", "--pytorch", tmp_path / "kit.pyz").expect(0)
    # Without the site module, Python reads none of the image's .pth files.
    site = {"PYTHONPATH": "/opt/conda/lib/python3.9/site-packages"}
    options = {"entrypoint": "/opt/conda/bin/python", "mounts": {"/work": tmp_path}, "environment": site}
    image = build("--stack", "pytorch-py39")
    containers.run(image, "-S", "kit.pyz", **options).expect(3, "no GPU")
    containers.run(image, "-S", "kit.pyz", "--device", "cpu", "--steps", "probes", **options).expect(0)
    report = json.loads((tmp_path / "pytorch-kit-report.json").read_text())
    assert (report["ok"], report["device"], len(report["probes"]) > 100) == (True, "cpu", True)


@pytest.fixture
def scratch(tmp_path):
    """A folder that goes even if the test fails, since each release takes two gigabytes."""
    with tempfile.TemporaryDirectory(dir=tmp_path) as folder:
        yield Path(folder)


@pytest.mark.shard("pytorch-releases")
@pytest.mark.parametrize("wheel", pytorch.WHEELS[:-1], ids=lambda wheel: wheel.version)
def test_the_real_release_has_the_behaviours_that_the_table_gives_it(containers, build, scratch, wheel):
    file, store = catalog.by_name("pytorch-py37"), Store(scratch / "store", Progress())
    wanted = {"torch": wheel.version, "torchvision": wheel.torchvision, "pillow": "6.2.2"}
    # From 0.12 on, torchvision imports requests.
    wanted |= {
        "requests": "2.25.1",
        "chardet": "4.0.0",
        "idna": "2.10",
        "urllib3": "1.26.5",
        "certifi": "2021.5.30",
    }
    for name, version in wanted.items():
        package = pypi.locked(name, pypi.releases(file.stack, name)[version].file)
        store.fetch([package])
        with zipfile.ZipFile(store.path(package)) as archive:
            archive.extractall(scratch / "site")
    command("chmod", "-R", "a+rx", scratch / "site").expect(0)
    site = "/opt/conda/lib/python3.7/site-packages"
    folders = [path for path in (scratch / "site").iterdir() if path.suffix != ".dist-info"]
    options = {"mounts": {f"{site}/{path.name}:ro": path for path in folders}, "read_only": False}
    image = build("--stack", "pytorch-py37")
    # As its own release it gets no hook but the one for `async=True`, which Python 3.7 refuses.
    assert failed_probes(containers.run(image, *PROBES, wheel.version, **options)) == []
    checks = "exp,matmul,conv2d,pool,rnn,gradients,fft,cholesky,sgd-step,fused-lstm"
    containers.run(image, "pytorch-cpu", "verify", "--check", checks, **options).expect(0, "10 passed")
    containers.run(image, "verify", "--check", "libraries", **options).expect(0, "1 passed")
    reported = containers.run(image, "python", "-c", "import torch; print(torch.version.cuda)", **options)
    assert reported.expect(0).out.startswith(wheel.cuda)
