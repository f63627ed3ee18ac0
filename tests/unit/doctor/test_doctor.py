import os

import pytest
from support.cli import invoke
from support.saved import SAVED_AS

from dlstrata.doctor import checks, failures
from dlstrata.doctor.host import EngineFacts, Host
from dlstrata.doctor.rules import messages
from dlstrata.gpus.cards import Card, Gpus

SMI = """#!/bin/sh
case "$1" in *compute_cap*) {modern};; *) printf '{plain}';; esac
"""


@pytest.fixture
def with_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def install(driver, *cards):
        modern = (
            "printf '" + "".join(f"{driver}, {capability}, {name}\\n" for name, capability in cards) + "'"
        )
        if int(driver.partition(".")[0]) < 510:
            modern = "echo 'Field \"compute_cap\" is not a valid field to query.'; exit 2"
        plain = "".join(f"{driver}, {index}, {name}\\n" for index, (name, _) in enumerate(cards))
        (tmp_path / "nvidia-smi").write_text(SMI.format(modern=modern, plain=plain))
        (tmp_path / "nvidia-smi").chmod(0o755)

    return install


def verdicts(*options):
    """Default stack's CUDA -> a letter for each backend and card: native, jit, unsafe or old driver."""
    return {
        stack["name"][4:].partition("-")[0]: " ".join(
            "".join(v[0] for v in b) for b in stack["backends"].values()
        )
        for stack in invoke("doctor", "--json", *options).json["stacks"]
        if stack["name"][:7] not in ("cuda7.5", "cuda8.0", "cuda9.0", "pytorch")
        and stack["name"].count("-") == 1
    }


@pytest.mark.parametrize(
    ("driver", "cards", "expected"),
    [
        ("580.95.05", [("NVIDIA GeForce GTX 750", "5.0")], ["n j n", "n j n", "n j", "n n", "n u"]),
        ("580.95.05", [("NVIDIA GeForce GTX 1080", "6.1")], ["n n n", "n n n", "n n", "n n", "n n"]),
        ("580.95.05", [("Tesla V100-SXM2-16GB", "7.0")], ["n n n", "n n n", "n n", "n n", "n n"]),
        ("580.95.05", [("NVIDIA GeForce RTX 2080", "7.5")], ["u u u", "n n n", "n n", "n n", "n n"]),
        ("580.95.05", [("NVIDIA GeForce RTX 3090", "8.6")], ["u u u", "u u u", "u u", "n j", "n n"]),
        ("580.95.05", [("NVIDIA H100 80GB HBM3", "9.0")], ["u u u", "u u u", "u u", "n j", "n j"]),
        ("580.95.05", [("NVIDIA GeForce RTX 5090", "12.0")], ["u u u", "u u u", "u u", "u u", "n j"]),
        (
            "580.95.05",
            [("GTX 1080", "6.1"), ("RTX 3090", "8.6")],
            ["nu nu nu"] * 2 + ["nu nu", "nn nj", "nn nn"],
        ),
        ("410.48", [("GeForce GTX 1080 Ti", None)], ["n n n", "n n n", "o o", "o o", "o o"]),
    ],
)
def test_each_card_gets_its_verdict(with_gpus, driver, cards, expected):
    with_gpus(driver, *cards)
    assert verdicts() == dict(zip(["9.2", "10.0", "10.1", "11.8", "12.9"], expected, strict=True))


@pytest.mark.parametrize(
    ("card", "stack"), [("GTX 1080", "py36"), ("RTX 4090", "py37"), ("RTX 5090", "py39")]
)
def test_each_card_gets_a_stack_for_pytorch(card, stack):
    invoke("doctor", "--gpu", card).expect(0, f"For pytorch: invoke build --stack pytorch-{stack}")


def test_one_stack_is_judged_for_another_machine(with_gpus):
    invoke("doctor", "--gpu", "RTX 3090", "--cuda", "10.0").expect(3, "Use: invoke build --cuda 11.8")
    invoke("doctor", "--gpu", "8.6", "--cuda", "11.8").expect(0)
    invoke("doctor", "--gpu", "8.6", "--driver", "470", "--cuda", "11.8").expect(
        3, "Install driver 520.61.05"
    )
    invoke("doctor", "--gpu", "6.1", "--gpu", "sm_86", "--cuda", "9.2").expect(0, "device=0")
    invoke("doctor", "--gpu", "Voodoo 2").expect(2, "as in --gpu 8.6")


@pytest.mark.parametrize(
    ("card", "line"),
    [
        ("RTX 2080", "on its own kernels: invoke build --cuda 10.0"),
        (
            "RTX 4090",
            "through the bridge, on TensorFlow 2's kernels: invoke build --stack cuda11.8-cudnn8-tf1",
        ),
        (
            "RTX 5090",
            "through the bridge, on TensorFlow 2's kernels: invoke build --stack cuda12.9-cudnn9-tf1",
        ),
    ],
)
def test_tensorflow_1_gets_the_bridge_only_where_the_card_needs_it(card, line):
    assert f"For TensorFlow 1, {line}" in invoke("doctor", "--gpu", card).expect(0).out.splitlines()


def test_build_warns_before_it_needs_an_engine_or_a_download(with_gpus):
    with_gpus("580.95.05", ("NVIDIA H100", "9.0"))
    said = invoke("build", "--cuda", "9.2", "--backends", "theano").expect(3).err.splitlines()[0]
    assert said == (
        "warning: theano on CUDA 9.2 cannot safely use NVIDIA H100 (compute 9.0). Use: invoke build --cuda 11.8"
    )


@pytest.mark.parametrize(("card", "last", "later"), [("GTX 1080", "580", "595"), ("K80", "470", "535")])
def test_a_driver_that_has_dropped_the_card_is_not_called_fine(card, last, later):
    invoke("doctor", "--gpu", card, "--driver", last, "--cuda", "9.2").expect(0)
    invoke("doctor", "--gpu", card, "--driver", later, "--cuda", "9.2").expect(3, f"Install driver {last}")


def test_a_driver_that_fails_is_explained(with_gpus, tmp_path):
    with_gpus("580.1")
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'NVML: Driver/library version mismatch'; exit 18")
    invoke("doctor").expect(3, "Reboot the host", "No Docker engine answers")


def test_each_finding_that_is_not_fine_has_a_remedy():
    engine = EngineFacts("19.03.5", "aarch64", True, False, None, 10**9)
    found = list(checks.of_host(Host(engine, Gpus((Card("New", None),), "470.1"), False, "arm64", 10**8)))
    assert [f.name for f in found if f.status == "problem"] == ["engine", "buildx", "gpu toolkit"]
    assert [f.name for f in found if not f.remedy] == ["driver"]


@pytest.mark.parametrize(
    ("version", "builds", "driver", "faults"),
    [("4.3.1", True, "overlay", []), ("3.4.4", False, "vfs", ["engine", "podman", "storage"])],
)
def test_podman_is_not_judged_as_docker(version, builds, driver, faults):
    engine = EngineFacts(version, "amd64", True, builds, None, None, True, driver)
    found = checks.of_host(Host(engine, Gpus((Card("T4", "7.5"),), "535.1"), True, "x86_64", 10**11))
    remedies = {one.name: one.remedy for one in found if one.status != "ok"}
    assert list(remedies) == [*faults, "gpu toolkit"]
    assert "cdi generate" in remedies["gpu toolkit"] and "Docker" not in str(remedies)


LOGS = {
    "nan-on-a-new-card": "Epoch 1/5 - 1802s - loss: nan - acc: 0.0987",
    "ptx-for-hopper-only": "'cuModuleLoadData(&module, data)' failed with 'CUDA_ERROR_INVALID_PTX'",
    "flipped-kernels": "You are using the TensorFlow backend, yet you are using the Theano image data format",
    "keras-json-ignored": "dlstrata: KERAS_BACKEND overrides the backend theano in /root/.keras/keras.json.",
    "pygpu-did-not-start": "ERROR (theano.gpuarray): Could not initialize pygpu, support disabled",
    "no-compiler": "WARNING (theano.configdefaults): g++ not detected ! Theano will be unable to execute",
    "card-too-old": "I gpu_device.cc:1093] Ignoring visible gpu device (device: 0, name: GRID K520)",
    "no-blas": "WARNING (theano.tensor.blas): Using NumPy C-API based implementation for BLAS functions.",
    "cudnn-paths": "Can not use cuDNN on context None: cannot compile with cuDNN. We got this error:",
    "cuda-headers": "cudnn.h:63:26: fatal error: driver_types.h: No such file or directory",
    "pygpu-out-of-step": "RuntimeError: ('Wrong major API version for gpuarray:', 2)",
    "old-gpu-back-end": "ValueError: You are tring to use the old GPU back-end. It was removed from Theano.",
    "sandbox-cuda": "SkipTest: You are importing theano.sandbox.cuda. This is the old GPU back-end and is removed",
    "downsample": "ImportError: cannot import name 'downsample'",
    "numpy-too-new": "module 'numpy.core.multiarray' has no attribute '_get_ndarray_c_version'",
    "compile-lock": "INFO (theano.gof.compilelock): Waiting for existing lock by unknown process (I am process '7')",
    "illegal-instruction": "Illegal instruction (core dumped)",
    "cuda-pickle": "ImportError: Cuda not found. Cannot unpickle CudaNdarray",
    "read-only-home": "ValueError: Unable to create the compiledir directory '/home/x/.theano'",
    "forked-chains": "pygpu.gpuarray.GpuArrayException: b'cuMemcpyDtoHAsync(dst, src->ptr + srcoff, sz, ctx->mem_s)",
    "df-summary": "AttributeError: module 'pymc3' has no attribute 'df_summary'",
    "protobuf-4": "TypeError: Descriptors cannot not be created directly.",
    "marshal": "ValueError: bad marshal data (unknown type code)",
    "wrong-cuda": "ImportError: libcublas.so.9.0: cannot open shared object file: No such file or directory",
    "card-too-new": "failed to run cuBLAS routine cublasSgemm_v2: CUBLAS_STATUS_EXECUTION_FAILED",
    "cudnn-handle": "Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR",
    "cntk-mpi": "ImportError: libmpi_cxx.so.1: cannot open shared object file",
    "no-driver": "ImportError: libcuda.so.1: cannot open shared object file",
    "deleted-tag": "manifest for nvidia/cuda:9.0-devel not found: manifest unknown",
    "apt-key": "the public key is not available: NO_PUBKEY A4B469963BF863CC",
    "no-toolkit": 'docker: could not select device driver "" with capabilities: [[gpu]].',
    "driver-too-old": "nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.9, "
    "please update your driver to a newer version, or use an earlier cuda container",
    "driver-upgraded": "nvml error: driver/library version mismatch: unknown.",
    "no-avx": "The TensorFlow library was compiled to use AVX instructions, but these aren't available",
}


@pytest.mark.parametrize(
    "rule", [rule for rule in messages.known() if rule.whole_log], ids=lambda rule: rule.name
)
def test_each_failure_is_told_from_its_log_even_when_wrapped_and_coloured(rule):
    log, failure = (
        LOGS[rule.name],
        failures.Failure(rule.name, rule.cause, rule.cure, rule.source, rule.inferred),
    )
    assert failures.explain(log) == failures.explain("\x1b[31m" + log.replace(" ", "\r\n ")) == [failure]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [("cuda>=10.1", ["driver-too-old"]), ("cuda >= 9.0", ["driver-too-old"]), ("brand = tesla", [])],
)
def test_an_old_driver_is_told_for_any_cuda_version(condition, expected):
    found = failures.explain(f"nvidia-container-cli: requirement error: unsatisfied condition: {condition}")
    assert [failure.name for failure in found] == expected


@pytest.mark.parametrize("saved", SAVED_AS)
def test_a_log_is_read_however_it_was_saved_and_however_long(tmp_path, saved):
    (tmp_path / "log").write_bytes(SAVED_AS[saved]("époque\n" * 2_000_000 + LOGS["marshal"]))
    invoke("doctor", "--log", tmp_path / "log").expect(0, "Likely cause: Another version of Python")


def test_an_unknown_log_is_called_unknown(tmp_path):
    assert invoke("doctor", "--log", "-", "--json").expect(1).json == {
        "schema": 1,
        "known": False,
        "failures": [],
    }
    invoke("doctor", "--log", tmp_path).expect(2, "Cannot read")
