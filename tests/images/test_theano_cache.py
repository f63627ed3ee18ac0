"""Hits are counted, not timed. benchmarks/ measures what they save."""

import pytest
from support.daemons import wait_for

COMPILED = ("theano-cpu", "python", "/samples/compiled.py")


def test_the_cache_hits_under_another_kernel_and_uid(containers, image):
    found = containers.run(image, "setarch", "x86_64", "--uname-2.6", *COMPILED, user="4242").expect(0).json
    assert found["compiled"] == []
    assert found["shipped"] > 50


def test_the_shipped_modules_run_on_any_cpu_since_2008(containers, image):
    script = (
        "x86_64-conda-linux-gnu-objdump -d /opt/dlstrata/theano-cache/*/*.so | grep -oE '%[xyz]mm' | sort -u"
    )
    assert containers.run(image, "-c", script, entrypoint="sh").out == "%xmm\n"


def test_parallel_jobs_share_a_volume_and_a_later_job_keeps_their_work(containers, image, tmp_path):
    script = (
        "import os, sys, time, theano, theano.tensor as T;"
        "x = T.fvector(); theano.function([x], T.arctan(x) ** 1.7)([1]);"
        "print(theano.config.compiledir, len(os.listdir(theano.config.compiledir)), flush=True);"
        "time.sleep(float(sys.argv[1]))"
    )
    options = {"mounts": {"/var/cache/dlstrata": tmp_path}, "hostname": "same"}
    jobs = [containers.start(image, "theano-cpu", "python", "-c", script, "600", **options) for _ in range(2)]
    wait_for(lambda: all(job.logs(stderr=False) for job in jobs), "both jobs")
    seen = sorted(job.logs().decode() for job in jobs)
    assert seen[0] != seen[1]
    for job in jobs:
        job.kill()
        containers.finish(job)
    later = containers.run(image, "theano-cpu", "python", "-c", script, "0", **options).expect(0)
    assert later.out + later.err == seen[0]


def test_a_cache_that_cannot_run_code_is_named(containers, image):
    done = containers.run(image, *COMPILED, environment={"DLSTRATA_CACHE": "/tmp"})
    done.expect(3, "/tmp is read-only or noexec", "Mount a volume")


@pytest.fixture(scope="module")
def usual(build):
    return build("--stack", "cuda11.8-cudnn8-tf1")


def test_the_gpu_cache_does_not_depend_on_one_build_of_the_cpus(containers, usual):
    links = containers.run(usual, "/opt/dlstrata/theano-gpu-cache", "-type", "l", entrypoint="find")
    assert links.expect(0).out == ""


def without_nvrtc(tmp_path):
    """A new cache, and an NVRTC that fails on any kernel, since it lacks its built-in functions."""
    (tmp_path / "cache").mkdir()
    builtins = "/usr/local/cuda-11.8/lib/libnvrtc-builtins.so.11.8:ro"
    return {"/var/cache/dlstrata": tmp_path / "cache", builtins: "/dev/null"}


@pytest.mark.parametrize(
    ("mode", "card"),
    [pytest.param("theano-gpu", "61", marks=pytest.mark.shard("cuda11.8-tf1")), ("theano-gpu-dnn", "89")],
)
def test_a_new_container_trains_on_a_gpu_and_compiles_nothing(gpu, usual, tmp_path, mode, card):
    options = {"env": {"EMU_CC": card}, "mounts": without_nvrtc(tmp_path)}
    found = gpu.run(usual, mode, "python", "/samples/gpu/warmed.py", **options).expect(0).json
    assert (found["compiled"], found["learned"], gpu.cards_used) == (0, True, {0})
    assert found["error"] < 1e-5


def test_a_model_that_was_not_warmed_needs_no_module(gpu, usual, tmp_path):
    script = """
        import numpy as np, theano
        from keras import Sequential, layers
        stack = [layers.Embedding(30, 6, input_length=3), layers.LSTM(5), layers.BatchNormalization()]
        model = Sequential([*stack, layers.Dense(3, activation="softmax")])
        before = theano.gof.cc.get_module_cache().stats[2]
        model.compile("adam", "categorical_crossentropy")
        model.train_on_batch(np.eye(3), np.eye(3))
        print(before, theano.gof.cc.get_module_cache().stats[2])
    """
    done = gpu.python(usual, "theano-gpu-dnn", script, mounts={"/var/cache/dlstrata": tmp_path})
    assert done.expect(0).out == "1 1\n"  # Every process compiles the module that asks for cuDNN's version.


def test_each_kind_of_card_has_its_own_kernels(gpu, usual, tmp_path):
    script = """
        import pygpu
        pygpu.init("cuda", kernel_cache_path="/work/kernels")
    """
    for card in ("86", "89"):
        gpu.python(usual, "theano-gpu", script, env={"EMU_CC": card}, mounts={"/work": tmp_path}).expect(0)
    assert sorted(path.name for path in tmp_path.glob("kernels*")) == ["kernels-8.6", "kernels-8.9"]


def test_a_card_before_pascal_is_not_given_the_shipped_kernels(gpu, usual, tmp_path):
    options = {"env": {"EMU_CC": "52"}, "mounts": without_nvrtc(tmp_path)}
    done = gpu.run(usual, "theano-gpu", "python", "/samples/gpu/warmed.py", **options)
    assert done.status and "NVRTC_ERROR_BUILTIN_OPERATION_FAILURE" in done.err
