"""Which card a script gets, and when it may leave the GPU, on the emulated GPU."""

import pytest
from support.containers import rows
from support.scripts import square, visible

AMPERE = {"EMU_CC": "86"}
VOLTA_AND_AMPERE = {"EMU_CARDS": "2", "EMU_CC": "70,86"}
TWO_CARDS = {"EMU_CARDS": "2"}
FIRST_IS_FULL = {**TWO_CARDS, "EMU_BUSY_MB": "2048,0"}


@pytest.mark.parametrize(
    "look",
    [
        "tf.test.is_gpu_available()",
        "tf.test.gpu_device_name()",
        "from tensorflow.python.client import device_lib; device_lib.list_local_devices()",
        "tf.train.Server.create_local_server()",
    ],
)
def test_looking_for_a_gpu_does_not_open_an_unsafe_one(gpu, image, look):
    done = gpu.python(image, "", square("tensorflow", between=look), env=AMPERE)
    assert (done.expect(0, "tensorflow on the CPU").out, gpu.cards_used) == ("9.0\n", set())


@pytest.mark.parametrize("backend", ["tensorflow", "cntk"])
def test_a_card_that_is_named_after_the_import_is_vetted(gpu, image, backend):
    script, env = square(backend, between=visible(1)), {**VOLTA_AND_AMPERE, "CUDA_VISIBLE_DEVICES": "0"}
    gpu.python(image, f"{backend}-gpu", script, env=env).expect(3, "compute 8.6")
    assert not gpu.cards_used
    gpu.python(image, "", script, env=env).expect(0, f"{backend} on the CPU", "9.0")
    assert not gpu.cards_used


def test_theano_vets_a_card_that_use_names(gpu, image):
    script = square("theano", between="theano.gpuarray.use('cuda1')")
    gpu.python(image, "theano-gpu", script, env=VOLTA_AND_AMPERE).expect(3, "compute 8.6")
    assert not gpu.cards_used


def test_theano_starts_on_a_card_that_a_desktop_shares(gpu, image):
    gpu.python(image, "theano-gpu", square("theano"), env={"EMU_BUSY_MB": "450"}).expect(0, "9.0")
    assert gpu.cards_used == {0}


@pytest.mark.parametrize("command", [["verify", "--check", "exp"], ["bench", "--workload", "exp"]])
def test_verify_and_bench_take_the_users_theano_flags(gpu, image, command):
    env = {**TWO_CARDS, "THEANO_FLAGS": "device=cuda1,floatX=float64"}
    done = gpu.run(image, "theano-gpu", *command, "--json", env=env).expect(0, "sets floatX itself")
    assert (len(rows(done.json, status="passed")), gpu.cards_used) == (1, {1})


@pytest.mark.parametrize(
    ("backend", "lines"),
    [
        ("theano", {}),
        ("theano", {"before": visible(1)}),
        ("theano", {"before": "os.environ['THEANO_FLAGS'] = 'device=cuda1'"}),
        ("theano", {"between": "theano.gpuarray.use('cuda1')"}),
        ("tensorflow", {"between": visible(1)}),
        ("cntk", {}),
        ("cntk", {"between": "cntk.try_set_default_device(cntk.gpu(1))"}),
    ],
)
def test_a_full_card_0_does_not_block_card_1(gpu, image, backend, lines):
    gpu.python(image, f"{backend}-gpu", square(backend, **lines), env=FIRST_IS_FULL).expect(0, "9.0")
    assert gpu.cards_used == {1}


@pytest.mark.parametrize(
    ("backend", "choice"),
    [
        ("theano", "theano.gpuarray.use('cuda1')"),
        ("cntk", visible(1)),
        ("cntk", "cntk.device.set_excluded_devices([cntk.gpu(0)])"),
    ],
)
def test_a_script_picks_its_card_after_the_import(gpu, image, backend, choice):
    gpu.python(image, f"{backend}-gpu", square(backend, between=choice), env=TWO_CARDS).expect(0, "9.0")
    assert gpu.cards_used == {1}


@pytest.mark.parametrize(
    "choice",
    [
        visible(""),
        "cntk.device.set_excluded_devices([cntk.gpu(0)])",
        "cntk.try_set_default_device(cntk.cpu())",
    ],
)
def test_cntk_leaves_the_gpu_only_where_no_mode_forbids_it(gpu, image, choice):
    script = square("cntk", between=choice)
    assert gpu.python(image, "cntk-gpu", script).expect(3, "cntk-gpu needs a CUDA GPU").out == ""
    assert (gpu.python(image, "", script).expect(0, "cntk on the CPU").out, gpu.cards_used) == (
        "9.0\n",
        set(),
    )


@pytest.mark.parametrize(
    ("backend", "own", "notice"),
    [
        ("theano", {}, ""),
        ("theano", {"THEANO_FLAGS": "device=cpu"}, "theano on the CPU"),
        ("theano", {"CUDA_VISIBLE_DEVICES": ""}, "theano on the CPU"),
        ("tensorflow", {"CUDA_VISIBLE_DEVICES": ""}, "tensorflow on the CPU"),
        ("cntk", {"CUDA_VISIBLE_DEVICES": ""}, "cntk on the CPU"),
    ],
)
def test_a_child_process_may_compute(gpu, image, backend, own, notice):
    child = f"subprocess.check_call(['python', '-c', {square(backend)!r}], env=dict(os.environ, **{own}))"
    done = gpu.python(image, f"{backend}-gpu", square(backend, "import subprocess", child))
    assert (done.expect(0, notice).out, gpu.cards_used) == ("9.0\n9.0\n", {0})


def test_a_second_session_may_ask_for_the_cpu(gpu, image):
    script = square("tensorflow") + (
        "\nprint(tf.Session(config=tf.ConfigProto(device_count={'GPU': 0})).run(x + x, {x: 3}))"
    )
    done = gpu.python(image, "tensorflow-gpu", script).expect(0, "a Session has device_count")
    assert (done.out, gpu.cards_used) == ("9.0\n6.0\n", {0})


def test_with_no_mode_only_the_imported_framework_is_announced(gpu, image):
    done = gpu.python(image, "", square("theano")).expect(0, "theano on the GPU (Emulated GPU 0)")
    assert "tensorflow" not in done.err
