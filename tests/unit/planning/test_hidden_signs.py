"""Versions and programs that no name in the reached code asks for."""

import pytest
from support.projects import notebook, write

from dlstrata.gpus.cards import Gpus
from dlstrata.planning import inputs, planner
from dlstrata.planning.plan import NoStack
from dlstrata.planning.request import Request
from dlstrata.stacks import lockfile

KERAS = "import keras\n"
TF_KERAS = "from tensorflow import keras\n"
COMPILES = "model.compile(metrics=['accuracy'])\n"


@pytest.fixture
def selected(tmp_path):
    def make(files, day, command=("python", "main.py")):
        files = {"main.py": files} if isinstance(files, str) else files
        request = Request(write(tmp_path, files, day), list(command))
        return planner.make(inputs.read(request, Gpus())).selection

    return make


def version(selection, name):
    held = lockfile.versions(selection.image.file.lock().packages, selection.backend)
    moved = {one.name: one.specifier.removeprefix("==") for one in selection.packages}
    return (held | moved)[name]


@pytest.mark.parametrize(("start", "expected"), [("tf.app.run()", "0.12.1"), ("pass", "1.12.0")])
def test_app_run_reaches_main(selected, start, expected):
    code = (
        f"import tensorflow as tf\ndef main(_):\n    tf.pack([1])\nif __name__ == '__main__':\n    {start}\n"
    )
    assert version(selected(code, "2019-01-01"), "tensorflow") == expected


@pytest.mark.parametrize(
    ("code", "day", "name", "expected"),
    [
        (TF_KERAS + "Dense(1, activation='swish')", "2019-11-01", "tensorflow", "2.2"),
        (TF_KERAS + "# Dense(1, activation='swish')", "2019-01-01", "tensorflow", "1.12"),
        (TF_KERAS + "get_custom_objects()\nActivation('swish')", "2019-01-01", "tensorflow", "1.12"),
        (KERAS + "model.compile(metrics=['accuracy', 'fmeasure'])", "2019-01-01", "keras", "1.2"),
        (KERAS + COMPILES + "ModelCheckpoint('a', monitor='val_acc')", "2021-01-01", "keras", "2.2"),
        (KERAS + "model.compile(metrics=['acc'])\nh.history['val_acc']", "2021-01-01", "keras", "2.14"),
        (KERAS + COMPILES + "ModelCheckpoint('a', monitor='val_accuracy')", "2019-01-01", "keras", "2.3"),
        (TF_KERAS + COMPILES + "ModelCheckpoint('a', monitor='val_acc')", "2021-01-01", "tensorflow", "1.15"),
        (TF_KERAS + COMPILES + "f(monitor='val_acc')\nx.numpy()", "2021-01-01", "tensorflow", "2."),
        (TF_KERAS + COMPILES + "h.history['acc']", "2021-01-01", "tensorflow", "1.15"),
        (TF_KERAS + COMPILES + "h.history['accuracy']", "2019-01-01", "tensorflow", "2."),
    ],
)  # fmt: skip
def test_a_name_in_a_string_chooses_the_version(selected, code, day, name, expected):
    assert version(selected(code, day), name).startswith(expected)


def hdf5(saved_by, attribute=b"model_config"):
    return b"\x89HDF\r\n\x1a\n" + attribute + b"\0GCOL" + len(saved_by).to_bytes(8, "little") + saved_by


@pytest.mark.parametrize(
    ("name", "content", "call", "package", "expected"),
    [
        ("m.json", '{"keras_version": "2.2.0"}', "model_from_json", "keras", "2.2.0"),
        ("m.JSON", '{"keras_version": "2.2.0"}'.encode("utf-16"), "model_from_json", "keras", "2.2.0"),
        ("m.yaml", "backend: tensorflow\r\nkeras_version: 2.3.1\r\n", "model_from_yaml", "keras", "2.3.1"),
        ("m.h5", hdf5(b"2.1.5"), "load_model", "keras", "2.1.6"),
        ("m.h5", hdf5(b"2.4.0"), "load_model", "tensorflow", "2.3.4"),
        ("m.h5", hdf5(b"2.3.1", b"layer_names"), "load_model", "keras", "2.0.8"),
        ("m.h5", hdf5(b"2.3.1"), "model.load_weights", "keras", "2.0.8"),
        ("m.h5", b"\xff\xfe\xfd", "load_model", "keras", "2.0.8"),
    ],
)
def test_a_saved_model_needs_the_keras_that_saved_it(selected, name, content, call, package, expected):
    files = {
        "main.py": f"{KERAS}{call}('saved/{name}')",
        f"saved/{name}": content,
        "other.h5": hdf5(b"2.9.0"),
    }
    assert version(selected(files, "2017-08-01"), package) == expected


def test_a_notebook_gets_the_programs_that_it_starts(selected):
    cells = notebook("import keras", "!wget -q x && unzip x.zip\n# !git clone x\nprint(a != curl)")
    selection = selected({"a.ipynb": cells}, None, ["jupyter", "nbconvert", "--execute", "a.ipynb"])
    assert sorted(one.name for one in selection.system) == ["unzip", "wget"]


@pytest.mark.parametrize("address", ["ssh://git@github.com/a/thing.git", "git@github.com:a/thing.git"])
def test_a_public_hosts_ssh_address_is_cloned_over_https(selected, address):
    files = {"main.py": KERAS + "import thing", "requirements.txt": f"-e git+{address}@v1#egg=thing"}
    assert [one.origin for one in selected(files, None).packages] == ["https://github.com/a/thing.git@v1"]


@pytest.mark.parametrize(
    ("code", "day", "expected"),
    [
        ("import pandas\npandas.read_excel(name)", "2020-12-30", {"pandas", "openpyxl", "xlrd<2"}),
        ("import pandas\npandas.read_excel(name)", "2022-12-30", {"pandas", "openpyxl", "xlrd"}),
        ("import pandas\ntable.to_hdf(name)\n# table.plot()", "2019-01-01", {"pandas", "tables"}),
        ("import bs4\nbs4.BeautifulSoup(page, 'lxml')", "2019-01-01", {"beautifulsoup4", "lxml"}),
        ("table.to_excel(name)", "2019-01-01", set()),
    ],
)
def test_a_method_brings_the_package_that_it_loads(selected, code, day, expected):
    assert {one.name + one.specifier for one in selected(KERAS + code, day).packages} == expected


def test_theanos_old_back_end_is_refused_only_where_it_is_used(selected):
    code = "from theano.sandbox.cuda.fftconv import conv2d_fft\ndef layer(x):\n    return conv2d_fft(x)\n"
    assert not selected(code, None).warnings
    with pytest.raises(NoStack):
        selected(code + "layer(1)", None)


def test_tensorflow_stands_in_for_plaidml(selected):
    code = "import plaidml.keras\nos.environ['KERAS_BACKEND'] = 'plaidml.keras.backend'\n" + KERAS
    selection = selected({"main.py": code, "requirements.txt": "plaidml-keras\ncntk"}, None)
    assert (selection.backend, selection.packages, selection.warnings) == ("tensorflow", (), ())


def test_nltks_data_comes_with_code_that_does_not_download_it(selected):
    code = KERAS + "import nltk\nnltk.word_tokenize(text)\nnltk.corpus.stopwords.words()\n"
    assert selected(code, None).to_json()["packages"] == ["nltk<3.6.6", "nltk-data[punkt,stopwords]"]
    assert selected(code + "nltk.download('all')", None).to_json()["packages"] == ["nltk"]


@pytest.mark.parametrize(
    ("code", "is_from_git"),
    [
        ("import lasagne\nlasagne.layers.LSTMLayer(x, 1, only_return_final=True)", True),
        ("from lasagne.layers import *\nbatch_norm(x)", True),
        ("from lasagne.layers import *\nDenseLayer(x, 1)", False),
    ],
)
def test_lasagne_comes_from_git_for_a_later_keyword_or_name(selected, code, is_from_git):
    (lasagne,) = (one for one in selected(code, "2019-01-01").packages if one.name == "lasagne")
    assert bool(lasagne.origin) == is_from_git


def test_tkinter_gets_its_library(selected):
    assert [one.name for one in selected(KERAS + "from tkinter import *", None).system] == ["libx11-6"]


def test_an_import_in_a_function_counts_where_other_names_are_computed(selected):
    code = KERAS + "def main():\n    import pandas\n    importlib.import_module(name)\nmain()"
    assert [one.name for one in selected(code, None).packages] == ["pandas"]
