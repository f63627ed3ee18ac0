"""Keras computes the same on each backend, and a file computes what it did when it was trained."""

import pytest

ONE_UNIT = """import sys, keras, numpy as np
model = keras.Sequential([keras.layers.LSTM(1, kernel_initializer="ones", input_shape=(1, 1))])
for step in sys.argv[1:]:
    action, name = step.split()
    model = keras.models.load_model(name) if action == "open" else getattr(model, action)(name) or model
print("%.3f" % model.predict(np.ones((1, 1, 1)))[0, 0])
"""
RIGHT, CELL = (
    "0.341\n",
    "0.533\n",
)  # With gates of 0.7, the cell is 0.7 tanh(1) and the output 0.7 tanh(cell).
PUBLISHED = ["python", "/samples/uncorrected.py"]
CORRECTED = r"^(stateful|RNN|\w+Pooling2D.5, 1, same|binary_accuracy on .6)"
MOVING_VARIANCE = """import keras, numpy as np
model = keras.Sequential([keras.layers.BatchNormalization(momentum=0, epsilon=0.5, input_shape=(1,))])
model.compile("sgd", "mse")
x = np.array([[1], [-1]] * 5000)
model.train_on_batch(x, x)
print("%.2f" % model.get_weights()[-1][0])
"""


def test_an_lstm_on_cntk_gives_its_output_unless_its_file_learnt_the_state(containers, image, tmp_path):
    (tmp_path / "unit.py").write_text(ONE_UNIT)

    def run(mode, python, *steps):
        return containers.run(image, mode, *python, "unit.py", *steps, mounts={"/work": tmp_path})

    assert run("cntk-cpu", PUBLISHED, "save old.h5", "save_weights weights.h5").expect(0).out == CELL
    assert run("cntk-cpu", ["python"], "save new.h5", "open new.h5").expect(0).out == RIGHT
    again = run("cntk-cpu", ["python"], "open old.h5", "save again.h5", "open again.h5")
    assert again.expect(0, "give a state in place of").out == CELL
    assert run("cntk-cpu", ["python"], "load_weights weights.h5").expect(0).out == CELL
    assert run("tensorflow-cpu", ["python"], "open new.h5").expect(0).out == RIGHT
    run("tensorflow-cpu", ["python"], "open old.h5").expect(2, "Use the mode cntk-cpu")


def compare(containers, image, folder, backend, pattern):
    def start(one):
        words = (f"{one}-cpu", "python", "/samples/keras_parity.py", f"{one}.npz", pattern)
        return containers.start(image, *words, mounts={"/work": folder})

    for job in [start("tensorflow"), start(backend)]:
        containers.finish(job, timeout=7200).expect(0)
    words = ("python", "/samples/compare_parity.py", backend)
    return containers.run(image, *words, mounts={"/work": folder}).expect(0).json


def test_the_corrected_cases_agree_on_cntk_and_tensorflow(containers, image, tmp_path):
    found = compare(containers, image, tmp_path, "cntk", CORRECTED)
    assert set(found) == {"same"}


@pytest.mark.parametrize("backend", ["theano", "cntk"])
def test_the_moving_variance_is_that_of_the_data(containers, image, backend):
    no_compiler = {"THEANO_FLAGS": "cxx="}
    done = containers.run(image, f"{backend}-cpu", "python", "-c", MOVING_VARIANCE, environment=no_compiler)
    assert done.expect(0).out == "1.00\n"


@pytest.mark.shard("training")
@pytest.mark.parametrize(("backend", "fewest"), [("theano", 220), ("cntk", 280)])
def test_every_layer_loss_and_optimiser_agrees_with_tensorflow(containers, image, tmp_path, backend, fewest):
    found = compare(containers, image, tmp_path, backend, "")
    assert len(found["same"]) >= fewest
    # TensorFlow corrects the first moving averages for their start.
    assert [label for label in found["different"] if not label.startswith("BatchNormalization")] == []


@pytest.mark.parametrize("backend", ["tensorflow", "theano", "cntk"])
def test_sparse_accuracy_compares_each_step_with_its_own_label(containers, image, backend):
    script = """import keras, numpy as np
for steps in (1, 2):
    x = keras.Input((steps, 3))
    model = keras.Model(x, keras.layers.Activation("softmax")(x))
    model.compile("sgd", "sparse_categorical_crossentropy", ["accuracy"])
    scores, labels = np.eye(3)[[0, 1, 2, 2]].reshape(-1, steps, 3), np.reshape([0, 1, 2, 0], (-1, steps, 1))
    print(model.evaluate(scores, labels, verbose=0)[1])
"""
    assert containers.run(image, f"{backend}-cpu", "python", "-c", script).expect(0).out == "0.75\n0.75\n"
