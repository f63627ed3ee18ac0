"""The same code gets the same network from a clone, a ZIP and a plain copy, or the run stops."""

import json
import os
from datetime import datetime

import pytest
from support.cli import invoke
from support.projects import write

from dlstrata.gpus.cards import Gpus, card_named
from dlstrata.planning import inputs, planner
from dlstrata.planning.plan import Refused
from dlstrata.planning.request import Request

LAYERS = "from keras.layers import Convolution2D, Conv2D, Input\n"
KERAS_1 = LAYERS + "layer = Convolution2D(8, 3, 3, border_mode='same', input_shape={})\n"
KERAS_2 = LAYERS + "layer = Conv2D(8, (3, 3), padding='same', input_shape={})\n"
CELLS = "import tensorflow as tf\ncell = tf.contrib.rnn.MultiRNNCell([cell] * 2)\n"
HALVES = "from __future__ import print_function\nimport theano\nprint(len(x) / 2)\n"


def plan(project, gpus=None, **options):
    return planner.make(inputs.read(Request(project, ["python", "a.py"], **options), gpus or Gpus()))


def channels(planned):
    settings = json.loads(planned.container.files["/etc/keras.json"])
    both = settings.get("image_dim_ordering", "tf"), settings.get("image_data_format", "channels_last")
    return {("th", "channels_first"): "first", ("tf", "channels_last"): "last"}[both]


def unzipped(folder, files, day):
    time = datetime.fromisoformat(f"{day}T12:00:00+00:00").timestamp()
    for name in files:
        os.utime(write(folder, {name: files[name]}) / name, (time, time))
    return folder


@pytest.mark.parametrize("day", [None, "2016-03-01", "2019-01-01"])
@pytest.mark.parametrize(
    ("code", "order"),
    [
        (KERAS_1.format("(3, 32, 32)"), "first"),
        (KERAS_1.format("(32, 32, 3)"), "last"),
        (KERAS_1.format("(1, img_rows, img_cols)"), "first"),
        (KERAS_1.format("(img_channels, a, b)"), "first"),
        ("c, h, w = 3, 64, 48\n" + KERAS_1.format("(c, h, w)"), "first"),
        (KERAS_1.format("(None, 3, 32, 32)"), "first"),
        (KERAS_1.format("x.shape[1:]") + "x = x.reshape(x.shape[0], 1, 28, 28)", "first"),
        (KERAS_1.format("x.shape[1:]") + "x = x.reshape((-1, 28, 28, 1))", "last"),
        (KERAS_1.format("shape") + "BatchNormalization(axis=1)", "first"),
        (KERAS_2.format("(3, 32, 32)"), "first"),
        (KERAS_2.format("(28, 28, 1)"), "last"),
    ],
)
def test_the_code_decides_the_channels_whatever_its_date(tmp_path, code, order, day):
    assert channels(plan(write(tmp_path, {"a.py": code}, day))) == order


@pytest.mark.parametrize(
    "code",
    [
        KERAS_2.format("(1, 128, 9)"),
        KERAS_2.format("shape"),
        KERAS_1.format("(3, 32, 32), dim_ordering='th'"),
        KERAS_1.format("shape") + "shape = (3, 8, 8) if K.image_dim_ordering() == 'th' else (8, 8, 3)",
        KERAS_1.format("x.shape[1:]") + "x = cifar10.load_data()",
    ],
)
def test_code_that_serves_keras_own_default_keeps_it(tmp_path, code):
    assert channels(plan(write(tmp_path, {"a.py": code}))) == "last"


@pytest.mark.parametrize("day", [None, "2025-01-01"])
def test_an_unsettled_order_stops_the_run_and_names_the_option(tmp_path, day):
    project = write(tmp_path, {"a.py": KERAS_1.format("shape")}, day)
    invoke("run", "--project", project, "--", "python", "a.py").expect(2, "a.py:2", "--channels first")
    assert [channels(plan(project, channels=order)) for order in ("first", "last")] == ["first", "last"]


@pytest.mark.parametrize("code", [KERAS_1, KERAS_2])
def test_a_readme_that_quotes_keras_json_settles_the_order(tmp_path, code):
    readme = 'Put this in ~/.keras/keras.json:\n\n    {"image_dim_ordering": "th"}\n'
    assert channels(plan(write(tmp_path, {"a.py": code.format("shape"), "README.md": readme}))) == "first"


def test_an_early_date_settles_the_order(tmp_path):
    assert channels(plan(write(tmp_path, {"a.py": KERAS_1.format("shape")}, "2016-03-01"))) == "first"


@pytest.mark.parametrize(
    ("settings", "order"),
    [
        ('{"image_dim_ordering": "th"}', "first"),
        ('{"image_data_format": "channels_last"}', "last"),
        ('{"Image_Dim_Ordering": " TH"}', "first"),
        ('{"backend": "theano"}', "first"),
    ],
)
def test_a_keras_json_speaks_to_both_versions_of_keras(tmp_path, settings, order):
    project = write(tmp_path, {"a.py": KERAS_1.format("(3, 32, 32)"), "keras.json": settings})
    assert channels(plan(project)) == order


@pytest.mark.parametrize("code", [KERAS_1.format("(3, 32, 32)"), CELLS, HALVES])
def test_a_zip_gets_the_versions_of_its_clone(tmp_path, code):
    clone = plan(write(tmp_path / "clone", {"a.py": code}, "2017-03-01")).selection.to_json()
    archive = plan(unzipped(tmp_path / "zip", {"a.py": code}, "2017-03-01")).selection.to_json()
    keys = ("stack", "backend", "packages", "as_of")
    assert [archive[key] for key in keys] == [clone[key] for key in keys]
    assert archive["as_of"] == "2017-03-01"


def test_a_keras_json_with_an_unknown_order_stops_the_run(tmp_path):
    project = write(tmp_path, {"a.py": LAYERS, "keras.json": '{"image_dim_ordering": "theano"}'})
    with pytest.raises(Refused, match="image_dim_ordering must be th or tf"):
        plan(project)


def test_a_copy_with_no_date_is_known_by_its_spelling(tmp_path):
    found = plan(write(tmp_path, {"a.py": KERAS_1.format("(3, 32, 32)")})).selection.to_json()
    assert (found["stack"], found["backend"], found["as_of"]) == (
        "cuda10.0-cudnn7-py27",
        "theano",
        "2017-03-13",
    )
    later = plan(write(tmp_path, {"requirements.txt": "keras==2.2.4"})).selection.to_json()
    assert later["as_of"] is None


@pytest.mark.skipif(os.getuid(), reason="only root can give a clone away")
def test_another_users_clone_has_its_date(tmp_path):
    project = write(tmp_path, {"a.py": CELLS}, "2017-03-01")
    for path in (project, *project.rglob("*")):
        os.chown(path, 4321, 4321)
    assert plan(project).selection.to_json()["as_of"] == "2017-03-01"


@pytest.mark.parametrize(
    ("code", "stack", "package"),
    [(CELLS, "cuda9.2-cudnn7", "tensorflow==1.0.1"), (HALVES, "cuda10.0-cudnn7-py27", None)],
)
def test_numbers_that_depend_on_an_unknown_date_stop_the_run(tmp_path, code, stack, package):
    project = write(tmp_path, {"a.py": code})
    invoke("run", "--project", project, "--", "python", "a.py").expect(2, "a.py:", "--as-of YYYY-MM-DD")
    found = invoke("detect", "--project", project, "--as-of", "2017-03-01", "--json").expect(0).json
    assert (found["stack"], package is None or package in found["packages"]) == (stack, True)
    assert "--as-of YYYY" not in str(found["warnings"])


@pytest.mark.parametrize("more", [{"requirements.txt": "tensorflow==1.12"}, {"b.py": ""}])
def test_other_evidence_settles_the_version(tmp_path, more):
    later = "tf.data.Dataset.range(3)\n" * ("b.py" in more)
    selection = plan(write(tmp_path, {"a.py": CELLS + later, **more})).selection
    assert (selection.image.file.stack.name, selection.moves) == ("cuda9.2-cudnn7", ())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--as-of", "March"], "Give one such as 2017-03-31"),
        (["--channels", "th"], "neither first nor last"),
        (["--mode", "cntk-cpu", "--", "theano-cpu", "python"], "Drop one of them"),
    ],
)
def test_a_wrong_option_is_refused(tmp_path, words, message):
    invoke("detect", "--project", tmp_path, *words).expect(2, message)


def test_a_mode_before_the_command_chooses_the_backend(tmp_path):
    write(tmp_path, {"train.py": "import keras"})
    found = invoke("detect", "--project", tmp_path, "--json", "--", "theano-gpu", "python", "train.py").json
    assert (found["backend"], found["backends"]) == ("theano", ["theano"])


def test_chainer_with_a_tensorflow_helper_is_not_said_to_run_on_the_bridge(tmp_path):
    files = {"a.py": "import chainer, log", "log.py": "import tensorflow as tf\ntf.summary.FileWriter('.')"}
    found = plan(write(tmp_path, files), Gpus((card_named("RTX 3090"),))).selection.to_json()
    assert found["runtime"] == "Chainer computes on the CPU, since no stack gives it a GPU."
    assert not found["bridge"]


def test_keras_2_2_0_never_meets_tensorflow_1_15(tmp_path):
    write(tmp_path, {"a.py": "import keras"})
    words = ["detect", "--project", tmp_path, "--cuda", "10.0", "--packages", "keras==2.2.0", "--json"]
    found = invoke(*words).expect(0).json
    assert any(one.startswith("tensorflow==1.10") for one in found["packages"])
