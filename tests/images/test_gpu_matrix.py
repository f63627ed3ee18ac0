"""Every stack on the emulated GPU, as the newest card that it serves."""

import pytest
from support.cli import invoke
from support.containers import names, rows
from support.shards import each, shard_of

from dlstrata.gpus import matrix
from dlstrata.stacks import catalog

STACKS = {file.stack.name: file for file in catalog.shipped() if "emulated" in file.stack.verified}
MODES = [
    pytest.param(name, mode, marks=shard_of(name))
    for name, file in STACKS.items()
    for mode in ["theano-gpu-dnn", *(f"{backend}-gpu" for backend in file.stack.backends)]
]
TENSORFLOW = [name for name, file in STACKS.items() if "tensorflow" in file.stack.backends]


@pytest.fixture
def images(build):
    return lambda name: build("--stack", name)


def newest_card(name):
    served = matrix.describe(STACKS[name])["gpus"]["theano"]
    newest = max((card for card, verdict in served.items() if verdict != "unsafe"), key=float)
    return {"EMU_CC": newest.replace(".", ""), "EMU_MB": "8192"}


@pytest.mark.parametrize(("name", "mode"), MODES)
def test_it_verifies(gpu, images, name, mode):
    env = {**newest_card(name), "EMU_POISON": "1"}
    report = gpu.run(images(name), mode, "verify", "--require-gpu", "--json", env=env).expect(0).json
    assert {"matmul", "conv2d", "gradients", "train-step"} <= names(report, status="passed")
    assert {row["device"]["name"] for row in rows(report, mode=mode, status="passed")} == {"Emulated GPU 0"}


@pytest.mark.parametrize(("name", "mode"), MODES)
def test_it_scores(gpu, images, name, mode):
    report = (
        gpu.run(images(name), mode, "bench", "--json", "--epochs", "1", env=newest_card(name)).expect(0).json
    )
    assert (names(report, status="passed"), gpu.cards_used) == ({"exp", "matmul", "mnist"}, {0})
    assert rows(report, name="mnist")[0]["accuracy"] > 0.75


@pytest.mark.parametrize("name", each(STACKS))
def test_topk_is_right(gpu, images, name):
    done = gpu.run(images(name), "theano-gpu", "python", "/samples/gpu/topk.py", env=newest_card(name))
    assert done.expect(0).json == []


@pytest.mark.parametrize("name", each(STACKS))
def test_pooling_is_right(gpu, images, name):
    done = gpu.run(images(name), "theano-gpu-dnn", "python", "/samples/gpu/pooling.py", env=newest_card(name))
    assert done.expect(0).json["wrong"] == []


@pytest.mark.parametrize("name", each(TENSORFLOW))
def test_depthwise_gradients_are_right(gpu, images, name):
    command = ("tensorflow-gpu", "python", "/samples/gpu/depthwise.py")
    assert gpu.run(images(name), *command, env=newest_card(name)).expect(0).json == []


@pytest.mark.parametrize("name", each(TENSORFLOW))
def test_tensorflow_traces_a_step(gpu, images, name):
    trace = ("tensorflow-gpu", "python", "/samples/gpu/full_trace.py")
    gpu.run(images(name), *trace, env=newest_card(name)).expect(0, "DEVICE:GPU:0")


@pytest.mark.parametrize("name", each(name for name in TENSORFLOW if newest_card(name)["EMU_CC"] != "120"))
def test_looking_for_a_gpu_does_not_open_an_unsafe_one(gpu, images, name):
    script = """
        import tensorflow
        tf = tensorflow if hasattr(tensorflow, "Session") else tensorflow.compat.v1
        print(tf.test.is_gpu_available())
        with tf.Graph().as_default():
            x = tf.placeholder("float32")
            print(tf.Session().run(x * x, {x: 3}))
    """
    done = gpu.python(images(name), "", script, env={"EMU_CC": "120", "EMU_MB": "8192"})
    assert (done.expect(0, "tensorflow on the CPU").out, gpu.cards_used) == ("False\n9.0\n", set())


@shard_of("cuda12.9-cudnn9")
def test_a_failed_check_names_the_cause_that_follows_a_stack_trace(gpu, images):
    name = "cuda12.9-cudnn9"
    env = {**newest_card(name), "XLA_FLAGS": ""}  # XLA then asks for a CUDA graph, which is not emulated.
    done = gpu.run(images(name), "tensorflow-gpu", "verify", "--check", "fixed-weights", "--json", env=env)
    assert "Failed to create CUDA graph" in rows(done.expect(1).json, status="failed")[0]["reason"]


@shard_of("cuda12.9-cudnn9")
def test_the_lstm_of_keras_3_has_the_same_gradients_in_cudnn(gpu, images):
    script = """
        import keras, numpy as np, tensorflow as tf
        x = tf.constant(np.random.RandomState(0).randn(3, 4, 6), "float32")
        def gradients(use_cudnn):
            keras.utils.set_random_seed(0)
            layer = keras.layers.LSTM(5, return_sequences=True, use_cudnn=use_cudnn)
            with tf.GradientTape() as tape:
                tape.watch(x)
                loss = tf.reduce_sum(layer(x) * x[..., :5])
            return np.concatenate([np.ravel(one) for one in tape.gradient(loss, [x, *layer.weights])])
        with tf.device("cpu"):
            expected = gradients(False)
        print(np.abs(gradients(True) - expected).max())
    """
    name = "cuda12.9-cudnn9"
    done = gpu.python(images(name), "tensorflow-gpu", script, env=newest_card(name))
    assert float(done.expect(0).out) < 1e-5
    assert "cuDNN LSTM" in gpu.log


@shard_of("cuda11.8-cudnn8")
@pytest.mark.parametrize(("env", "wanted"), [({}, False), ({"NVIDIA_TF32_OVERRIDE": "1"}, True)])
def test_xla_uses_tf32_only_on_request(gpu, images, env, wanted):
    script = """
        import tensorflow as tf
        product = tf.function(lambda x: x @ x, jit_compile=True)(tf.ones((64, 64)))
        print(tf.config.experimental.tensor_float_32_execution_enabled(), float(product[0, 0]))
    """
    name = "cuda11.8-cudnn8"
    done = gpu.python(images(name), "tensorflow-gpu", script, env={**newest_card(name), **env})
    assert (done.expect(0).out, "TF32 was asked for" in gpu.log) == (f"{wanted} 64.0\n", wanted)


@pytest.mark.xdist_group("moved-tensorflow")
@pytest.mark.parametrize(
    ("parent", "moved"),
    [
        pytest.param(parent, moved, marks=pytest.mark.shard(shard))
        for shard, parent, moved in [
            ("moved-on-the-gpu", "cuda9.2-cudnn7", 'tensorflow-gpu = "==1.8.0", keras = "==2.1.6"'),
            ("moved-on-the-gpu", "cuda10.0-cudnn7", 'tensorflow-gpu = "==1.14.0"'),
            ("moved-on-the-bridge", "cuda11.8-cudnn8-tf1", 'keras = "==1.2.2", numpy = "==1.16.2"'),
        ]
    ],
)
def test_moved_versions_verify(gpu, build, containers, tmp_path, parent, moved):
    stack = tmp_path / "moved.toml"
    stack.write_text(
        f'format = 1\nextends = "{parent}"\n[layers.packages]\ncompiler = true\npypi = {{ {moved} }}'
    )
    invoke("lock", "--stack", stack).expect(0)
    image = build("--stack", stack, "--backends", "tensorflow", "--tag", containers.tag())
    command = ["tensorflow-gpu", "verify", "--require-gpu", "--json"]
    report = gpu.run(image, *command, env=newest_card(parent)).expect(0).json
    assert {"matmul", "conv2d", "gradients", "train-step"} <= names(report, status="passed")


@pytest.fixture
def theano_with(build, containers, tmp_path):
    def make(parent, **versions):
        stack = tmp_path / "moved.toml"
        moved = "\n".join(f'{name} = "=={version}"' for name, version in versions.items())
        layers = "[layers]\ntensorflow = false\ncntk = false\ncompat = false\npymc3 = false"
        stack.write_text(f'format = 1\nextends = "{parent}"\n{layers}\n[layers.packages.pypi]\n{moved}')
        invoke("lock", "--stack", stack).expect(0)
        return build("--stack", stack, "--tag", containers.tag())

    return make


@pytest.mark.shard("moved-on-the-gpu")
@pytest.mark.parametrize(
    ("parent", "keras", "numpy"),
    [("cuda10.0-cudnn7-py27", "1.0.8", "1.16.2"), ("cuda9.2-cudnn7", "1.2.2", "1.19.5")],
)
def test_theano_keeps_the_gpu_with_moved_versions(gpu, theano_with, parent, keras, numpy):
    image = theano_with(parent, keras=keras, numpy=numpy)
    command = ["theano-gpu-dnn", "verify", "--require-gpu", "--check=matmul", "--check=train-step", "--json"]
    report = gpu.run(image, *command, env=newest_card(parent)).expect(0).json
    assert names(report, status="passed") >= {"matmul", "train-step"}


@pytest.mark.shard("moved-on-the-gpu")
def test_theano_says_that_an_older_numpy_keeps_it_on_the_cpu(gpu, theano_with):
    image, card = theano_with("cuda9.2-cudnn7", numpy="1.11.3"), newest_card("cuda9.2-cudnn7")
    gpu.run(image, "theano-gpu", "true", env=card).expect(3, "NumPy 1.11", "--packages numpy==1.16.2")
    done = gpu.python(image, None, "import theano; print(theano.config.device)", env=card)
    assert done.expect(0, "NumPy 1.11").out == "cpu\n"
