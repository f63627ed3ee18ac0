# ruff: noqa: E501  (tables, with a case on each line)
import re
from datetime import date

import pytest
from support.cli import invoke

from dlstrata.doctor.failures import Context, explain
from dlstrata.doctor.rules import messages, options

TF_1 = {"python": "3.6.15", "tensorflow": "1.15.5", "keras": "2.2.4", "numpy": "1.19.5", "scipy": "1.5.4"}
THEANO = {"python": "3.6.15", "theano": "1.0.5", "keras": "2.2.4", "numpy": "1.19.5"}


def traceback(code, error, inside=None):
    frames = f'  File "/work/main.py", line 3, in <module>\n    {code}\n'
    if inside:
        frames += f'  File "/opt/lib/python3.6/site-packages/{inside[0]}", line 9, in {inside[1]}\n    pass\n'
    return f"Epoch 1/2\nTraceback (most recent call last):\n{frames}{error}\n"


def only(log, **facts):
    (failure,) = explain(log, Context(**facts))
    return failure


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("TypeError: ('Keyword argument not understood:', 'data_format')", "--packages keras==2.2.4"),
        ("IOError: Failed to interpret file 'weights.npz' as a pickle", "git lfs pull"),
        ("ImportError: Cannot load backend 'TkAgg' which requires the 'tk' interactive framework, as 'headless' is currently running", "--env MPLBACKEND=agg"),
        ("AttributeError: module 'tensorflow' has no attribute 'contrib'", "tensorflow 1.15.5, with `--cuda 10.0`"),
        ("ImportError: cannot import name Merge", "--packages keras==2.1.6"),
        ("ImportError: libGL.so.1: cannot open shared object file: No such file or directory", "--system libgl1"),
        ("UnicodeEncodeError: 'ascii' codec can't encode character '\\u2193' in position 0: ordinal not in range(128)", "--env LC_ALL=C.UTF-8"),
        ("AttributeError: module 'arviz' has no attribute 'geweke'", "--packages arviz==0.1"),
        ("ImportError: No module named 'cntk._cntk_py'", "`--cuda 10.0` for CNTK"),
        ("ValueError: Object arrays cannot be loaded when allow_pickle=False", "--packages numpy==1.16.2"),
        ("OSError: `pydot` failed to call GraphViz.Please install GraphViz and ensure that its executables are in the $PATH.", "--system graphviz"),
        ("AttributeError: module 'tensorflow' has no attribute 'scalar_summary'", "--packages tensorflow==0.12.1"),
        ("failed call to cuInit: CUDA_ERROR_NO_DEVICE: no CUDA-capable device is detected", "CUDA_VISIBLE_DEVICES"),
        ("nvidia-container-cli: initialization error: load library failed: libnvidia-ml.so.1: cannot open shared object file: no such file or directory: unknown.", "the NVIDIA driver"),
        ("ImportError: libpython3.7m.so.1.0: cannot open shared object file: No such file or directory", "--packages NAME"),
    ],
)  # fmt: skip
def test_the_lines_of_public_reports_are_explained(line, cure):
    assert cure in only(line).cure


def test_doctor_shows_a_derived_failure_like_any_other_and_cites_no_source(tmp_path):
    (tmp_path / "log").write_text("ModuleNotFoundError: No module named 'yaml'")
    assert "See:" not in invoke("doctor", "--log", tmp_path / "log").expect(0, "--packages pyyaml").out
    (failure,) = invoke("doctor", "--log", tmp_path / "log", "--json").expect(0).json["failures"]
    assert list(failure) == ["name", "cause", "cure", "source", "inferred"]


PY2, PY3 = "--stack cuda10.0-cudnn7-py27", "Python 3.6, with `--cuda 10.0`"
KINDS = [
    # Modules
    ("ImportError: No module named cv2", "--packages opencv-python-headless"),
    ("ModuleNotFoundError: No module named 'sklearn'", "--packages scikit-learn`"),
    (traceback("from google.protobuf import text_format", "ModuleNotFoundError: No module named 'google'"), "--packages protobuf"),
    (traceback("import tensorflow.contrib.slim as slim", "ModuleNotFoundError: No module named 'tensorflow'"), "--mode tensorflow-cpu"),
    ("ModuleNotFoundError: No module named 'pymc3'", "--extras pymc3"),
    ("ModuleNotFoundError: No module named 'cPickle'", PY2),
    ("ImportError: No module named cPickle", PY2),
    ("ModuleNotFoundError: No module named 'numba.decorators'", "--packages numba==0.48.0"),
    ("ModuleNotFoundError: No module named 'gym.monitoring'", "--packages gym==VERSION"),
    (traceback("import gym.spaces", "ModuleNotFoundError: No module named 'gym'"), "--packages gym`"),
    ("gym.error.DeprecatedEnv: Env Pendulum-v0 not found", "--packages gym==VERSION"),
    ("ImportError: No module named queue", PY3),
    (traceback("import urllib.request", "ImportError: No module named request"), PY3),
    ("ImportError: No module named enum", "--packages enum34"),
    ("ModuleNotFoundError: No module named 'caffe'", "port the code"),
    ("ModuleNotFoundError: No module named 'keras_contrib'", "git+https://github.com/keras-team/keras-contrib@"),
    ("ModuleNotFoundError: No module named 'sklearn.cross_validation'", "--packages scikit-learn==0.19.2"),
    ("ImportError: No module named cross_validation", "--packages scikit-learn==0.19.2"),
    (traceback("from tensorflow.contrib import rnn", "ImportError: No module named contrib"), "tensorflow 1.15.5"),
    ("ImportError: No module named cython_bbox", "--setup make"),
    ("ModuleNotFoundError: No module named 'my_helpers'", "--env PYTHONPATH=FOLDER"),
    # Libraries, headers and programs
    ("ImportError: libSM.so.6: cannot open shared object file: No such file or directory", "--system libsm6"),
    ("OSError: sndfile library not found", "--system libsndfile1"),
    ("ImportError: libgfortran.so.3: cannot open shared object file: No such file or directory", "--packages NAME==VERSION"),
    ("ImportError: libodd.so.2: cannot open shared object file: No such file or directory", "apt-file search libodd.so.2"),
    ("NotFoundError: ./ops/tf_sampling_so.so: cannot open shared object file: No such file or directory", "--setup make"),
    ("ImportError: libpython2.7.so.1.0: cannot open shared object file: No such file or directory", PY2),
    ("/usr/bin/ld: cannot find -lsndfile", "--system libsndfile1-dev"),
    ("src/a.c:29:10: fatal error: portaudio.h: No such file or directory", "--system portaudio19-dev"),
    ("sh: 1: wget: not found", "--system wget"),
    ("./get.sh: line 4: unzip: command not found", "--system unzip"),
    ("make: nvcc: Command not found", "--extras nvcc"),
    ("unable to execute 'swig': No such file or directory", "--system swig"),
    ("FileNotFoundError: [Errno 2] No such file or directory: 'ffprobe': 'ffprobe'", "--system ffmpeg"),
    (traceback("subprocess.call(['sox', name])", "OSError: [Errno 2] No such file or directory", ("subprocess.py", "_execute_child")), "--system sox"),
    ("audioread.exceptions.NoBackendError", "--system ffmpeg"),
    ("ImportError: dynamic module does not define module export function (PyInit_bbox)", "--setup make"),
    # Names and keywords
    ("AttributeError: module 'scipy.misc' has no attribute 'imread'", "--packages scipy==1.2.3"),
    ("ImportError: cannot import name 'imresize' from 'scipy.misc' (/opt/scipy/misc/__init__.py)", "--packages scipy==1.2.3"),
    (traceback("from scipy.misc import imsave", "ImportError: cannot import name 'imsave'"), "--packages scipy==1.2.3"),
    (traceback("image = misc.imread(path)", "AttributeError: 'module' object has no attribute 'imread'"), "--packages scipy==1.2.3"),
    (traceback("s = tf.histogram_summary('z', z)", "AttributeError: 'module' object has no attribute 'histogram_summary'"), "tensorflow==0.12.1"),
    ("AttributeError: module 'tensorflow._api.v1.nn' has no attribute 'seq2seq'", "tensorflow==0.12.1"),
    ("AttributeError: module 'tensorflow.python.ops.nn' has no attribute 'seq2seq'", "tensorflow==0.12.1"),
    ("AttributeError: module 'tensorflow_core._api.v2.train' has no attribute 'AdamOptimizer'", "tensorflow 1.15.5"),
    ("AttributeError: module 'tensorflow.python.training.training' has no attribute 'SummaryWriter'", "tensorflow==0.12.1"),
    ("AttributeError: module 'tensorflow._api.v1.random' has no attribute 'set_seed'", "--cuda 10.1"),
    ("AttributeError: module 'numpy' has no attribute 'float'.", "numpy 1.23.5, with `--cuda 11.8`"),
    ("AttributeError: module 'cv2' has no attribute 'cv'", "--packages opencv-python-headless==VERSION"),
    ("AttributeError: 'DataFrame' object has no attribute 'as_matrix'", "--packages pandas==0.25.3"),
    ("AttributeError: 'Dataset' object has no attribute 'value'", "--packages h5py==2.10.0"),
    ("TypeError: __init__() got an unexpected keyword argument 'n_iter'", "--packages scikit-learn=="),
    (traceback("cost = tf.nn.sigmoid_cross_entropy_with_logits(logits=a, targets=b)", "TypeError: sigmoid_cross_entropy_with_logits() got an unexpected keyword argument 'targets'"), "tensorflow==0.12.1"),
    ("TypeError: Unexpected keyword argument passed to optimizer: learning_rate", "--packages keras==2.3.1"),
    (traceback("load_model('a.h5')", "TypeError: ('Keyword argument not understood:', 'data_format')", ("keras/engine/topology.py", "from_config")), "load_weights"),
    ("AttributeError: module 'tensorflow.compat.v1' has no attribute 'contrib'", "tensorflow 1.15.5"),
    ("ModuleNotFoundError: No module named 'tensorflow.examples.tutorials'", "--cuda 10.0"),
    ("AttributeError: 'Graph' object has no attribute 'node'", "--packages networkx==2.3"),
    ("AttributeError: 'Rectangle' object has no property 'normed'", "--packages matplotlib==3.0.3"),
    # Behaviour
    ("TypeError: Expected int32, got list containing Tensors of type '_Message' instead.", "tensorflow==0.12.1"),
    ("ValueError: Only call `softmax_cross_entropy_with_logits` with named arguments (labels=..., logits=..., ...)", "tensorflow==0.12.1"),
    ("absl.flags._exceptions.IllegalFlagValueError: flag --train_size=inf: Expect argument to be a string or int", "tensorflow==1.4.1"),
    ("ValueError: Attempt to reuse RNNCell <BasicLSTMCell object> with a different variable scope than its first use.", "tensorflow==1.0.1"),
    ("RuntimeError: tf.placeholder() is not compatible with eager execution.", "--cuda 10.0"),
    ("TypeError: The `mode` argument of `BatchNormalization` no longer exists.", "keras==1.2.2"),
    (traceback("x = merge([a, b], mode='concat')", "TypeError: 'module' object is not callable"), "keras==2.1.6"),
    ("TypeError: 'numpy.float64' object cannot be interpreted as an index", "numpy==1.11.3"),
    ("ImportError: cannot import name '_validate_lengths' from 'numpy.lib.arraypad'", "scikit-image==0.14.5"),
    ("ValueError: Negative dimension size caused by subtracting 3 from 1 for 'Conv2D'", "--channels first"),
    # Another Python
    ("SyntaxError: Missing parentheses in call to 'print'", PY2),
    ('  File "a.py", line 2\n    except IOError, e:\n                  ^\nSyntaxError: invalid syntax', PY2),
    ("NameError: name 'xrange' is not defined", PY2),
    ("AttributeError: 'dict' object has no attribute 'iteritems'", PY2),
    ("TypeError: 'dict_keys' object is not subscriptable", PY2),
    (traceback("words = line.decode('utf8')", "AttributeError: 'str' object has no attribute 'decode'"), PY2),
    ('  File "a.py", line 2\n    print(f"{x}")\n               ^\nSyntaxError: invalid syntax', PY3),
    ("TypeError: super() takes at least 1 argument (0 given)", PY3),
    ("AttributeError: module 'time' has no attribute 'clock'", PY3),
    ("SyntaxError: future feature annotations is not defined", "--cuda 11.8"),
    # Saved files
    ("_pickle.UnpicklingError: invalid load key, 'v'.", "git lfs pull"),
    ("OSError: Unable to open file (file signature not found)", "git lfs pull"),
    (traceback("pickle.load(f)", "UnicodeDecodeError: 'ascii' codec can't decode byte 0x90 in position 0"), 'encoding="latin1"'),
    ("UnicodeDecodeError: 'ascii' codec can't decode byte 0x90 in position 614: ordinal not in range(128)", PY2),
    ("ValueError: unsupported pickle protocol: 3", PY3),
    ("AttributeError: 'str' object has no attribute 'decode'", "h5py==2.10.0"),
    (traceback("model.load_weights(p)", "AttributeError: 'str' object has no attribute 'decode'", ("keras/engine/saving.py", "load")), "h5py==2.10.0"),
    ("ValueError: Unknown layer: Functional", "--cuda 11.8"),
    ("ValueError: Unknown layer: Attention", "Pass Attention to load_model"),
    # The machine
    ("_tkinter.TclError: no display name and no $DISPLAY environment variable", "MPLBACKEND=agg"),
    ('pyglet.canvas.xlib.NoSuchDisplayException: Cannot connect to "None"', "xvfb-run"),
    ("urllib.error.URLError: <urlopen error [Errno -3] Temporary failure in name resolution>", "--network"),
    ("urllib.error.HTTPError: HTTP Error 403: Forbidden", "--mount"),
    ("LookupError:\n*****\n  Resource \x1b[93mpunkt\x1b[0m not found.\n  Please use the NLTK Downloader", "nltk.downloader punkt"),
    ("Epoch 1/5\nKilled\n", "more memory"),
    ("ResourceExhaustedError: OOM when allocating tensor with shape[64,512]", "batch size"),
]  # fmt: skip


@pytest.mark.parametrize(("log", "cure"), KINDS, ids=[log.strip().splitlines()[-1][:70] for log, _ in KINDS])
def test_each_kind_of_failure_names_its_cure(log, cure):
    assert cure in only(log).cure


@pytest.mark.parametrize(
    "log",
    [
        traceback("x = table['lr']", "KeyError: 'lr'"),
        traceback("print(data.patch_h)", "AttributeError: 'Data' object has no attribute 'patch_h'"),
        traceback("model.inputs", "AttributeError: 'Model' object has no attribute 'inputs'"),
        traceback("image.shape", "AttributeError: 'NoneType' object has no attribute 'shape'"),
        traceback("utils.imread(p)", "AttributeError: module 'utils' has no attribute 'imread'"),
        traceback("utils.imread(p)", "AttributeError: 'module' object has no attribute 'imread'"),
        traceback("from ops import Merge", "ImportError: cannot import name 'Merge'"),
        traceback("np.arrray(x)", "AttributeError: module 'numpy' has no attribute 'arrray'"),
        traceback("net = Net(n_iter=3)", "TypeError: __init__() got an unexpected keyword argument 'n_iter'"),
        "/lib/site-packages/lasagne/noise.py in __init__(self)\n---> 56 super().__init__(**kwargs)\nTypeError: __init__() got an unexpected keyword argument 'shared_axes'",
        traceback("trainer.fit(epochs=3)", "TypeError: fit() got an unexpected keyword argument 'epochs'"),
        traceback("open('data/train.csv')", "FileNotFoundError: [Errno 2] No such file or directory: 'data/train.csv'"),
        traceback("os.listdir('flac')", "FileNotFoundError: [Errno 2] No such file or directory: 'flac'"),
        traceback("load_model(p)", "OSError: Unable to open file (unable to open file: name = 'a.h5', errno = 2, error message = 'No such file or directory')"),
        traceback("raise ImportError('No module named cv2')", "ZeroDivisionError: division by zero"),
        '  File "a.py", line 2\n    if x = 1:\n         ^\nSyntaxError: invalid syntax',
        "a.py:3: UserWarning: module 'scipy.misc' has no attribute 'imread' from 1.2 on",
        "WARNING:tensorflow:From a.py:3: cannot import name 'Merge' in a later version",
        "W tensorflow/dso_loader.cc:55] Could not load 'libnvinfer.so.6'; dlerror: libnvinfer.so.6: cannot open shared object file",
        "E tensorflow/cuda_driver.cc:318] failed call to cuInit: CUDA_ERROR_NO_DEVICE\n" + traceback("x[0]", "IndexError: list index out of range"),
        "W tensorflow/dso_loader.cc:55] Could not load 'libcuda.so.1'; dlerror: libcuda.so.1: cannot open shared object file\n" + traceback("x[0]", "KeyError: 0"),
        "Skipping plots: No module named 'seaborn'\n" + traceback("x[0]", "IndexError: list index out of range"),
        "",
    ],
    ids=lambda log: log.strip().rpartition("\n")[2][:70],
)  # fmt: skip
def test_a_bug_of_the_code_or_a_warning_stays_unknown(log):
    assert explain(log) == explain(log, Context(versions=TF_1)) == []


def test_a_wrapped_line_is_read_whole():
    assert "libgl1" in only("ImportError: libGL.so.1: cannot open\nshared object file: No such file").cure


def test_failures_come_once_and_in_the_order_of_the_log():
    log = "sh: 1: wget: not found\n" * 3 + "Illegal instruction\nImportError: No module named yaml\n"
    assert [failure.name for failure in explain(log)] == [
        "missing-program",
        "illegal-instruction",
        "missing-module",
    ]


def test_an_import_that_was_handled_is_not_the_failure():
    log = traceback("import cPickle", "ModuleNotFoundError: No module named 'cPickle'")
    log += "\nDuring handling of the above exception, another exception occurred:\n\n"
    log += traceback("import dill", "ModuleNotFoundError: No module named 'dill'")
    assert only(log).cure == "Add `--packages dill`."


@pytest.mark.parametrize(("installed", "offered"), [("1.15.5", "1.14.0"), ("1.2.1", "1.4.1")])
def test_the_version_nearest_to_the_installed_one_is_offered(installed, offered):
    log = "AttributeError: module 'tensorflow.contrib' has no attribute 'gan'"
    failure = only(log, versions=TF_1 | {"tensorflow": installed})
    assert f"this run has {installed}" in failure.cause
    assert f"--packages tensorflow=={offered}" in failure.cure


@pytest.mark.parametrize(
    ("log", "versions"),
    [
        ("AttributeError: module 'tensorflow' has no attribute 'contrib'", {}),
        ("ValueError: Object arrays cannot be loaded when allow_pickle=False", {"numpy": "1.16.2"}),
        ("NameError: name 'xrange' is not defined", {"python": "2.7.15"}),
    ],
)
def test_what_is_installed_is_not_offered(log, versions):
    assert explain(log)
    assert explain(log, Context(versions=TF_1 | versions)) == []


def test_an_installed_package_that_lacks_a_module_needs_another_version():
    failure = only("ModuleNotFoundError: No module named 'gym.monitoring'", versions={"gym": "0.17.3"})
    assert "--packages gym==VERSION" in failure.cure


@pytest.mark.parametrize(("versions", "stack"), [(THEANO, "py27`"), (TF_1, "py27-tf1`")])
def test_python_2_code_gets_the_stack_of_its_framework(versions, stack):
    cure = only("NameError: name 'xrange' is not defined", versions=versions).cure
    assert re.findall(r"--stack cuda10.0-cudnn7-(\S+`)", cure) == [stack]


def test_a_doubtful_sign_of_python_2_does_not_count_in_recent_code():
    log = "TypeError: 'float' object cannot be interpreted as an integer"
    assert only(log, day=date(2016, 5, 1)).inferred
    assert explain(log, Context(day=date(2020, 5, 1))) == []


def test_the_projects_own_module_needs_no_package():
    log = "ModuleNotFoundError: No module named 'rl'"
    assert "`--workdir 'my code'`" in only(log, own_modules={"rl": "my code"}).cure
    log = traceback("from utils.bbox import overlaps", "ImportError: No module named bbox")
    failure = only(log, unbuilt={"utils.bbox": "make -C lib"}, own_modules={"utils": "lib"})
    assert failure.cure == "Add `--setup 'make -C lib'`."


@pytest.mark.parametrize("error", ["No module named 'utils.cython_bbox'", "cannot import name 'bbox'"])
def test_an_extension_is_known_by_its_source_file(error):
    assert only(f"ImportError: {error}", unbuilt={"bbox": "make"}).cure == "Add `--setup make`."


def test_an_old_release_brings_a_stack_on_which_it_can_run():
    versions = {"python": "3.9", "numpy": "1.23.5"}
    log = "ValueError: Object arrays cannot be loaded when allow_pickle=False"
    assert "`--cuda 10.1 --packages numpy==1.16.2`" in only(log, versions=versions).cure


def test_lfs_pointers_are_looked_for_only_when_a_file_was_unreadable():
    calls = []

    def pointers():
        calls.append(1)
        return ["data/a.zip", "models/weights.npz"]

    explain(traceback("x['a']", "KeyError: 'a'"), Context(lfs_pointers=pointers))
    assert not calls
    log = traceback(
        "numpy.load('weights.npz')",
        "ValueError: Cannot load file containing pickled data when allow_pickle=False",
    )
    failure = only(log, lfs_pointers=pointers)
    assert (failure.cause, failure.inferred) == (
        "A Git LFS pointer stands in place of models/weights.npz.",
        False,
    )
    assert only(log, lfs_pointers=list).name == "damaged-file"


@pytest.mark.parametrize("rule", messages.known(), ids=lambda rule: rule.name)
def test_each_message_can_be_worded(rule):
    assert re.compile(rule.near) and re.compile(rule.unless)
    assert bool(rule.package) == bool(rule.version) == bool(rule.works)
    if rule.version and rule.package != "python":
        assert options.for_package(rule.package, rule.version, Context())
    for says in rule.says:
        known = {"python2", *re.compile(says).groupindex, *(["option"] if rule.version else [])}
        assert set(re.findall(r"\{(\w*)\}", rule.cause + rule.cure)) <= known


def test_a_run_on_the_cpu_is_not_blamed_on_the_missing_card():
    log = "E cuda_driver.cc:300] failed call to cuInit: UNKNOWN ERROR (100)"
    assert explain(log)
    assert explain(log, Context({"tensorflow": "1.12.0"})) == []
