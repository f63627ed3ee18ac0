"""The image's interface, on a machine with no GPU."""

import json

import pytest
from support.daemons import wait_for
from support.saved import SAVED_AS

BACKENDS = ["theano", "tensorflow", "cntk"]
GPU_MODES = ["theano-gpu", "theano-gpu-dnn", "tensorflow-gpu", "cntk-gpu"]
EXPECTED_ON_STDERR = {
    "theano": ["Using Theano backend."],
    "tensorflow": ["Using TensorFlow backend."],
    "cntk": ["Selected CPU as the process wide default device.", "Using CNTK backend"],
}


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_backend_trains_as_any_uid_with_no_warning(containers, image, backend):
    done = containers.run(image, f"{backend}-cpu", "python", "/samples/train.py", user="4242:4242").expect(0)
    assert done.out == f"trained on {backend}\n"
    assert sorted(done.err.splitlines()) == EXPECTED_ON_STDERR[backend]


def test_with_no_mode_one_line_names_the_device(containers, image):
    done = containers.run(image, "python", "/samples/train.py").expect(0, "trained on tensorflow")
    named, *rest = done.err.splitlines()
    assert named.startswith("dlstrata: tensorflow on the CPU (")
    assert rest == EXPECTED_ON_STDERR["tensorflow"]


@pytest.mark.parametrize("mode", GPU_MODES)
def test_a_gpu_mode_exits_3_with_cause_and_cure(containers, image, mode):
    done = containers.run(image, mode, "echo", "ran").expect(3, "no NVIDIA driver", "--gpus all")
    assert done.out == ""


@pytest.mark.parametrize(
    "setup",
    [
        "THEANO_FLAGS=$THEANO_FLAGS_GPU python -c 'import theano'",
        "THEANO_FLAGS=device=gpu0 python -c 'import theano'",
    ],
)
def test_a_gpu_asked_for_behind_the_entrypoint_exits_3_too(containers, image, setup):
    containers.run(image, "-c", setup, entrypoint="sh").expect(3, "THEANO_FLAGS needs a CUDA GPU")


@pytest.mark.parametrize(
    ("words", "environment", "status", "message"),
    [
        ("theano-cpu true", {"KERAS_BACKEND": "cntk"}, 2, "contradicts the mode"),
        ("theano-gpu true", {"THEANO_FLAGS": "device=cpu"}, 2, "contradicts the mode"),
        ("theano_gpu true", {}, 2, "Its modes are: theano-cpu"),
        ("theano-opencl true", {}, 2, "--extras opencl"),
        ("notebook", {}, 2, "--extras notebook"),
        ("bench --epochs x", {}, 2, "not a whole number"),
        ("bench --workload x", {}, 2, "Choose from: exp"),
        ("bench --data /samples/train.py", {}, 2, "--data is not MNIST"),
        ("verify --mode x", {}, 2, "no mode 'x'"),
        ("cntk-cpu nonesuch", {}, 127, "command not found"),
    ],
)
def test_bad_input(containers, image, words, environment, status, message):
    done = containers.run(image, *words.split(), environment=environment).expect(status, message)
    assert "Traceback" not in done.err


def test_modes_are_programs_and_nest(containers, image):
    script = (
        'echo "$KERAS_BACKEND $THEANO_FLAGS"; cntk-cpu sh -c \'echo "$KERAS_BACKEND ${THEANO_FLAGS-unset}"\''
    )
    done = containers.run(image, "sh", "-c", script, entrypoint="theano-cpu").expect(0)
    assert done.out == "theano floatX=float32,device=cpu\ncntk unset\n"


def test_arguments_and_exit_status_pass_through(containers, image):
    words = ["a b", "", "$HOME", "--json", "ü"]
    done = containers.run(image, "cntk-cpu", "sh", "-c", 'printf "[%s]" "$@"; exit 42', "-", *words).expect(
        42
    )
    assert done.out == "".join(f"[{word}]" for word in words)


@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 143), ("SIGUSR1", 138)])
def test_signals_reach_a_command_that_has_no_handler(containers, image, name, status):
    container = containers.start(
        image, "cntk-cpu", "python", "-uc", "import time; print('up'); time.sleep(600)"
    )
    wait_for(lambda: b"up" in container.logs(), "the command")
    container.kill(name)
    containers.finish(container, timeout=60).expect(status)


def test_the_users_files_are_honoured_in_a_read_only_home_and_the_environment_beats_them(
    containers, image, tmp_path
):
    (tmp_path / ".keras").mkdir()
    keras = {"backend": "theano", "image_data_format": "channels_first", "epsilon": 1e-5}
    (tmp_path / ".keras/keras.json").write_bytes(SAVED_AS["powershell"](json.dumps(keras)))
    rc = "[global]\nfloatX = float64\noptimizer = fast_compile\n[lib]\ncnmem = 0.8\n[scan]\nallow_gc = True\n"
    (tmp_path / ".theanorc").write_bytes(SAVED_AS["bom"](rc))
    script = (
        "import theano; c = theano.config; floatX = c.floatX; import keras.backend as K;"
        "print(K.backend(), K.image_data_format(), K.epsilon(), floatX, c.optimizer, c.scan.allow_gc)"
    )
    options = {"mounts": {"/root:ro": tmp_path}, "environment": {"THEANO_FLAGS": "optimizer=merge"}}
    done = containers.run(image, "python", "-c", script, **options).expect(0)
    assert done.out == "theano channels_first 1e-05 float64 merge True\n"


def test_keras_leaves_no_settings_that_would_pass_for_the_users(containers, theano_image, tmp_path):
    for _ in range(2):
        containers.run(theano_image, "python", "-c", "import keras", mounts={"/root": tmp_path}).expect(0)
    assert not (tmp_path / ".keras/keras.json").exists()


def test_thread_pools_follow_the_cpu_quota(containers, image):
    script = "import ctypes; print(ctypes.CDLL('libopenblas.so.0').openblas_get_num_threads())"
    assert containers.run(image, "theano-cpu", "python", "-c", script, nano_cpus=10**9).expect(0).out == "1\n"


def test_code_from_2015_finds_downsample(containers, image):
    script = (
        "import numpy, theano; from theano.tensor.signal import downsample;"
        "x = theano.shared(numpy.arange(16, dtype='f').reshape(1, 1, 4, 4));"
        "print(downsample.max_pool_2d(input=x, ds=(2, 2), ignore_border=True).eval().ravel().tolist())"
    )
    containers.run(image, "theano-cpu", "python", "-c", script).expect(0, "[5.0, 7.0, 13.0, 15.0]")


def test_the_cuda_layer_stands_in_for_nvidias_image(containers, client, image):
    found = client.images.get(image)
    assert found.attrs["Size"] <= 3.45e9
    assert {"NVIDIA_VISIBLE_DEVICES=all", "NVIDIA_REQUIRE_CUDA=cuda>=9.2"} <= set(
        found.attrs["Config"]["Env"]
    )
    assert (
        found.labels["org.opencontainers.image.base.digest"] == client.images.get("dlstrata-os:bookworm").id
    )
    files = "cuda/include/cudnn.h cuda/include/cuda_runtime.h cuda/lib64/libcudart.so.9.2"
    licences = "share/licenses/cudatoolkit-*/NVIDIA_EULA share/licenses/cudnn-*/NVIDIA_SLA*"
    containers.run(image, "-c", f"cd /usr/local && ls -L {files} {licences}", entrypoint="sh").expect(0)


def test_a_subset_holds_only_its_backends(containers, theano_image):
    info = containers.run(theano_image, "info", "--json").expect(0).json
    assert [mode["name"] for mode in info["modes"] if mode["usable"]] == ["theano-cpu"]
    containers.run(theano_image, "cntk-cpu", "true").expect(2, "built without cntk")
    containers.run(theano_image, "python", "-c", "import tensorflow").expect(1, "No module named")


@pytest.mark.shard("engines")
def test_tensorflow_alone_has_its_cuda_9_0_libraries(containers, build):
    alone = build("--cuda", "9.2", "--backends", "tensorflow", "--tag", containers.tag())
    containers.run(alone, "verify").expect(0, " 0 failed")
