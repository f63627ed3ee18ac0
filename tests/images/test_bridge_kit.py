"""The bridge's kit, on the emulated GPU, in a system that has CUDA 12 only as wheels."""

import json

import pytest
from support import kits, pytorch
from support.containers import names, rows

from dlstrata.gpus import device_code

pytestmark = pytest.mark.shard("bridge-kit")

FOLDER = "dlstrata-bridge-kit"
# The emulator's ptxas comes first. It calls the real one in /usr/local/cuda, which holds nothing else here.
CUDA_12 = ("--cuda=/emu", "--cuda=/wheels/nvidia")
COPY_CUDA = """
    cd /usr/local/cuda
    wheel() { mkdir -p /out/nvidia/$1 && folder=$1 && shift && cp -L "$@" /out/nvidia/$folder; }
    for name in cublas cudnn cufft cusolver cusparse; do
        wheel $name/lib $(ls lib64/* | grep -E "/lib$name(Lt|_.*)?[.]so[.][0-9]+$")
    done
    wheel cuda_runtime/lib lib64/libcudart.so.12
    wheel cuda_cupti/lib lib64/libcupti.so.12
    wheel cuda_nvrtc/lib lib64/libnvrtc.so.12 lib64/libnvrtc-builtins.so.12.9
    wheel nvjitlink/lib lib64/libnvJitLink.so.12
    wheel cuda_nvcc/bin bin/ptxas
    wheel cuda_nvcc/nvvm/libdevice nvvm/libdevice/libdevice.10.bc
    mkdir -p /out/cuda13/lib64 && cd /out/cuda13/lib64 && touch libcudart.so.13 libcublas.so.13
    echo 'int cudnnGetProperty(int k, int *n) { *n = k ? 14 : 9; return 0; }' >cudnn.c
    echo 'long cudnnGetCudartVersion(void) { return 13000; }' >>cudnn.c
    gcc -shared -fPIC -o libcudnn.so.9 cudnn.c
"""


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    return kits.pack(tmp_path_factory.mktemp("kit"), "--bridge")


@pytest.fixture(scope="module")
def node(client, kit, tmp_path_factory):
    with kits.node(client, tmp_path_factory.mktemp("node"), COPY_CUDA) as made:
        yield made


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def start(containers, kit, node, home):
    def run(*options, card="90", more=None):
        tag, folder = node
        mounts = {"/wheels/nvidia:ro": folder / "nvidia", "/cuda13:ro": folder / "cuda13", **(more or {})}
        mounts["/usr/local/cuda/bin:ro"] = folder / "nvidia/cuda_nvcc/bin"
        settings = kits.settings(kit, home, mounts, FOLDER, EMU_CC=card, EMU_MB="8192")
        return containers.run(tag, "sh", "/kit.run", *options, **settings)

    return run


def test_one_report_has_the_thorough_checks_and_the_benchmark(start, home, shared_folder):
    torch = pytorch.install(shared_folder)
    options = ["--steps=thorough,benchmark", "--seconds=2400", "--small"]
    options += ["--pytorch", f"env -u LD_PRELOAD {torch}/bin/python"]
    done = start(*CUDA_12, *options, more={f"{torch}:ro": torch}).expect(0, "steps on the CPU")
    report = json.loads((home / "bridge-kit-report.json").read_text())
    checks = {
        "conv2d",
        "fft",
        "cholesky",
        "cudnn-rnn-gru",
        "habit-xla",
        "habit-pinned-contrib",
        "layer-dense",
    }
    assert checks <= names(report, command="verify", mode="tensorflow-gpu", status="passed")
    for mode in ("tensorflow-gpu", "pytorch"):
        passed = names(report, command="benchmark", mode=mode, status="passed")
        assert passed == {"convnet", "lstm", "cudnn-lstm", "resnet50"}
    assert "samples/s" not in done.out
    assert report["libraries"]["cuDNN"]["path"] == "/wheels/nvidia/cudnn/lib/libcudnn.so.9"
    assert report["versions"]["bridge"] == "2.20.0"


def test_it_passes_over_another_cuda_and_scores_on_ampere(start):
    report = start("--cuda=/cuda13", *CUDA_12, "--json", "--seconds=1100", card="86").expect(0).json
    assert report["libraries"]["cuDNN"]["version"].startswith("9.10")
    for mode in ("tensorflow-gpu", "tensorflow-cpu"):
        assert names(report, command="bench", mode=mode, status="passed") == {"exp", "matmul", "mnist"}


def test_with_only_another_cuda_it_says_which_it_needs(start, home):
    phrases = ["needs CUDA 12 from 12.5 on", "libcudart.so.13 is not libcudart.so.12", "is for CUDA 13"]
    start("--cuda=/cuda13").expect(3, *phrases, "cuFFT: none was found", "nvidia-cudnn-cu12")
    report = json.loads((home / "bridge-kit-report.json").read_text())
    assert (report["ok"], report["results"], phrases[0] in report["summary"]) == (False, [], True)


def test_a_card_whose_code_was_left_out_is_refused(start):
    done = start(*CUDA_12, "--json", "--steps=verify", card="75").expect(3, "code for compute 8.0 and later")
    assert rows(done.json, status="passed") == []


def test_the_cpu_needs_no_cuda_and_the_kit_holds_none(start, home):
    script = "import tensorflow.contrib.rnn, tensorflow as tf; print(tf.Session().run(tf.square(3)))"
    assert start("tensorflow-cpu", "python", "-c", script).expect(0).out.splitlines()[-1] == "9"
    libraries = {path.name: path for path in (home / FOLDER / "opt").rglob("lib*.so*")}
    assert [
        name for name in libraries if name.startswith(("libcu", "libnv", "libnccl")) and "curl" not in name
    ] == []
    code = libraries["libtensorflow_cc.so.2"].read_bytes()
    assert device_code.entries(code, 0, len(code)) == {(1, 90), (2, 80), (2, 90)}
