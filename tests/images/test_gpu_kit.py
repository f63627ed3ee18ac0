"""The GPU kit, on the emulated GPU, in a system that has a compiler and nothing of ours."""

import json

import pytest
from support import kits, pytorch
from support.containers import names, rows

pytestmark = pytest.mark.shard("gpu-kit")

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
    return kits.pack(tmp_path_factory.mktemp("kit"))


@pytest.fixture(scope="module")
def node(client, kit, tmp_path_factory):
    with kits.node(client, tmp_path_factory.mktemp("node"), COPY_CUDA) as made:
        yield made


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The tests share the unpacked kit, for its compile cache."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def start(containers, kit, node, home):
    def run(*options, driver=True, more=None):
        tag, folder = node
        mounts = {"/usr/local/cuda:ro": folder / "toolkit", "/cudnn:ro": folder / "cudnn", **(more or {})}
        settings = kits.settings(kit, home, mounts, "dlstrata-kit" if driver else None)
        return containers.run(tag, "sh", "/kit.run", *options, **settings)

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


def test_one_report_has_the_thorough_checks_and_the_benchmark(start, home, shared_folder):
    torch = pytorch.install(shared_folder)
    options = ["--steps=thorough,benchmark", "--check=matmul,layer-dense,layer-conv2d", "--seconds=2400"]
    options += ["--small", "--pytorch", f"env -u LD_PRELOAD {torch}/bin/python"]
    done = start("--cuda", "/cudnn", *options, more={f"{torch}:ro": torch}).expect(0, "steps on the CPU")
    report = json.loads((home / "gpu-kit-report.json").read_text())
    for mode in GPU_MODES:
        assert {"matmul", "layer-dense"} <= names(report, command="verify", mode=mode, status="passed")
    for mode in (*GPU_MODES, "pytorch"):
        assert names(report, command="benchmark", mode=mode, status="passed") == {
            "convnet",
            "lstm",
            "resnet50",
        }
    assert "samples" not in done.out + json.dumps(report)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--steps=verfy"], "Choose from: verify, thorough, bench, benchmark"),
        (["--fast"], "--fast has an effect only with --steps benchmark"),
        (["--steps=bench", "theano-cpu", "true"], "in place of the steps"),
        (["--steps=benchmark", "--model=lenet"], "Choose from: convnet"),
        (["--report=/usr/report.json"], "Name another --report"),
    ],
)
def test_bad_options_are_refused(start, options, message):
    assert "Traceback" not in start(*options).expect(2, message).err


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
