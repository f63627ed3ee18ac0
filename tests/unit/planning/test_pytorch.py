"""Which PyTorch a project gets, and which release's behaviour."""

import pytest
from support.projects import write

from dlstrata.ecosystem import compatibility, pytorch
from dlstrata.errors import BadInput
from dlstrata.gpus import support
from dlstrata.gpus.cards import Gpus, card_named
from dlstrata.planning import inputs, planner
from dlstrata.planning.request import Request
from dlstrata.stacks import catalog

TORCH = "import torch\nimport torch.nn.functional as F\n"
VISION = TORCH + "import torchvision\n"
LOGGER = "import tensorflow as tf\nwriter = tf.summary.FileWriter('logs')\n"
KERAS = "import keras\nkeras.models.Sequential().fit(x)\n"


@pytest.fixture
def read(tmp_path):
    def run(files, day=None, gpu=None, driver=None, **options):
        gpus = Gpus((card_named(gpu),), driver=driver) if gpu else Gpus()
        files = {"train.py": files} if isinstance(files, str) else files
        return inputs.read(Request(write(tmp_path, files, day), **options), gpus)

    return run


@pytest.fixture
def found(read):
    return lambda *given, **options: planner.detect(read(*given, **options))


def chosen(result):
    return result["stack"], result["pytorch"]["version"], result["pytorch"]["behaves_as"]


@pytest.mark.parametrize(
    ("files", "day", "release"),
    [
        ({"a.py": TORCH}, None, "1.0"),
        ({"a.py": TORCH}, "2017-09-01", "0.2"),
        ({"a.py": TORCH}, "2018-06-01", "0.4.0"),
        ({"a.py": TORCH}, "2018-09-01", "0.4"),
        ({"a.py": TORCH, "requirements.txt": "torch==0.4.0"}, "2019-12-01", "0.4.0"),
        ({"a.py": TORCH}, "2019-12-01", "1.2"),
        ({"a.py": TORCH}, "2020-05-22", "1.4"),
        ({"a.py": TORCH}, "2021-02-01", "1.7"),
        ({"a.py": TORCH + "print(loss.data[0])"}, "2020-01-01", "0.4"),
        ({"a.py": TORCH + "x = Variable(x, volatile=True)"}, "2019-08-15", "0.3"),
        ({"a.py": TORCH + "x = Variable(x, volatile=True)\ntorch.no_grad()"}, "2019-08-15", "1.1"),
        ({"a.py": TORCH + "torch.no_grad()"}, "2017-09-01", "0.4.0"),
        ({"a.py": TORCH + "torch.nn.Flatten()", "requirements.txt": "torch==1.0.1"}, "2019-02-01", "1.2"),
        ({"a.py": TORCH + "print(loss.data[0])", "requirements.txt": "torch==1.4.0"}, None, "1.4"),
        ({"a.py": TORCH, "requirements.txt": "torch==1.3.0+cu100"}, "2021-02-01", "1.3"),
        ({"a.py": TORCH, "requirements.txt": "torch==0.4.1.post2"}, "2021-02-01", "0.4"),
        ({"a.py": TORCH, "requirements.txt": "torch==2.11.0"}, None, "2.8"),
        ({"a.py": TORCH, "requirements.txt": "torch>=0.4"}, "2019-08-15", "1.1"),
        ({"a.py": TORCH, "requirements.txt": "torch<=1.2"}, "2021-02-01", "1.2"),
        ({"a.py": VISION, "requirements.txt": "torchvision==0.4.0"}, "2021-02-01", "1.2"),
        ({"a.py": VISION, "requirements.txt": "torchvision==0.2.1"}, "2019-12-01", "1.2"),
        ({"a.py": TORCH, "requirements.txt": "http://download.pytorch.org/whl/cu80/torch-0.3.1-cp36-cp36m-linux_x86_64.whl"}, None, "0.3"),
        ({"a.py": TORCH, "environment.yml": "dependencies:\n- pytorch=0.4.1=py36_cuda9.0"}, None, "0.4"),
        ({"a.py": TORCH, "Dockerfile": "FROM pytorch/pytorch:1.1.0-cuda10.0-cudnn7.5-devel"}, None, "1.1"),
        ({"a.py": TORCH, "README.md": "## Requirements\n- PyTorch 0.3.1\n"}, "2019-08-15", "0.3"),
        ({"a.py": TORCH, "README.md": "This is a PyTorch(0.4.1) implementation of a segmenter."}, "2019-12-01", "0.4"),
        ({"a.py": TORCH, "README.md": "```\ntqdm              4.28.1\ntorch             1.1.0\n```"}, "2021-02-01", "1.1"),
        ({"a.py": TORCH, "README.md": "This code was written with PyTorch<0.4, long ago."}, "2019-12-01", "0.3"),
        ({"a.py": TORCH, "README.md": "Python >= 3.5.5, PyTorch == 0.3.1, torchvision == 0.2.0"}, "2019-12-01", "0.3"),
        ({"a.py": TORCH, "README.md": "- PyTorch 0.4 or 1.0"}, "2021-02-01", "1.0"),
        ({"a.py": TORCH, "README.md": "Tested with PyTorch 1.1. Other versions may not work."}, "2021-02-01", "1.1"),
        ({"a.py": TORCH, "README.md": "* torch 1.1.0 (will not work with 1.2)"}, "2021-02-01", "1.1"),
        ({"a.py": TORCH, "README.md": "* PyTorch 1.1 (not supported)"}, "2021-02-01", "1.7"),
        ({"a.py": TORCH, "README.md": "- PyTorch (tested on 1.1.0)"}, "2021-02-01", "1.1"),
        ({"a.py": TORCH, "README.md": "It is tested with pytorch-1.0."}, "2021-02-01", "1.0"),
        ({"a.py": TORCH, "environment.yml": "dependencies:\n- pytorch-cpu=1.1.0"}, "2021-02-01", "1.1"),
        ({"a.py": TORCH + "import torch.utils.tensorboard", "README.md": "- PyTorch 1.0"}, "2021-02-01", "1.1"),
    ],
)  # fmt: skip
def test_the_release_that_code_was_written_for(found, files, day, release):
    assert found(files, day)["pytorch"]["behaves_as"] == release


@pytest.mark.parametrize(
    ("day", "gpu", "expected"),
    [
        ("2019-02-01", None, ("pytorch-py36", "1.0.1", "1.0")),
        ("2018-09-01", None, ("pytorch-py36", "1.0.1", "0.4")),
        ("2022-10-15", None, ("pytorch-py37", "1.12.1", "1.12")),
        ("2019-02-01", "GTX 1080", ("pytorch-py36", "1.0.1", "1.0")),
        ("2019-02-01", "T4", ("pytorch-py36", "1.4.0", "1.0")),
        ("2020-11-01", "T4", ("pytorch-py36", "1.6.0", "1.6")),
        ("2019-02-01", "A100", ("pytorch-py37", "1.13.1", "1.0")),
        ("2019-02-01", "RTX 4090", ("pytorch-py37", "1.13.1", "1.0")),
        ("2019-02-01", "H100", ("pytorch-py39", "2.8.0", "1.0")),
        ("2018-09-01", "RTX 5090", ("pytorch-py39", "2.8.0", "0.4")),
    ],
)
def test_the_real_release_runs_where_the_card_is_safe_for_it(found, day, gpu, expected):
    result = found(TORCH, day, gpu)
    assert (chosen(result), result["backends"], result["warnings"]) == (expected, ["pytorch"], [])
    assert (gpu or "the CPU") in result["runtime"]
    assert ("itself" in result["runtime"]) == (not result["pytorch"]["restored"])


def test_the_restored_behaviours_are_named(found):
    result = found(TORCH, "2019-02-01", "H100")
    assert "integer-division" in result["pytorch"]["restored"]
    assert result["pytorch"]["restored"][0] in result["runtime"]


def test_a_driver_need_only_have_the_major_cuda(found):
    assert "on H100" in found(TORCH, gpu="H100", driver="535.104")["runtime"]
    assert "on the CPU" in found(TORCH, gpu="H100", driver="520.61")["runtime"]


def test_an_fft_is_kept_from_the_release_that_fails_on_ada(found):
    assert found(TORCH + "torch.stft(x, 8)", gpu="RTX 4090")["pytorch"]["version"] == "2.8.0"


def test_a_mode_for_the_cpu_gets_the_real_release(found):
    assert chosen(found(TORCH, gpu="H100", mode="pytorch-cpu")) == ("pytorch-py36", "1.0.1", "1.0")
    assert chosen(found(TORCH, gpu="T4", mode="pytorch-cpu", pytorch="0.3")) == (
        "pytorch-py36",
        "1.0.1",
        "0.3",
    )


@pytest.mark.parametrize(
    ("code", "day", "stack", "cause"),
    [
        ("print 'x'", None, "pytorch-py27", "needs python<3"),
        ("from __future__ import print_function\nn = a / b", "2017-10-01", "pytorch-py27", "Python 2.7"),
        ("from sklearn.cross_validation import KFold", "2018-06-01", "pytorch-py36", "needs scikit-learn<0.20"),
    ],
)  # fmt: skip
def test_a_card_never_costs_code_its_python_or_a_package(found, code, day, stack, cause):
    result = found(f"{code}\n{TORCH}", day, "RTX 5090")
    assert (result["stack"], "on the CPU" in result["runtime"]) == (stack, True)
    assert cause in result["warnings"][0]


def test_the_images_of_scipy_do_not_cost_the_card(found):
    result = found(TORCH + "from scipy.misc import imread", "2018-06-01", "RTX 5090")
    assert (result["stack"], result["warnings"]) == ("pytorch-py39", [])
    assert "scipy" in result["packages"]


@pytest.mark.parametrize(
    ("pin", "day", "gpu", "version"),
    [
        ("", "2018-06-01", None, "0.2.1"),
        ("", "2019-03-15", None, "0.2.2.post3"),
        ("", "2019-12-01", None, "0.4.0"),
        ("", "2018-06-01", "H100", "0.2.1"),
        ("", "2019-12-01", "H100", "0.23.0"),
        ("torchvision==0.2.0", "2019-12-01", "H100", "0.2.0"),
        ("torchvision==0.4.0", "2019-12-01", "RTX 4090", "0.14.1"),
    ],
)
def test_torchvision_fits_the_code_and_the_release(found, pin, day, gpu, version):
    result = found({"a.py": VISION, "requirements.txt": pin}, day, gpu)
    assert f"torchvision=={version}" in result["packages"]


def test_scripts_share_one_behaviour_unless_a_name_forbids_it(found):
    files = {
        "train.py": TORCH + "print(loss.data[0])",
        "test.py": TORCH,
        "new.py": TORCH + "torch.nn.Flatten",
    }
    assert found(files, "2019-02-01", command=("python", "new.py"))["pytorch"]["behaves_as"] == "1.2"
    for script in ("train.py", "test.py"):
        assert found(files, command=("python", script))["pytorch"]["behaves_as"] == "0.4"


def test_a_file_that_the_project_has_outlived_does_not_decide(found):
    files = {"train.py": TORCH, "plot.py": TORCH + "print(loss.data[0])"}
    assert found(files, "2021-02-01", command=("python", "train.py"))["pytorch"]["behaves_as"] == "1.7"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"packages": ("torch==1.3.0",)}, ("pytorch-py36", "1.3.0", "1.3")),
        ({"packages": ("torch==0.3.1",)}, ("pytorch-py39", "2.8.0", "0.3")),
        ({"environment": ("DLSTRATA_PYTORCH_AS=1.5",)}, ("pytorch-py39", "2.8.0", "1.5")),
        ({"pytorch": "1.0", "packages": ("torch==1.1.0",)}, ("pytorch-py36", "1.1.0", "1.0")),
        ({"pytorch": "0.3.1"}, ("pytorch-py39", "2.8.0", "0.3")),
        ({"stack": catalog.by_name("pytorch-py36"), "held_pytorch": "1.4.0"}, ("pytorch-py36", "1.4.0", "1.0")),
        ({"stack": catalog.by_name("pytorch-py37")}, ("pytorch-py37", "1.0.1", "1.0")),
        ({"stack": catalog.by_name("cuda9.2-cudnn7"), "packages": ("torch==1.0.1",)}, ("cuda9.2-cudnn7", "1.0.1", "1.0")),
    ],
)  # fmt: skip
def test_the_users_options_decide(found, options, expected):
    assert chosen(found(TORCH, "2019-02-01", "H100", **options)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pytorch": "old"}, "Choose from: 0.1, 0.2"),
        ({"packages": ("torch==1.6.0",), "stack": catalog.by_name("pytorch-py27")}, "on its Python 2.7"),
    ],
)
def test_a_release_that_cannot_be_had_is_refused(found, options, message):
    with pytest.raises(BadInput, match=message):
        found(TORCH, **options)


def test_a_release_that_dlstrata_does_not_know_is_an_ordinary_package(found):
    result = found(TORCH, packages=("torch==2.1.0",), stack=catalog.by_name("cuda11.8-cudnn8"))
    assert (result["pytorch"], result["packages"], result["warnings"]) == (None, ["torch==2.1.0"], [])


@pytest.mark.parametrize(
    "call",
    [
        "F.grid_sample(x, grid)",
        "torch.nn.Upsample(scale_factor=2, mode='bilinear')",
        "StepLR(sgd, 10)",
        "(guess == y).sum() / n",
    ],
)
def test_undated_code_whose_numbers_depend_on_the_release_is_refused(found, call):
    assert "--as-of" in found(TORCH + call)["warnings"][-1]
    assert found({"train.py": TORCH + call, "requirements.txt": "torch==1.1.0"})["warnings"] == []


@pytest.mark.parametrize(
    ("gpu", "stack", "package", "shim"),
    [
        (None, "pytorch-py36", "tensorflow==1.15.5", None),
        ("RTX 4090", "pytorch-py37", "tensorflow==1.15.5", None),
        ("RTX 5090", "pytorch-py39", "tensorflow-cpu==2.14.1", "1"),
    ],
)
def test_tensorflow_that_only_logs_is_a_package_for_the_cpu(read, gpu, stack, package, shim):
    plan = planner.make(read({"train.py": TORCH + "import logger", "logger.py": LOGGER}, "2019-02-01", gpu))
    result = plan.selection.to_json()
    assert (result["stack"], result["backends"], package in result["packages"]) == (stack, ["pytorch"], True)
    assert plan.container.portable_environment.get("DLSTRATA_TENSORFLOW_AS") == shim


def test_a_project_that_trains_with_two_frameworks_gets_both(found):
    result = found(TORCH + KERAS, "2019-02-01")
    assert (result["backends"], result["packages"]) == (["tensorflow", "pytorch"], ["torch==1.0.1"])


def test_a_port_does_not_get_the_stack_of_its_original(found):
    files = {"port/main.py": TORCH, "tf/train.py": KERAS + "print 'x'", "tf/eval.py": KERAS + "print 'x'"}
    assert found(files, "2020-02-01", command=("python", "port/main.py"))["stack"] == "pytorch-py36"


def test_only_a_pin_of_another_series_is_said_to_be_overruled(found):
    files = {"a.py": TORCH + "Variable(x, volatile=True)", "requirements.txt": "torch==0.4.1.post2"}
    assert found(files)["warnings"] == []
    assert found(files | {"a.py": TORCH + "torch.nn.Flatten"})["warnings"] == [
        "requirements.txt:1 (torch==0.4.1.post2) is overruled: a.py:3 (torch.nn.Flatten) calls for PyTorch 1.2."
    ]


def test_a_name_of_an_early_torchvision_gets_that_release_on_any_card(found):
    code = VISION + "torchvision.datasets.LSUN(db_path='.')"
    assert "torchvision==0.2.0" in found(code, "2018-12-25", "RTX 4090")["packages"]


def test_pytorchs_own_summaries_get_a_tensorboard_that_it_accepts(found):
    packages = found(TORCH + "from torch.utils.tensorboard import SummaryWriter", "2019-05-20")["packages"]
    assert {"tensorboard>=1.15", "pillow", "future"} <= set(packages)


def test_code_that_asks_a_tensor_for_its_class_is_refused_by_name(found):
    code = TORCH + "if type(x) == torch.LongTensor: pass"
    assert "train.py:3" in found(code, "2018-01-01")["warnings"][-1]
    assert found(code, pytorch="0.3")["warnings"] == found(code, pytorch="0.4")["warnings"] == []


@pytest.mark.parametrize(("python", "range_"), [("3.7.12", "==0.8.1rc1"), ("3.9.19", "==0.9.4")])
def test_a_tokenizer_that_needs_rust_gives_way(python, range_):
    assert compatibility.installable("tokenizers", "==0.8.1rc1", python) == range_


@pytest.mark.parametrize(
    ("pins", "day", "skipped"),
    [("", None, None), ("", "2019-08-15", None), ("", "2020-06-01", "pillow"), ("pillow==7.1.0", None, "pillow"), ("pillow==5.1.0", "2020-06-01", None)],
)  # fmt: skip
def test_pillow_resizes_as_the_projects_own_did(read, pins, day, skipped):
    plan = planner.make(read({"a.py": VISION, "requirements.txt": f"torch==1.1.0\n{pins}"}, day, "H100"))
    assert plan.container.environment.get("DLSTRATA_PYTORCH_SKIP") == skipped


def test_the_operators_for_torchscript_belong_to_rows_that_changed_after_1_6():
    table = pytorch._table()
    later = {row.name for row in table["ROWS"] if table["release"](row.changed) > (1, 6)}
    assert set(table["OPERATORS"]) - later == set()


def test_undated_code_gets_the_pillow_of_its_release(found):
    assert "pillow<7" in found(VISION)["packages"]


def test_code_without_pytorch_gets_none(found):
    result = found({"train.py": KERAS, "requirements.txt": "keras\ntorch==1.0.1"})
    assert (result["backends"], result["packages"], result["pytorch"]) == (["tensorflow"], [], None)


@pytest.mark.parametrize(("module", "name"), [("caffe", "Caffe"), ("mxnet", "MXNet"), ("chainer", "Chainer")])
def test_other_frameworks_are_refused_by_name_unless_the_user_brings_them(found, module, name):
    refused = found(f"import {module}")
    assert refused["stack"] is None
    assert f"no stack has {name}. To add it for the CPU: --packages {module}" in refused["warnings"][-1]
    assert found(f"import {module}", packages=(module,))["packages"] == [module]


def test_the_behaviour_goes_into_an_exported_image(read):
    plan = planner.make(read(TORCH, "2018-09-01"))
    assert plan.container.portable_environment["DLSTRATA_PYTORCH_AS"] == "0.4"


@pytest.mark.parametrize(
    "file", [f for f in catalog.shipped() if "pytorch" in f.stack.layers], ids=lambda f: f.stack.name
)
def test_a_stack_states_the_cuda_of_its_wheel_and_holds_no_keras(file):
    wheel, stack = support.own_wheel(file.lock(), "pytorch"), file.stack
    assert (stack.cuda, stack.cudnn, stack.driver) == (wheel.cuda, wheel.cudnn, wheel.driver)
    assert not [package.name for package in file.lock().packages if "keras" in package.name]


def test_each_stand_in_is_a_wheel():
    assert set(pytorch.STAND_INS) <= {one.version for one in pytorch.WHEELS}
