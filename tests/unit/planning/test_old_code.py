"""The plan bends to the code: its versions, its Python, its packages and its tools."""

import pytest
from support.moved import MATRIX
from support.projects import write

from dlstrata.ecosystem import compatibility
from dlstrata.errors import BadInput
from dlstrata.gpus.cards import Gpus, card_named
from dlstrata.planning import inputs, planner
from dlstrata.planning.request import Request
from dlstrata.project import lfs
from dlstrata.stacks import catalog, lockfile

TF = "import tensorflow as tf\ntf.Session()\n"
MAIN = ["python", "main.py"]


@pytest.fixture
def plan(tmp_path):
    def make(files, day=None, gpu=None, folder="project", command=MAIN, **options):
        files = {"main.py": files} if isinstance(files, str) else files
        request = Request(write(tmp_path / folder, files, day), command, **options)
        return planner.make(inputs.read(request, Gpus((card_named(gpu),)) if gpu else Gpus()))

    return make


def packages(made):
    return " ".join(made.selection.to_json()["packages"])


@pytest.mark.parametrize(
    ("files", "options", "expected"),
    [
        # A name, a keyword or an idiom.
        ("import keras, scipy.misc\nscipy.misc.imread('a')", {}, "scipy==1.2.3 pillow"),
        ("from keras.datasets import imdb", {}, "numpy==1.16.2"),
        ("from keras.layers import Merge", {}, "keras==2.1.6"),
        ("from keras.layers import *\nmerge([a, b])", {}, "keras==2.1.6"),
        ("from keras import initializations\nimport tensorflow", {}, "keras==1.2.2"),
        (TF + "tf.pack([1])", {}, "tensorflow==0.12.1 keras==1.2.2"),
        (TF + "tf.concat(1, parts)", {}, "tensorflow==0.12.1 keras==1.2.2"),
        (TF + "tf.nn.softmax_cross_entropy_with_logits(a, b)", {}, "tensorflow==0.12.1 keras==1.2.2"),
        (TF + "tf.reduce_sum(x, reduction_indices=1)\ntf.concat([a, b], 1)", {}, ""),
        (TF + "FLAGS = tf.flags.FLAGS\nFLAGS.width = 3", {}, "tensorflow==1.4.1 keras==2.1.2"),
        (TF + "tf.flags.DEFINE_integer('width', 1, '')\ntf.flags.FLAGS.width = 3", {}, ""),
        (TF + "tf.flags.DEFINE_integer(flag_name   = 'width')\ntf.flags.FLAGS.width = 3", {}, ""),
        ("import theano\nfrom sklearn.cross_validation import KFold", {}, "scikit-learn<0.20"),
        ("import theano, pandas\ntable.ix[0]", {}, "pandas<1.0"),
        ("import theano, pathlib\nprint 1", {}, "pathlib"),
        ("import theano, dataclasses, pathlib", {}, "dataclasses"),
        (TF + "import tensorflow.keras", {"day": "2017-12-01"}, "tensorflow==1.9.0"),
        # Code that adapts, or that nothing reaches, demands nothing.
        (TF + "try:\n    stack = tf.stack\nexcept AttributeError:\n    stack = tf.pack", {}, ""),
        (TF + "if tf.__version__ < '1':\n    tf.pack(x)\nelse:\n    tf.stack(x)", {}, ""),
        (TF + "def debug(w):\n    tf.histogram_summary('w', w)", {}, ""),
        (TF + "class Net(object):\n    def old(self):\n        tf.pack(1)\nNet()", {}, ""),
        ({"main.py": TF + "import lib", "lib.py": TF + "if __name__ == '__main__':\n    tf.pack(1)"}, {}, ""),
        ({"main.py": TF + "from lib import a, b\na()", "lib.py": TF + "def a(): pass\ndef b(): tf.pack(1)"}, {}, ""),
        # But it is followed through calls, late imports and computed names.
        ({"main.py": TF + "from lib import a\na()", "lib.py": TF + "def a(): b()\ndef b(): tf.pack(1)"}, {}, "tensorflow==0.12.1 keras==1.2.2"),
        ({"main.py": TF + "def go():\n    import lib\ngo()", "lib.py": TF + "tf.pack(1)"}, {}, "tensorflow==0.12.1 keras==1.2.2"),
        ({"main.py": TF + "import_module(option('net'))", "models/net.py": TF + "tf.pack(1)"}, {}, "tensorflow==0.12.1 keras==1.2.2"),
        # The date.
        (TF, {"day": "2017-03-01"}, "tensorflow==1.0.1 keras==1.2.2"),
        (TF, {"day": "2018-06-01"}, ""),
        ("import keras", {"day": "2018-03-01"}, "keras==2.1.6"),
        ("import theano", {"day": "2016-03-01"}, "numpy==1.11.3 scipy==1.2.3 h5py==2.8.0"),
        ("import theano, sklearn", {"day": "2017-03-01"}, "scipy==1.2.3 scikit-learn"),
        ("import pymc3", {"day": "2018-04-01"}, "pymc3==3.3 scipy==1.2.3 matplotlib"),
        # Declarations, which the code outweighs, and the user, who outweighs both.
        ({"main.py": "import keras", "requirements.txt": "Keras==2.0.9\nscipy==1.1.0"}, {}, "keras==2.0.9 scipy==1.1.0"),
        ({"main.py": TF, "requirements.txt": "tensorflow-gpu==1.8.0"}, {}, "tensorflow==1.8.0"),
        ({"main.py": TF + "tf.pack(1)", "requirements.txt": "tensorflow==1.15.2"}, {}, "tensorflow==0.12.1 keras==1.2.2"),
        ({"main.py": TF, "README.md": "- TensorFlow 1.0.1"}, {"day": "2018-06-01"}, "tensorflow==1.0.1 keras==2.1.2"),
        ({"main.py": TF, "README.md": "- TensorFlow 1.0.1"}, {"day": "2019-06-01"}, ""),
        ({"main.py": TF, "other/a.py": TF, "other/requirements.txt": "tensorflow==1.8\ntoolz"}, {}, ""),
        ("from keras.layers import Merge", {"packages": ["keras==2.1.3"]}, "keras==2.1.3"),
        ("from keras.layers import Merge", {"packages": ["keras<2.1"]}, "keras==2.0.8"),
        ("import keras", {"day": "2018-03-01", "without": ["keras"]}, ""),
    ],
)  # fmt: skip
def test_the_versions(plan, files, options, expected):
    assert packages(plan(files, **options)) == expected


@pytest.mark.parametrize(
    ("files", "gpu", "stack", "moved"),
    [
        ({"main.py": TF, "requirements.txt": "tensorflow==1.2"}, "RTX 4090", "cuda11.8-cudnn8-tf1", ""),
        ("from keras import initializations\n" + TF, "RTX 5090", "cuda12.9-cudnn9-tf1", "keras==1.2.2"),
        ({"main.py": TF, "requirements.txt": "tensorflow==1.8"}, "GTX 1080", "cuda9.2-cudnn7", "tensorflow-gpu==1.8.0"),
        ({"main.py": TF, "requirements.txt": "tensorflow==1.14"}, "RTX 2080", "cuda10.0-cudnn7", "tensorflow-gpu==1.14.0"),
        ("import theano, scipy.misc\nscipy.misc.imsave", "RTX 4090", "cuda11.8-cudnn8-tf1", "scipy==1.2.3 pillow"),
    ],
)  # fmt: skip
def test_the_gpu_is_kept_wherever_the_code_allows(plan, files, gpu, stack, moved):
    made = plan(files, gpu=gpu)
    assert (made.selection.image.file.stack.name, packages(made)) == (stack, moved)
    assert "Only the CPU" not in "".join(made.selection.warnings)


def test_the_date_does_not_cost_the_gpu_but_the_code_does(plan):
    assert "tensorflow" not in packages(plan(TF, "2017-03-01", "RTX 4090", folder="dated"))
    made = plan(TF + "tf.pack(1)", gpu="RTX 4090")
    assert "main.py:3 (tensorflow.pack) calls for TensorFlow 0.12.1" in "".join(made.selection.warnings)
    assert made.selection.runtime == "TensorFlow 0.12.1 itself computes, on the CPU."


@pytest.mark.parametrize("code", ["import theano\nprint(1)", "import theano\nprint 1"])
@pytest.mark.parametrize("declared", ["", "numpy==1.13.3"])
def test_an_old_numpy_does_not_cost_theano_the_gpu_unless_the_user_asks(plan, code, declared):
    files, day = {"main.py": code, "requirements.txt": declared}, "2016-06-01"
    old = declared or "numpy==1.11.3"
    assert old in packages(plan(files, day, folder="cpu"))
    assert old in packages(plan(files, day, "RTX 4090", mode="theano-cpu", folder="off"))
    assert packages(plan(files, day, "RTX 4090", folder="card")) == "numpy==1.16.2"
    assert packages(plan(files, day, mode="theano-gpu", folder="mode")) == "numpy==1.16.2"
    made = plan(files, day, "RTX 4090", packages=["numpy==1.11.3"])
    assert "calls for NumPy 1.11.3, too old for Theano's GPU back end" in "".join(made.selection.warnings)


def test_a_version_outside_the_tested_range_is_refused_with_that_range(plan):
    with pytest.raises(BadInput, match=r"numpy==1\.9: .* only within >=1\.11,<1\.20"):
        plan("import theano", packages=["numpy==1.9"], stack=catalog.by_version("9.2", None))


def test_every_release_that_may_be_chosen_is_verified():
    tested = {tuple(pair.split("=")) for _, _, releases in MATRIX for pair in releases.split()}
    for stack in {stack for stack, _, _ in MATRIX}:
        tested |= {
            (n, p.version) for n, p in lockfile.importable(catalog.by_name(stack).lock().packages).items()
        }
    assert {(name, v) for name, versions in compatibility.RELEASES.items() for v in versions} <= tested


def test_an_import_for_one_keras_backend_does_not_choose_it(plan):
    assert (
        plan("import keras\nif keras.backend.backend() == 'theano':\n    import theano").selection.backend
        == "tensorflow"
    )


def test_doubtful_code_runs_with_a_warning(plan):
    made = plan(TF + "tf.pack(1)\ntf.random.set_seed(1)")
    assert "The command may fail" in made.selection.warnings[0]


@pytest.mark.parametrize(
    ("files", "command", "python"),
    [
        ({"main.py": "import theano\nd.iteritems()"}, MAIN, "2.7"),
        ({"main.py": "import theano\nx = range(9)\nrandom.shuffle(x)"}, MAIN, "2.7"),
        ({"main.py": "import theano, lib.a", "lib/__init__.py": "", "lib/a.py": "import b", "lib/b.py": ""}, MAIN, "2.7"),
        ({"main.py": "import theano, six\nsix.iteritems(d)"}, MAIN, "3.6"),
        ({"main.py": "import theano\nprint(1, end='')", "old.py": "import theano\nprint 1"}, MAIN, "3.6"),
        ({"main.py": "import theano"}, ["python2", "main.py"], "2.7"),
        ({"go.sh": "python old.py", "old.py": TF + "print 1", "a.py": TF + "f''", "b.py": TF + "f''"}, ["sh", "go.sh"], "2.7"),
    ],
)  # fmt: skip
def test_the_python(plan, files, command, python):
    assert plan(files, command=command).selection.image.file.stack.python == python


def test_early_code_that_divides_as_python_2_does_gets_it(plan):
    code = "from __future__ import print_function\nimport theano\nhalf = len(names) / 2"
    assert plan(code, "2017-05-01").selection.image.file.stack.python == "2.7"
    assert plan(code, "2019-05-01", folder="later").selection.image.file.stack.python == "3.6"


def test_markers_extras_and_backports(plan):
    listed = "futures==3.2.0\nnetworkx==2.2; python_version < '3'\nnetworkx[lxml]==2.4; python_version >= '3'"
    made = plan({"main.py": "import theano", "requirements.txt": listed})
    assert packages(made) == "networkx[lxml]==2.4"
    assert "Python 3.6 has its own: requirements.txt:1 (futures==3.2.0)" in made.selection.warnings[0]


def test_only_the_started_code_brings_packages(plan):
    files = {"main.py": "import theano, pyDOE", "other.py": "import thing, seaborn"}
    made = plan(files | {"requirements.txt": "git+https://example.invalid/a/thing@v1"})
    assert packages(made) == "pydoe"
    assert "only other scripts import it" in made.selection.warnings[0]


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": "setup(name='tqdm')", "python/tqdm/__init__.py": "", "requirements.txt": "tqdm"},
        {"__init__.py": "", "README.md": "pip install tqdm"},
        {"lib/tqdm.py": ""},
    ],
)
def test_the_project_itself_is_never_installed(plan, files):
    made = plan({"main.py": "import theano, tqdm", **files}, folder="tqdm")
    assert packages(made) == ""
    assert ("/project/tqdm" in [target for _, target, _ in made.container.mounts]) == ("__init__.py" in files)


def test_system_packages(plan):
    files = {
        "main.py": "import theano, os\nos.system('sox a b')",
        "apt.txt": "libsndfile1",
        "Dockerfile": "RUN apt-get install -y ffmpeg python3-pip wget libhdf5-dev",
    }
    made = plan(files, system=["Graphviz"])
    assert sorted(made.selection.to_json()["system"]) == ["ffmpeg", "graphviz", "libsndfile1", "sox"]
    assert all(name in made.selection.warnings[0] for name in ("python3-pip", "wget", "libhdf5-dev"))
    assert sorted(plan(files, without=["ffmpeg", "sox"]).selection.to_json()["system"]) == ["libsndfile1"]


def test_a_project_with_an_extension_gets_the_tools_and_is_told_how_to_build_it(plan):
    made = plan(
        {"main.py": TF + "import nms", "lib/nms.pyx": "", "lib/Makefile": "all:\n\tpython setup.py build_ext"}
    )
    assert (made.selection.compiler, made.selection.to_json()["system"], packages(made)) == (
        True,
        ["make"],
        "cython",
    )
    assert (made.unbuilt, made.selection.warnings) == ({"nms": "cd lib && make"}, ())
    assert not plan(TF, folder="plain").selection.compiler


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"system": ["a; rm"]}, "is not the name of a Debian package"),
        ({"ports": ["0"]}, "from 1 to 65535"),
        ({"ports": ["80:x"]}, "is not PORT or HOST_PORT:PORT"),
        ({"setup": [" "]}, "needs a shell command"),
    ],
)
def test_bad_options(plan, options, message):
    with pytest.raises(BadInput, match=message):
        plan(TF, **options)


def test_git_lfs_pointers_are_found(tmp_path):
    write(tmp_path, {"a/w.npz": "version https://git-lfs.github.com/spec/v1\n", "b.npz": "PK"})
    assert lfs.pointers(tmp_path) == ["a/w.npz"]
