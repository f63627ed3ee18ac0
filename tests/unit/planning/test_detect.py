import os

import pytest
from support.cli import invoke
from support.projects import notebook, write
from support.saved import SAVED_AS

from dlstrata.gpus.cards import Gpus, card_named
from dlstrata.planning import inputs, planner
from dlstrata.planning.request import Request
from dlstrata.project import walk
from dlstrata.stacks import catalog

TF1 = "import tensorflow as tf\n\nnet = tf.contrib.slim\n"
KERAS = "from keras.layers import Dense\n"


@pytest.fixture
def found(tmp_path):
    def run(files, day=None, gpu=None, **options):
        gpus = Gpus((card_named(gpu),)) if gpu else Gpus()
        return planner.detect(inputs.read(Request(write(tmp_path, files, day), **options), gpus))

    return run


def said(result):
    return "\n".join(result["warnings"])


@pytest.mark.parametrize(
    ("files", "day", "stack", "backend"),
    [
        ({"a.py": TF1, "requirements.txt": "tensorflow>=1.11"}, "2022-01-01", "cuda10.0-cudnn7", "tensorflow"),
        ({"a.py": TF1, "requirements.txt": "tensorflow==2.14"}, None, "cuda9.2-cudnn7", "tensorflow"),
        ({"a.py": TF1, "requirements.txt": "tensorflow-gpu==1.15.0"}, "2017-01-01", "cuda10.0-cudnn7", "tensorflow"),
        ({"a.py": "import tensorflow as tf  # tf.contrib\n'''\ntf.Session\n'''\ntf.random.set_seed(1)"}, "2020-03-01", "cuda10.1-cudnn7", "tensorflow"),
        ({"a.py": "import tensorflow.compat.v1 as tf\ntf.Session()"}, "2022-03-01", "cuda11.8-cudnn8", "tensorflow"),
        ({"a.py": "from keras import ops"}, None, "cuda12.9-cudnn9", "tensorflow"),
        ({"a.py": "import theano\nprint 'x'"}, None, "cuda10.0-cudnn7-py27", "theano"),
        ({"a.py": "import theano, util", "util.py": "import cPickle"}, None, "cuda10.0-cudnn7-py27", "theano"),
        ({"a.py": "import theano\ntry:\n  import cPickle\nexcept ImportError: pass"}, None, "cuda9.2-cudnn7", "theano"),
        ({"a.py": "from keras import initializations\nimport theano"}, None, "cuda10.0-cudnn7-py27", "theano"),
        ({"a.py": KERAS}, "2016-03-01", "cuda10.0-cudnn7-py27", "theano"),
        ({"a.py": KERAS, ".keras/keras.json": '{"Backend": "CNTK"}'}, None, "cuda9.2-cudnn7", "cntk"),
        ({"a.py": "os.environ['KERAS_BACKEND'] = 'theano'\n" + KERAS, "keras.json": '{"backend": "cntk"}'}, None, "cuda9.2-cudnn7", "theano"),
        ({"a.py": "# os.environ['KERAS_BACKEND'] = 'theano'\n" + KERAS}, None, "cuda9.2-cudnn7", "tensorflow"),
        ({"a.py": KERAS, "README.md": "Run `KERAS_BACKEND=theano python a.py`"}, None, "cuda9.2-cudnn7", "theano"),
        ({"a.py": KERAS, "environment.yml": "dependencies:\n- tensorflow=2.2.0=mkl_py37h_0"}, None, "cuda10.1-cudnn7", "tensorflow"),
        ({"a.py": "import theano\nif (n := 1): pass"}, None, "cuda11.8-cudnn8", "theano"),
        ({"a.ipynb": notebook("%%bash\nprint x", "!ls `pwd`\n%tensorflow_version 1.x\nimport tensorflow")}, "2020-08-01", "cuda10.0-cudnn7", "tensorflow"),
    ],
)  # fmt: skip
def test_the_stack_and_the_backend(found, files, day, stack, backend):
    result = found(files, day)
    assert (result["stack"], result["backend"]) == (stack, backend)


def test_evidence_has_the_file_and_the_line(found):
    text = notebook("import os", TF1)
    line = next(n for n, row in enumerate(text.split("\n"), 1) if "slim" in row)
    assert {"file": "n b/é.ipynb", "line": line, "text": "tensorflow.contrib"} in found(
        {"n b/é.ipynb": text}
    )["evidence"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"t.py": "from lib import ops", "lib/__init__.py": "", "lib/ops.py": "from theano.sandbox.cuda import blas", "lib/x.py": "import theano", "lib/y.py": "import theano"}, "lib/ops.py:1 (theano.sandbox.cuda) needs theano<0.10"),
        ({"t.py": "from keras import ops\nrun('nvcc ' + flags)"}, "t.py:2 (runs nvcc) needs nvcc"),
        ({"t.py": "import theano\nrun('nvcc ' + flags)"}, "t.py:2 (runs nvcc) needs nvcc"),
        ({"t.py": "import cntk\nprint 'x'"}, "needs python<3"),
        ({"t.py": "import mxnet"}, "no stack has MXNet"),
        ({"t.py": "import os"}, "No file imports Theano"),
    ],
)  # fmt: skip
def test_what_no_stack_serves_is_said_plainly(found, files, message):
    result = found(files)
    assert result["stack"] is None
    assert message in said(result)


def test_a_stray_script_is_a_warning_and_the_script_that_runs_decides(found):
    files = {"a.py": TF1, "b.py": TF1, "old.py": "import theano\nprint 'x'"}
    assert "Some files cannot run on cuda9.2-cudnn7. old.py:2" in said(found(files))
    assert found(files, command=["python", "old.py"])["stack"] == "cuda10.0-cudnn7-py27"


def test_the_gpu_counts_but_not_against_the_code(found):
    result = found({"a.py": "import theano\nprint 'x'"}, gpu="RTX 3090")
    assert result["stack"] == "cuda11.8-cudnn8-py27"
    assert found({"a.py": TF1}, gpu="RTX 2080")["stack"] == "cuda10.0-cudnn7"
    assert "Only the CPU can run this code correctly" in said(found({"a.py": "import cntk"}, gpu="RTX 3090"))
    assert found({"a.py": "import theano\nprint 'x'"}, gpu="RTX 5090")["stack"] == "cuda12.9-cudnn9-py27"


OLD = TF1 + "print 'x'"
OP = {"a.py": TF1 + "tf.load_op_library('op.so')", "ops/op.cu.cc": ""}


@pytest.mark.parametrize(
    ("files", "options", "stack", "runtime"),
    [
        ({"a.py": TF1}, {}, "cuda9.2-cudnn7", "1.12.0 itself computes, on the CPU"),
        ({"a.py": TF1}, {"gpu": "RTX 2080"}, "cuda10.0-cudnn7", "1.15.5 itself computes, on RTX 2080"),
        ({"a.py": TF1}, {"gpu": "RTX 4090"}, "cuda11.8-cudnn8-tf1", "cannot safely use RTX 4090. For TensorFlow 1.15.5 alone: --stack cuda10.0-cudnn7"),
        ({"a.py": TF1}, {"gpu": "RTX 5090"}, "cuda12.9-cudnn9-tf1", "the kernels of TensorFlow 2.20.0"),
        ({"a.py": TF1}, {"gpu": "RTX 4090", "mode": "tensorflow-cpu"}, "cuda9.2-cudnn7", "itself computes, on the CPU"),
        ({"a.py": KERAS}, {"gpu": "H100", "day": "2018-05-01"}, "cuda11.8-cudnn8-tf1", "through the bridge"),
        ({"a.py": OLD}, {}, "cuda10.0-cudnn7-py27-tf1", "1.15.0 itself computes"),
        ({"a.py": OLD}, {"gpu": "A100"}, "cuda11.8-cudnn8-py27-tf1", "alone: --stack cuda10.0-cudnn7-py27-tf1"),
        ({"a.py": OLD}, {"gpu": "RTX 5090"}, "cuda12.9-cudnn9-py27-tf1", "through the bridge"),
        ({"a.py": TF1, "b.py": TF1, "c.py": OLD}, {}, "cuda9.2-cudnn7", "itself"),
        ({"a.py": TF1, "b.py": TF1, "c.py": OLD}, {"command": ["python", "c.py"]}, "cuda10.0-cudnn7-py27-tf1", "itself"),
        ({"a.py": OLD, "b.py": OLD, "c.py": TF1}, {"command": ["python", "c.py"]}, "cuda10.0-cudnn7-py27-tf1", "itself"),
        ({"a.py": TF1, "environment.yml": "dependencies:\n- python=2.7"}, {}, "cuda10.0-cudnn7-py27-tf1", "itself"),
        (OP, {"gpu": "RTX 2080"}, "cuda12.9-cudnn9-tf1", "since only that stack has nvcc"),
        ({"a.py": TF1 + "run('nvcc ' + flags)"}, {}, "cuda12.9-cudnn9-tf1", "since only that stack has nvcc"),
        ({"a.py": TF1}, {"extras": "NVCC"}, "cuda12.9-cudnn9-tf1", "since only that stack has nvcc"),
        ({"a.py": OP["a.py"]}, {}, "cuda9.2-cudnn7", "itself"),
        ({"a.py": TF1}, {"stack": catalog.by_name("cuda11.8-cudnn8-tf1")}, "cuda11.8-cudnn8-tf1", "the kernels of TensorFlow 2.14.0."),
        ({"a.py": TF1}, {"stack": catalog.by_name("cuda10.0-cudnn7"), "gpu": "H100"}, "cuda10.0-cudnn7", "on the CPU"),
    ],
)  # fmt: skip
def test_tensorflow_1_gets_the_bridge_only_where_it_needs_it(found, files, options, stack, runtime):
    result = found(files, **options)
    assert (result["stack"], result["bridge"]) == (stack, "through the bridge" in result["runtime"])
    assert runtime in result["runtime"]
    assert result["extras"] == (["nvcc"] if "nvcc" in runtime else [])


def test_eager_tensorflow_1_is_not_promised_a_new_card(found):
    result = found({"a.py": TF1 + "tf.enable_eager_execution()"}, gpu="RTX 4090")
    assert not result["bridge"]
    assert "Only the CPU" in said(result)
    assert "the eager execution of a.py:4" in said(result)


def test_tensorflow_2_code_stays_on_tensorflow_2(found):
    result = found({"a.py": "import tensorflow as tf\ntf.keras.Model"}, "2023-01-01", gpu="RTX 4090")
    assert (result["stack"], result["runtime"]) == ("cuda11.8-cudnn8", None)


def test_packages(found):
    code = (
        "import keras, sklearn.svm, networkx, helpers, strange, tqdm, odd\ntry:\n  import cv2\nexcept: pass"
    )
    result = found(
        {
            "a.py": code,
            "lib/helpers.py": "",
            "requirements.txt": "networkx==2.2\nsix==1.10\nxlrd\npywin32\ncolorama; sys_platform == 'win32'\n"
            "-e git+https://example.invalid/a/b.git@abc123#egg=thing\n./wheels/own-1.0-py3-none-any.whl",
            "setup.py": "NEEDS = ['networkx>=2.3',  # 'no'\n]\nsetup(install_requires=NEEDS)",
            "requirements-dev.txt": "black",
            "README.md": "pip install -U odd==1.5 and then run it",
        }
    )
    assert sorted(result["packages"]) == [
        "networkx==2.2",
        "odd==1.5",
        "own @ wheels/own-1.0-py3-none-any.whl",
        "scikit-learn",
        "thing @ https://example.invalid/a/b.git@abc123",
        "tqdm",
        "xlrd",
    ]
    for phrase in (
        "conflicts with setup.py:1",
        "the stack has six 1.16",
        "provides a.py:1 (import strange).",
    ):
        assert phrase in said(result)


def test_of_a_windows_export_only_what_is_imported_is_taken(found):
    export = "name: x\ndependencies:\n  - vc=14=0\n  - pandas=0.23.4=py36h830ac7b_0\n  - qt=5.9\n  - pip:\n    - toolz==0.9\n"
    result = found(
        {"a.py": "import theano, pandas, pymc3 as pm", "env_win.yml": SAVED_AS["powershell"](export)}
    )
    assert (result["packages"], result["extras"]) == (
        ["pandas==0.23.4", "toolz==0.9", "matplotlib", "arviz<0.7"],
        ["pymc3"],
    )


def test_lasagne_comes_from_git_where_the_release_is_too_old(found):
    assert found({"a.py": "import lasagne"})["packages"] == ["lasagne"]
    assert "@5d3c63c" in found({"a.py": "from lasagne.layers import batch_norm"})["packages"][0]


def test_what_is_not_the_projects_code_is_skipped(found, tmp_path, monkeypatch):
    monkeypatch.setattr(walk, "DATA_ENTRIES", 20)
    stray = "import torch\n"
    files = {"a.py": "# 训练\n".encode("gbk") + TF1.encode(), "big.py": stray * 100_000, "bad.ipynb": "[1]"}
    files |= {"env/pyvenv.cfg": "", "env/x.py": stray, ".git/x.py": stray, "data/z/x.py": stray}
    files |= {f"data/{n // 10}/{n}.jpg": "" for n in range(40)}
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "self.py").symlink_to("self.py")
    os.mkfifo(tmp_path / "pipe.py")
    (warning,) = found(files)["warnings"]
    assert warning.startswith("Not read: big.py (too large), data/ (data), bad.ipynb (")


def test_the_task_executes_nothing_and_writes_nothing(tmp_path):
    trap = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    project = write(
        tmp_path / "my project", {"setup.py": trap, "conftest.py": trap, "a.py": trap + TF1}, "2018-11-11"
    )
    before = sorted((path, path.stat().st_mtime_ns) for path in tmp_path.rglob("*"))
    result = invoke("detect", "--project", project, "--json").expect(0).json
    assert {"stack", "backend", "packages", "evidence", "warnings"} <= result.keys()
    assert sorted((path, path.stat().st_mtime_ns) for path in tmp_path.rglob("*")) == before
    invoke("detect", "--project", project / "a.py").expect(2, "is not a folder")
    invoke("detect", "--project", project / ".git").expect(3, "stack:    none")


def test_lasagnes_lstm_gets_the_peepholes_that_its_author_had(found):
    code = {"a.py": "import lasagne\nlasagne.layers.LSTMLayer(x, 1)"}
    assert "@5d3c63c" in found(code)["packages"][0]
    assert found(code | {"requirements.txt": "Lasagne"})["packages"] == ["lasagne"]
