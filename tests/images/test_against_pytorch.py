"""The benchmark from an image, on the emulated GPU, with PyTorch on the CPU."""

import json
import re
import shutil
import sys

import pytest
from support import pytorch
from support.cli import ROOT, command
from support.containers import names, rows
from support.emulated import EmulatedGpu

from benchmarks.against_pytorch.scoring import EXPECTED

pytestmark = pytest.mark.shard("against-pytorch")

MODELS = {"convnet", "lstm", "cudnn-lstm", "resnet50"}


@pytest.fixture(scope="module")
def image(build):
    return build("--stack", "cuda11.8-cudnn8-tf1")


@pytest.fixture(scope="module")
def torch(shared_folder):
    return pytorch.install(shared_folder) / "bin/python"


@pytest.fixture
def benchmark(image, torch, gpu_cache, tmp_path, client):
    def run(*options, python=torch, docker=None, folder=ROOT):
        gpu = EmulatedGpu(image)
        mounts = {**gpu.mounts, "/var/cache/dlstrata": gpu_cache}
        emulated = [f"--volume={source}:{target}" for target, source in mounts.items()]
        variables = {**gpu.environment, "EMU_CC": "86", "EMU_MB": "8192"}
        emulated += [f"--env={name}={value}" for name, value in variables.items()]
        words = [sys.executable, "-m", "benchmarks.against_pytorch", image, "--seconds=1500", *options]
        words += ["--pytorch", python, "--report", tmp_path / "report.json"]
        done = command(*words, "--", f"--label=test={tmp_path}", *(docker or emulated), cwd=folder)
        assert client.containers.list(all=True, filters={"label": f"test={tmp_path}"}) == []
        return done, json.loads((tmp_path / "report.json").read_text())

    return run


def test_both_sides_do_the_same_work_and_nothing_is_called_speed(benchmark):
    done, report = benchmark("--small")
    done.expect(0, "steps on Emulated GPU 0", "steps on the CPU", "only counts")
    for mode in ("tensorflow-gpu", "pytorch"):
        assert names(report, mode=mode, status="passed", true_float32=True) == MODELS
    for mode in ("theano-gpu", "theano-gpu-dnn"):
        assert names(report, mode=mode, status="passed", true_float32=True) == MODELS - {"cudnn-lstm"}
        assert names(report, mode=mode, status="skipped") == {"cudnn-lstm"}
    for row in rows(report, status="passed"):
        assert row["loss_error"] < 1e-5
        assert row["profile"]["ops"][0]["calls"] > 1
    assert "CudnnRNN" in rows(report, mode="tensorflow-gpu", name="cudnn-lstm")[0]["evidence"]
    assert not re.search(
        r"samples|\bratio|target|_ms|\bms\b|seconds", done.out + json.dumps(report["results"])
    )


def test_the_fast_pass_has_rows_of_its_own(benchmark):
    done, report = benchmark("--small", "--fast", "--mode=tensorflow-gpu", "--model=cudnn-lstm")
    done.expect(0, "cudnn-lstm (fast)")
    assert [(row["mode"], row["fast"], row["status"]) for row in report["results"]] == [
        (mode, is_fast, "passed") for is_fast in (False, True) for mode in ("tensorflow-gpu", "pytorch")
    ]


@pytest.mark.parametrize(
    ("python", "reason"), [(sys.executable, "No module named 'torch'"), ("no-such-python", "does not start")]
)
def test_without_pytorch_its_row_is_skipped(benchmark, python, reason):
    done, report = benchmark("--small", "--mode=tensorflow-gpu", "--model=lstm", python=python)
    done.expect(0, reason)
    assert [row["status"] for row in report["results"]] == ["passed", "skipped"]


def test_other_work_gets_no_score(benchmark, tmp_path):
    copy = shutil.copytree(ROOT / "benchmarks/against_pytorch", tmp_path / "benchmarks/against_pytorch")
    for file, old, new in [
        ("keras_models.py", "Adam(0.001", "Adam(0.0011"),
        ("torch_models.py", "inward.T", "-inward.T"),
    ]:
        (copy / file).write_text((copy / file).read_text().replace(old, new))
    done, report = benchmark("--small", "--mode=tensorflow-gpu", "--model=lstm", folder=tmp_path)
    done.expect(1, "the loss of step 2 is", "the loss of step 1 is")
    assert [(row["status"], "steps" in row) for row in report["results"]] == [("failed", False)] * 2


def test_with_no_gpu_nothing_is_scored(benchmark):
    done, report = benchmark(docker=["--cpus=1"])
    done.expect(3, "no NVIDIA driver", "No GPU mode trained")
    assert {row["status"] for row in report["results"]} == {"skipped"}


def test_what_has_not_compiled_in_time_is_stopped(benchmark):
    done, report = benchmark("--mode=theano-gpu", "--model=resnet50", "--seconds=25")
    done.expect(1, "the time ran out")
    assert report["results"][0]["status"] == "failed"


def test_the_expected_losses_are_those_of_pytorch_in_float64(torch):
    found = command(torch, "-m", "benchmarks.against_pytorch.reference", "small", cwd=ROOT).expect(0).json
    for name, expected in EXPECTED["small"].items():
        assert found["small"][name] == {**expected, "losses": pytest.approx(expected["losses"], abs=1e-7)}


def test_the_full_resnet_is_that_of_keras_applications(containers, image):
    script = """
from against_pytorch import keras_models, workloads
from keras.applications.resnet50 import ResNet50
for model in keras_models.build(workloads.SIZES["full"]["resnet50"], False), ResNet50(weights=None):
    print(sum(int(weight.shape.num_elements()) for weight in model.trainable_weights))
    print(sorted((one.count_params(), one.output_shape[1:]) for one in model.layers))
"""
    options = {"mounts": {"/benchmarks:ro": ROOT / "benchmarks"}, "working_dir": "/benchmarks"}
    lines = (
        containers.run(image, "tensorflow-cpu", "python", "-c", script, **options).expect(0).out.splitlines()
    )
    assert lines[:2] == lines[2:]
    assert int(lines[0]) == EXPECTED["full"]["resnet50"]["weights"]
