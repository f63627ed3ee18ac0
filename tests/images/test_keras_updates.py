"""On TensorFlow, the updates of a Keras function do not race with what reads the old values."""

import pytest

SAMPLE = ("python", "/samples/update_order.py")
# Keras 2.2.4 as it was published gets these wrong in most tries, on every TensorFlow here.
ALWAYS_RACING = ("stateful_rnn", "swap", "weight_decay_after_the_step")


@pytest.fixture(scope="module")
def bridged(build):
    return build("--stack", "cuda11.8-cudnn8-tf1")


def wrong(done):
    """Return the cases that went wrong in some try."""
    counts = done.expect(0).json
    assert counts
    return {name for name, count in counts.items() if count}


@pytest.mark.parametrize("keras", ["keras", "tf.keras"])
def test_every_try_is_right_on_tensorflow_1_12(containers, image, keras):
    assert wrong(containers.run(image, "tensorflow-cpu", *SAMPLE, keras, "50")) == set()


@pytest.mark.parametrize(("keras", "bridge"), [("keras", "0"), ("keras", "1"), ("tf.keras", "1")])
def test_every_try_is_right_on_tensorflow_1_15(containers, bridged, keras, bridge):
    words = ("tensorflow-cpu", *SAMPLE, keras, "50")
    assert wrong(containers.run(bridged, *words, environment={"DLSTRATA_BRIDGE": bridge})) == set()


def test_the_published_keras_is_wrong(containers, bridged):
    words = ("tensorflow-cpu", *SAMPLE, "keras", "50", "|".join(ALWAYS_RACING))
    assert wrong(containers.run(bridged, *words, environment={"UNORDERED": "1"})) == set(ALWAYS_RACING)


@pytest.mark.shard("cuda11.8-tf1")
def test_every_try_is_right_on_the_emulated_gpu(gpu, bridged):
    done = gpu.run(bridged, "tensorflow-gpu", *SAMPLE, "keras", "10", env={"EMU_CC": "86", "EMU_MB": "8192"})
    assert (wrong(done), gpu.cards_used) == (set(), {0})


@pytest.mark.shard("cuda10.0-py27-tf1")
def test_every_try_is_right_on_python_2(containers, build):
    image = build("--stack", "cuda10.0-cudnn7-py27-tf1")
    assert wrong(containers.run(image, "tensorflow-cpu", *SAMPLE, "keras", "50")) == set()


@pytest.mark.shard("cuda10.1")
def test_the_optimizers_of_keras_2_3_are_right_on_tensorflow_2(containers, build):
    words = ("tensorflow-cpu", *SAMPLE, "keras", "50", "^[A-Z]|saved|batch_norm|rnn")
    assert wrong(containers.run(build("--stack", "cuda10.1-cudnn7"), *words)) == set()
