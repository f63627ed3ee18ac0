"""The GPU path, with a driver that reports a card and cannot compute."""

import pytest
from support.containers import rows

GPU_MODES = ["theano-gpu", "theano-gpu-dnn", "tensorflow-gpu", "cntk-gpu"]
LOADED = "import tensorflow; print({l.split()[-1] for l in open('/proc/self/maps') if '/libcuda.so' in l})"


@pytest.mark.parametrize("folder", ["/usr/lib/x86_64-linux-gnu", "/usr/local/nvidia/lib64"])
def test_stubs_never_shadow_a_driver(containers, image, stand_in_from, folder):
    mounts = {f"{folder}/libcuda.so.1:ro": stand_in_from(image) / "libcuda.so.1"}
    done = containers.run(image, "tensorflow-cpu", "python", "-c", LOADED, mounts=mounts).expect(0)
    assert done.out == f"{{'{folder}/libcuda.so.1'}}\n"


def test_the_stub_serves_where_there_is_no_driver(containers, image):
    containers.run(image, "tensorflow-cpu", "python", "-c", LOADED).expect(0, "/opt/dlstrata/stubs/")


def test_gpu_rows_are_attempted_and_fail(containers, image, with_card):
    done = containers.run(image, "verify", "--json", "--mode", ",".join(GPU_MODES), mounts=with_card).expect(
        1
    )
    for mode in GPU_MODES:
        assert [(row["name"], row["status"]) for row in rows(done.json, mode=mode)] == [("start", "failed")]


def test_bench_scores_no_gpu_that_does_not_compute(containers, image, with_card):
    done = containers.run(
        image, "theano-gpu", "bench", "--json", "--workload", "exp", mounts=with_card
    ).expect(1)
    assert [(row["status"], "samples_per_s" in row) for row in done.json["results"]] == [("failed", False)]


@pytest.mark.parametrize("mode", GPU_MODES)
def test_a_script_that_would_fall_back_exits_3(containers, image, with_card, mode):
    done = containers.run(image, mode, "python", "/samples/train.py", mounts=with_card)
    done.expect(3, f"{mode} needs a CUDA GPU")
    assert done.out == ""


@pytest.mark.parametrize(
    "work", ["tf.Session().run(tf.exp(1.0))", "tf.enable_eager_execution(); tf.exp(1.0)"]
)
def test_tensorflow_that_loses_the_card_after_its_import_exits_3(containers, image, with_card, work):
    script = f"import os, tensorflow as tf; os.environ['CUDA_VISIBLE_DEVICES'] = ''; {work}"
    options = {"mounts": with_card, "environment": {"STAND_IN_CONTEXT": "0"}}
    containers.run(image, "tensorflow-gpu", "python", "-c", script, **options).expect(3, "made no GPU device")


def test_a_script_cannot_switch_a_gpu_mode_to_the_cpu(containers, image, with_card):
    script = "import os; os.environ['THEANO_FLAGS'] = 'device=cpu'; import theano"
    containers.run(image, "theano-gpu", "python", "-c", script, mounts=with_card).expect(2, "contradicts")


@pytest.mark.parametrize("backend", ["theano", "tensorflow", "cntk"])
def test_cpu_modes_leave_the_card_alone(containers, image, with_card, backend):
    done = containers.run(image, f"{backend}-cpu", "python", "/samples/train.py", mounts=with_card)
    done.expect(0, f"trained on {backend}")


def test_with_no_mode_a_card_that_does_not_compute_is_named_and_passed_over(containers, image, with_card):
    done = containers.run(image, "python", "/samples/train.py", mounts=with_card)
    done.expect(0, "tensorflow on the CPU", "Stand-in GPU does not compute", "trained on tensorflow")


def test_gpu0_is_read_as_cuda0(containers, image, with_card):
    options = {"mounts": with_card, "environment": {"THEANO_FLAGS": "device=gpu0"}}
    done = containers.run(image, "theano-gpu", "printenv", "THEANO_FLAGS", **options)
    done.expect(0, "read as cuda0", "device=cuda0,")


def test_a_card_that_is_too_new_is_refused_unless_forced(containers, image, with_card):
    ampere = {"STAND_IN_CAPABILITY": "86"}
    done = containers.run(image, "theano-gpu", "true", mounts=with_card, environment=ampere)
    done.expect(3, "compute 8.6", "invoke build --cuda 11.8")
    forced = {**ampere, "DLSTRATA_ALLOW_UNSAFE_GPU": "1"}
    containers.run(image, "theano-gpu", "true", mounts=with_card, environment=forced).expect(0, "is unsafe")
