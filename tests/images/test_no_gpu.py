"""Code that was written for a GPU computes the same numbers without one."""

import pytest
from support.shards import each

from dlstrata.stacks import catalog

NOTICE = "dlstrata: This code was written for a GPU"
WITH_TENSORFLOW = [
    file.stack.name
    for file in catalog.shipped()
    if "tensorflow" in file.stack.backends and not file.stack.needs_base
]
PINNED = """
import tensorflow as tf
with tf.device("/gpu:%d"):
    x = tf.placeholder("float32")
    y = x * x
print(tf.Session().run(y, {x: 3}))
"""


def run_cases(containers, image, mode, script, *names):
    """Check each case's distance from its reference, and return how many notices each gave."""
    results = containers.run(image, mode, "python", f"/samples/no_gpu/{script}.py", *names).expect(0).json
    assert {name: result["error"] for name, result in results.items() if "error" in result} == {}
    for name, result in results.items():
        distances = result["value"].values() if script == "ops" else [result["value"]]
        assert max(distances) < 5e-5, (name, result["value"])
        assert result["notices"] <= (0 if "nothing" in name else 1), name
    return {name: result["notices"] for name, result in results.items()}


@pytest.mark.shard("no-gpu")
@pytest.mark.parametrize("script", ["ops", "programs", "layers"])
def test_tensorflow_gives_one_notice_and_only_if_something_moved(containers, image, script):
    notices = run_cases(containers, image, "tensorflow-cpu", script)
    assert len(notices) > 10
    # TensorFlow 1.12 adds a bias with the channels first by itself.
    assert [name for name in notices if not notices[name]] == [
        name for name in notices if "nothing" in name or name == "bias_add"
    ]


def test_a_fused_convolution_is_right_for_a_batch_and_the_journal_says_so(containers, image):
    assert list(run_cases(containers, image, "tensorflow-cpu", "fused").values()) == [0] * 5
    for case in ("called", "frozen"):
        script = f"DLSTRATA_JOURNAL=/tmp/j python /samples/no_gpu/fused.py {case} && cat /tmp/j"
        containers.run(image, "tensorflow-cpu", "sh", "-c", script).expect(0, "tensorflow-fused-convolution")


@pytest.mark.parametrize("name", each(WITH_TENSORFLOW))
def test_every_stack_computes_what_a_gpu_would(containers, build, name):
    image = build("--stack", name)
    for script in ("ops", "programs"):
        assert len(run_cases(containers, image, "tensorflow-cpu", script)) > 8
    run_cases(containers, image, "tensorflow-cpu", "layers")  # Keras 3 has none of them.
    assert len(run_cases(containers, image, "tensorflow-cpu", "fused")) >= 5


@pytest.mark.shard("no-gpu")
def test_theanos_cudnn_functions(containers, image):
    assert list(run_cases(containers, image, "theano-cpu", "theano_ops").values()) == [1] * 5


@pytest.mark.parametrize("name", each(["cuda10.0-cudnn7-py27"]))
def test_lasagnes_cudnn_layers(containers, build, name):
    notices = run_cases(containers, build("--stack", name), "theano-cpu", "theano_ops", "lasagne", "nothing")
    assert sorted(notices.values()) == [0, 1]


def test_cntk_gives_the_cpu_for_a_card_unless_the_code_has_a_fallback(containers, image, tmp_path):
    script = """
import cntk
try:
    cntk.gpu(0)
except ValueError:
    print("its own way")
print(cntk.try_set_default_device(cntk.gpu(0), True), cntk.plus([1], [2]).eval(device=cntk.gpu(1))[0])
"""
    (tmp_path / "main.py").write_text(script)
    done = containers.run(image, "python", "main.py", mounts={"/work": tmp_path}).expect(0)
    assert (done.out, done.err.count(NOTICE)) == ("its own way\nTrue 3.0\n", 1)


def test_a_gpu_mode_moves_nothing(gpu, image, containers):
    containers.run(image, "tensorflow-gpu", "python", "-c", PINNED % 0).expect(3)
    assert (
        NOTICE not in gpu.python(image, "tensorflow-gpu", PINNED % 1).expect(1, "Cannot assign a device").err
    )
    ops = """
import keras
tf.nn.max_pool(tf.ones((1, 1, 2, 2)), [1, 1, 2, 2], [1, 1, 1, 1], "VALID", data_format="NCHW")
keras.layers.CuDNNGRU(1)(keras.Input((1, 1)))
print([op.get_attr("data_format") for op in x.graph.get_operations() if op.type == "MaxPool"])
print([op.type for op in x.graph.get_operations() if "Cudnn" in op.type])
"""
    done = gpu.python(image, "tensorflow-gpu", PINNED % 0 + ops).expect(0)
    assert (done.out, gpu.cards_used) == ("9.0\n[b'NCHW']\n['CudnnRNN']\n", {0})
    assert NOTICE not in done.err


@pytest.mark.shard("no-gpu")
def test_a_script_that_hides_the_cards_after_the_import_is_served(gpu, image):
    script = "import os, tensorflow\nos.environ['CUDA_VISIBLE_DEVICES'] = ''\n" + PINNED % 0
    script += "print(tf.Session().run(tf.depth_to_space(tf.ones((1, 4, 1, 1)), 2, data_format='NCHW')).shape)"
    assert gpu.python(image, "", script).expect(0, NOTICE).out == "9.0\n(1, 1, 2, 2)\n"
    assert not gpu.cards_used


@pytest.mark.shard("no-gpu")
def test_the_emulated_cudnn_agrees_with_the_cpu(gpu, containers, build):
    """The same seed gives both the same weights, although the CPU's graph has more ops."""
    script = """
import json, numpy, keras, tensorflow as tf
numpy.random.seed(0)
tf.set_random_seed(0)
x = tf.placeholder("float32", (2, 2, 5, 3))
maps = tf.layers.conv2d(x, 1, 3, padding="same", data_format="channels_first")
y = keras.layers.CuDNNLSTM(4, bias_initializer="normal")(maps[:, 0] + 1) * tf.Variable(tf.random_normal([4]))
results = [y] + tf.gradients(y * y, [x] + tf.trainable_variables())
session = tf.Session()
session.run(tf.global_variables_initializer())
values = session.run(results, {x: numpy.random.randn(2, 2, 5, 3)})
print(json.dumps(numpy.concatenate([value.ravel() for value in values]).tolist()))
"""
    image = build("--stack", "cuda11.8-cudnn8-tf1")
    expected = gpu.python(image, "tensorflow-gpu", script, env={"EMU_CC": "86", "EMU_MB": "8192"}).expect(0)
    assert "cuDNN LSTM" in gpu.log
    found = containers.run(image, "tensorflow-cpu", "python", "-c", script).expect(0, NOTICE)
    assert found.json == pytest.approx(expected.json, rel=1e-4, abs=1e-6)


def test_a_uid_that_the_image_does_not_list_has_a_name(containers, image):
    script = """
import getpass, grp, os, pwd
print(getpass.getuser(), pwd.getpwuid(os.getuid()).pw_dir, pwd.getpwnam("user").pw_uid, grp.getgrgid(4243)[0])
print(pwd.getpwuid(0).pw_name)
pwd.getpwuid(4244)
"""
    done = containers.run(image, "-c", script, entrypoint="python", user="4242:4243")
    assert done.expect(1, "uid not found: 4244").out == "user / 4242 user\nroot\n"


def test_theano_flags_that_the_code_sets_give_way_where_there_is_no_gpu(containers, image):
    shows = "import theano; print(theano.config.device)"
    sets = f"import os; os.environ['THEANO_FLAGS'] = 'device=gpu1,force_device=True'; {shows}"
    assert containers.run(image, "python", "-c", sets).expect(0, "there is none").out == "cpu\n"
    script = ["sh", "-c", f"THEANO_FLAGS=device=gpu python -c '{shows}'"]
    containers.run(image, *script).expect(3, "use the mode theano-cpu")
    assert containers.run(image, "theano-cpu", *script).expect(0, "overrides").out == "cpu\n"


def test_tensorflow_stands_in_for_plaidml(containers, image, tmp_path):
    script = """
try:
    import plaidml
except ImportError:
    print("its own way")
import plaidml.keras, os
plaidml.keras.install_backend()
os.environ["KERAS_BACKEND"] = "plaidml.keras.backend"
import keras
print(keras.backend.backend())
"""
    (tmp_path / "main.py").write_text(script)
    done = containers.run(image, "python", "main.py", mounts={"/work": tmp_path}).expect(0)
    assert (done.out, done.err.count("asks for PlaidML")) == ("its own way\ntensorflow\n", 1)
