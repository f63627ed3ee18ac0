"""The GPU kit, on the emulated GPU, in a system that has a compiler and nothing of ours."""

import json
import os
import shutil
from contextlib import closing

import pytest
from support.cli import ROOT, command
from support.containers import Containers, names, rows
from support.emulated import EmulatedGpu

pytestmark = pytest.mark.shard("gpu-kit")

SOURCE = "dlstrata:cuda12.9-cudnn9-theano"
GPU_MODES = ("theano-gpu", "theano-gpu-dnn")
# A toolkit as NVIDIA's installer leaves it, with cuDNN in a folder of its own.
COPY_CUDA = """
    mkdir -p /out/toolkit/lib64 /out/cudnn/lib /out/cudnn/include && cd /usr/local/cuda
    cp -rL include /out/toolkit && mv /out/toolkit/include/cudnn* /out/cudnn/include
    cp -L lib64/libnvrtc.so.12 lib64/libnvrtc-builtins.so.12.9 lib64/libcublas*.so.12 /out/toolkit/lib64
    cp -L lib64/libcudnn*.so.9 /out/cudnn/lib
"""


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    file = tmp_path_factory.mktemp("kit") / "gpu-kit.run"
    command(ROOT / "scripts/gpu-kit", file).expect(0)
    return file


@pytest.fixture(scope="module")
def node(client, kit, tmp_path_factory):
    """A bare system's image, and a folder with NVIDIA's libraries."""
    folder = tmp_path_factory.mktemp("node")
    with closing(Containers(client)) as owner:
        tag, mirror = owner.tag(), filter(None, [os.environ.get("DLSTRATA_APT_MIRROR")])
        options = ["--variant=apt", "--include=g++,xz-utils"]
        command("mmdebstrap", *options, "--", "bookworm", folder / "os.tar", *mirror).expect(0)
        command("docker", "import", folder / "os.tar", tag).expect(0)
        user = f"{os.getuid()}:{os.getgid()}"
        owner.run(SOURCE, "-ec", COPY_CUDA, entrypoint="sh", mounts={"/out": folder}, user=user).expect(0)
        yield tag, folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The tests share the unpacked kit, for its compile cache."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def start(containers, kit, node, home):
    def run(*options, driver=True):
        tag, folder = node
        mounts = {"/gpu-kit.run:ro": kit, "/scratch": home}
        mounts |= {"/usr/local/cuda:ro": folder / "toolkit", "/cudnn:ro": folder / "cudnn"}
        env = {}
        if driver:
            gpu = EmulatedGpu(SOURCE)
            mounts |= gpu.mounts
            env = {"LD_PRELOAD": gpu.environment["LD_PRELOAD"], "EMU_CC": "90"}
            env["EMU_PREFIX"] = "/scratch/dlstrata-kit/opt/conda"
        settings = {"mounts": mounts, "environment": env, "working_dir": "/scratch"}
        return containers.run(tag, "sh", "/gpu-kit.run", *options, **settings)

    return run


def test_it_fits_the_limit(kit):
    assert kit.stat().st_size <= 55_000_000


def test_it_verifies_and_scores(start, home):
    start("--cuda", "/cudnn", "--seconds", "1100").expect(0, "samples/s on Emulated GPU 0")
    report = json.loads((home / "gpu-kit-report.json").read_text())
    assert (report["ok"], report["gpus"][0]["capability"]) == (True, "9.0")
    versions = {name: library["version"] for name, library in report["libraries"].items()}
    assert (versions["NVRTC"], versions["cuBLAS"][:4], versions["cuDNN"][:4]) == ("12.9", "12.9", "9.10")
    for mode in GPU_MODES:
        assert {"conv2d", "train-step"} <= names(report, command="verify", mode=mode, status="passed")
        assert names(report, command="bench", mode=mode, status="passed") == {"exp", "matmul", "mnist"}


def test_it_goes_on_without_cudnn(start):
    report = start("--json", "--seconds", "1100").expect(1, "cuDNN was not found").json
    assert {row["mode"] for row in rows(report, status="failed")} == {"theano-gpu-dnn"}
    assert "mnist" in names(report, command="bench", mode="theano-gpu", status="passed")


def test_with_no_driver_it_claims_no_gpu(start):
    report = start("--json", driver=False).expect(3, "no NVIDIA driver").json
    assert (report["ok"], report["gpus"]) == (False, [])
    assert {row["mode"] for row in rows(report, status="passed")} == {"theano-cpu"}


def test_it_reports_when_the_time_runs_out(start):
    report = start("--json", "--seconds", "1").expect(1).json
    assert [row["reason"] for row in report["results"]] == ["the time ran out; give more with --seconds"] * 5


def test_jobs_that_start_together_share_a_new_folder(containers, kit, node, tmp_path):
    tag, folder = node
    mounts = {"/gpu-kit.run:ro": kit, "/scratch": tmp_path, "/usr/local/cuda:ro": folder / "toolkit"}
    settings = {"mounts": mounts, "working_dir": "/scratch"}
    # Each job waits for all the others, so none may hold the folder's lock while it runs.
    script = (
        "import glob, sys, time; open(sys.argv[1], 'w').close()\n"
        "while len(glob.glob('job*')) < 4: time.sleep(0.1)"
    )
    words = ("sh", "/gpu-kit.run", "theano-cpu", "python", "-c")
    jobs = [containers.start(tag, *words, script, f"job{number}", **settings) for number in range(4)]
    for job in jobs:
        containers.finish(job, timeout=300).expect(0)

    def shared_files():
        cuda, home = tmp_path / "dlstrata-kit/usr/local/cuda", tmp_path / "dlstrata-kit/opt/dlstrata"
        return {path: path.lstat().st_mtime_ns for path in [*cuda.glob("*/*"), home / "manifest.json"]}

    before = shared_files()
    assert "libcublas.so" in {path.name for path in before}
    assert containers.run(tag, *words, "import keras", **settings).expect(0).err == "Using Theano backend.\n"
    assert shared_files() == before


def test_it_runs_a_users_script(start):
    script = (
        "import numpy, theano; x = theano.shared(numpy.float32([3])); print(type(x).__name__, (x * x).eval())"
    )
    assert start("theano-gpu", "python", "-c", script).expect(0).out == "GpuArraySharedVariable [9.]\n"
