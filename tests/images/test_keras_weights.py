"""Weights that do not say how they were trained give the numbers that they learnt, or stop the program."""

from support.containers import SAMPLES
from support.projects import write

NO_COMPILER = "cxx=,optimizer=None"
# The kernel (1, 10) on the image (1, 2) gives 21, or 12 on Theano, which flips it.
CONVOLUTION = """import h5py, keras, numpy as np
from keras import backend as K
def build(kind=keras.layers.Convolution2D):
    layer = kind(1, 1, 2, input_shape=(1, 2, 1), dim_ordering="tf", bias=False, name="conv")
    return keras.models.Sequential([layer])
def show(model):
    print("%d" % model.predict(np.array([1.0, 2.0]).reshape(1, 1, 2, 1)).item())
def as_keras_1(path, name):
    with h5py.File(path, "w") as file:
        file.attrs["layer_names"] = [b"conv"]
        file.create_group("conv").attrs["weight_names"] = [name.encode()]
        file["conv"][name] = np.array([1, 10], "float32").reshape(1, 2, 1, 1)
    return path
"""
THEANO, TENSORFLOW = 'as_keras_1("a.h5", "conv_W")', 'as_keras_1("a.h5", "conv_W:0")'
CONVERT = "keras.utils.layer_utils.convert_all_kernels_in_model(m)"
BY_HAND = "m.set_weights([m.get_weights()[0][::-1, ::-1]])"


def each(containers, image, folder, backend, cases, *python, **environment):
    write(folder, {f"{name}.py": text for name, text in cases.items()})
    words = (f"{backend}-cpu", *(python or ["python"]), "/samples/each.py", *(f"{name}.py" for name in cases))
    environment["THEANO_FLAGS"] = NO_COMPILER
    return outcomes(containers.run(image, *words, mounts={"/work": folder}, environment=environment))


def outcomes(done):
    """Give each case's last line, or the cure that its refusal names."""
    found = {
        name: (status, said.splitlines()[-1] if said else "")
        for name, (status, said) in done.expect(0).json.items()
    }
    return {
        name: line.split(". ")[2] if status == 2 else line if status == 0 else status
        for name, (status, line) in found.items()
    }


def loads(file, *steps):
    return "\n".join(
        [
            "from shared import *",
            "import keras.utils.layer_utils",
            "m = build()",
            f"m.load_weights({file})",
            *steps,
        ]
    )


def use(backend):
    return f"Use the mode {backend}-cpu or {backend}-gpu"


KERNELS = {
    "own": (loads(TENSORFLOW, "show(m)"), "21"),
    "other": (loads(THEANO, "show(m)"), use("theano")),
    "by_name": (loads(f"{THEANO}, by_name=True", "show(m)"), use("theano")),
    "saved_again": (loads(THEANO, "m.save_weights('b.h5')"), use("theano")),
    "converted": (loads(THEANO, CONVERT, "show(m)"), "12"),
    "by_hand": (loads(THEANO, BY_HAND, "show(m)"), "12"),
    "copied": (
        loads(THEANO, "old, m = m, build()", "m.set_weights(old.get_weights())", BY_HAND, "show(m)"),
        "12",
    ),
    "not_converted": (loads(THEANO, f"if K.backend() == 'theano': {CONVERT}", "show(m)"), use("theano")),
    "converted_for_theano": (loads(TENSORFLOW, CONVERT, "show(m)"), use("theano")),
    "named": (loads('as_keras_1("A_TF_Kernels.h5", "conv_W")', "show(m)"), "21"),
    "allowed": (
        "import os\nos.environ['DLSTRATA_ALLOW_OTHER_BACKEND'] = '1'\n" + loads(THEANO, "show(m)"),
        "21",
    ),
}
KERNEL_CASES = {name: text for name, (text, _) in KERNELS.items()}
KERNEL_OUTCOMES = {name: outcome for name, (_, outcome) in KERNELS.items()}


def test_a_kernel_of_keras_1_is_never_applied_the_wrong_way_round(containers, image, tmp_path):
    write(tmp_path, {"shared.py": CONVOLUTION})
    on_theano = {
        "own": loads(THEANO, "m.save('theano.h5')", "show(m)"),
        "other": loads(TENSORFLOW, "show(m)"),
        "converted": loads(TENSORFLOW, CONVERT, "show(m)"),
    }
    found = each(containers, image, tmp_path, "theano", on_theano)
    assert found == {"own": "12", "other": use("tensorflow"), "converted": "21"}

    subclass = "m = build(type('Own', (keras.layers.Conv2D,), {}))"
    of_keras_2 = {
        "turned_by_keras": loads("'theano.h5'", "show(m)"),
        "whole": "from shared import *\nshow(keras.models.load_model('theano.h5'))",
        "turned_twice": loads("'theano.h5'", CONVERT, "show(m)"),
        "missed_by_keras": f"from shared import *\n{subclass}\nm.load_weights('theano.h5')",
    }
    assert each(containers, image, tmp_path, "tensorflow", KERNEL_CASES | of_keras_2) == KERNEL_OUTCOMES | {
        "turned_by_keras": "12",
        "whole": "12",
        "turned_twice": use("theano"),
        "missed_by_keras": use("theano"),
    }


def test_keras_1_itself_does_not_apply_a_kernel_the_wrong_way_round(run, tmp_path):
    whole = [
        "m.compile('rmsprop', 'mse')",
        "m.train_on_batch(np.zeros((1, 1, 2, 1)), np.zeros((1, 1, 1, 1)))",
        "m.save('th_kernels.h5')",
        "m = keras.models.load_model('th_kernels.h5')",
    ]
    cases = KERNEL_CASES | {"whole": loads(TENSORFLOW, *whole, CONVERT, "show(m)")}
    scripts = {f"{name}.py": text for name, text in cases.items()}
    write(tmp_path, scripts | {"shared.py": CONVOLUTION, "each.py": (SAMPLES / "each.py").read_text()})
    options = (
        "--cuda",
        "9.2",
        "--mode",
        "tensorflow-cpu",
        "--channels",
        "last",
        "--packages",
        "keras==1.2.2",
    )
    assert outcomes(run(tmp_path, *options, "--", "python", "each.py", *scripts)) == KERNEL_OUTCOMES | {
        "whole": "12"
    }


# The gates are 0.7, so the cell is 0.7 tanh(1) and the output 0.7 tanh(cell).
LSTM = """import h5py, json, keras, pickle, numpy as np
WEIGHTS = [np.ones((1, 4)), np.array([[0.1, 0.2, 0.3, 0.4]]), np.zeros(4)]
def build(**options):
    return keras.Sequential([keras.layers.LSTM(1, input_shape=(1, 1), **options)])
def show(model, weights=None):
    weights is None or model.set_weights(weights)
    print("%.3f" % model.predict(np.ones((1, 1, 1))).item())
def arrays(path):
    return [array for _, array in sorted(np.load(path).items())]
def pickled():
    with open("w.pkl", "rb") as stream:
        return pickle.load(stream)["weights"]
"""
STORE = """m = build()
show(m, WEIGHTS)
weights = m.get_weights()
m.save_weights("old.h5")
with open("w.pkl", "wb") as a, open("w.json", "w") as b, h5py.File("w.h5", "w") as c:
    pickle.dump({"weights": weights}, a)
    json.dump([one.tolist() for one in weights], b)
    c.update({str(n): one for n, one in enumerate(weights)})
np.savez("w.npz", *weights)
"""
OUTPUT, STATE = "0.341", "0.533"
ASKS = (
    "Set DLSTRATA_RNN_WEIGHTS=state if they learnt that way, "
    "or DLSTRATA_RNN_WEIGHTS=output if they learnt on another backend or with this image."
)
OLD = "old = build()\nold.load_weights('old.h5')\n"


def answered(answer, code):
    return f"import os\nos.environ['DLSTRATA_RNN_WEIGHTS'] = '{answer}'\n{code}"


def test_an_lstm_on_cntk_keeps_the_output_that_its_arrays_learnt(containers, image, tmp_path):
    write(tmp_path, {"shared.py": LSTM})
    store = {"store": f"from shared import *\n{STORE}"}
    assert each(containers, image, tmp_path, "cntk", store, "python", "/samples/uncorrected.py") == {
        "store": STATE
    }
    cases = {
        "made_here": ("show(build(), WEIGHTS)", OUTPUT),
        "from_pickle": ("show(build(), pickled())", ASKS),
        "from_npz": ("show(build(), arrays('w.npz'))", ASKS),
        "from_json": ("show(build(), [np.array(one) for one in json.load(open('w.json'))])", ASKS),
        "from_hdf5": ("file = h5py.File('w.h5', 'r')\nshow(build(), [file[n] for n in '012'])", ASKS),
        "as_argument": ("show(build(weights=pickled()))", ASKS),
        "state": (answered("State", "show(build(), pickled())"), STATE),
        "state_as_argument": (answered("state", "show(build(weights=pickled()))"), STATE),
        "output": (answered("output", "show(build(), pickled())"), OUTPUT),
        "no_answer": (answered("1", "show(build(), pickled())"), ASKS),
        "unrolled": (
            "m = keras.Sequential([keras.layers.LSTM(1, unroll=True, input_shape=(2, 1))])\n"
            "m.set_weights(pickled())\nprint('taken')",
            "taken",
        ),
        "copied": (f"{OLD}show(build(), old.get_weights())", STATE),
        "copied_layer": (
            f"{OLD}m = build()\nm.layers[0].set_weights(old.layers[0].get_weights())\nshow(m)",
            STATE,
        ),
        "stored_by_this_run": (
            "np.savez('own.npz', *build(weights=WEIGHTS).get_weights())\nshow(build(), arrays('own.npz'))",
            OUTPUT,
        ),
    }
    scripts = {name: f"from shared import *\n{code}" for name, (code, _) in cases.items()}
    assert each(containers, image, tmp_path, "cntk", scripts) == {
        name: end for name, (_, end) in cases.items()
    }


STACKED = """from shared import *
cells = [keras.layers.SimpleRNNCell(2, activation=None, use_bias=False) for _ in "ab"]
masked = keras.layers.Masking(input_shape=(2, 1))
m = keras.Sequential([masked, keras.layers.RNN(cells)])
np.savez("w.npz", np.ones((1, 2)), np.eye(2), 3 * np.eye(2), np.eye(2))
m.set_weights(arrays("w.npz"))
print("%d" % m.predict(np.array([[[1], [0]]]))[0, 0])
"""


def test_masked_stacked_cells_on_tensorflow_keep_the_output_that_their_arrays_learnt(
    containers, image, tmp_path
):
    write(tmp_path, {"shared.py": LSTM})
    cases = {"unsaid": STACKED} | {answer: answered(answer, STACKED) for answer in ("state", "output")}
    assert each(containers, image, tmp_path, "tensorflow", cases) == {
        "unsaid": ASKS,
        "state": "1",
        "output": "3",
    }
