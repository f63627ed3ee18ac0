import sys
import zipfile

import pytest
from packaging.utils import canonicalize_name
from support.cli import ROOT

from dlstrata import files
from dlstrata.ecosystem import imports
from dlstrata.errors import BadInput

LISTED = files.parse_toml(imports.DISTRIBUTIONS.read_text())


@pytest.fixture
def generator(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from scripts.lib import import_names

    return import_names


@pytest.mark.parametrize(
    ("module", "package"),
    [
        ("cv2", "opencv-python-headless"),
        ("PIL.Image", "pillow"),
        ("sklearn.metrics.pairwise", "scikit-learn"),
        ("yaml", "pyyaml"),
        ("progressbar", "progressbar2"),
        ("pylab", "matplotlib"),
        ("pyDOE", "pydoe"),
        ("sonnet", "dm-sonnet"),
        ("rl.agents.dqn", "keras-rl"),
        ("skvideo.io", "scikit-video"),
        ("tensorflow_hub", "tensorflow-hub"),
        ("google.protobuf.text_format", "protobuf"),
        ("google.cloud.storage.blob.Blob", "google-cloud-storage"),
        ("ruamel.yaml", "ruamel-yaml"),
        ("mpl_toolkits.basemap", "basemap"),
        ("mpl_toolkits.axes_grid", "matplotlib"),
        ("enum", "enum34"),
        ("concurrent.futures", "futures"),
        ("builtins", "future"),
        ("past.utils", "future"),
        ("torch_geometric.nn", "torch-geometric"),
        ("ignite.engine", "pytorch-ignite"),
        ("pyro.infer", "pyro-ppl"),
    ],
)
def test_an_import_names_its_package(module, package):
    assert imports.package(module) == package


@pytest.mark.parametrize(
    "module",
    [
        "",
        ".",
        "utils",
        "tests",
        "config",
        "google",
        "google.colab",
        "keras_contrib",
        "caffe",
        "pylearn2",
        "pil",
        "apex",
    ],
)
def test_a_name_with_no_genuine_package_is_not_guessed(module):
    assert imports.package(module) is None


def test_a_package_gives_its_modules_under_any_spelling():
    assert imports.modules("OpenCV_Python") == ("cv2",)
    assert {"Bio", "BioSQL"} <= set(imports.modules("biopython"))
    assert imports.modules("no-such-package") == ()


def test_each_listed_name_is_canonical_and_has_a_module():
    assert len(LISTED) > 600
    assert [name for name in LISTED if name != canonicalize_name(name) or not imports.modules(name)] == []


def test_only_backports_have_the_name_of_a_standard_module(generator):
    given = {module for name in LISTED for module in imports.modules(name)}
    assert not given & generator.GENERIC
    backports = (
        "builtins concurrent configparser contextvars dataclasses enum ipaddress pathlib statistics typing"
    )
    assert given & sys.stdlib_module_names == set(backports.split())


def test_the_generator_reads_only_the_public_modules_of_a_wheel(generator, tmp_path):
    with zipfile.ZipFile(tmp_path / "Some_Thing-1.0-py3-none-any.whl", "w") as wheel:
        for name in [
            *("thing/a/b.py", "fast.cpython-36m-x86_64-linux-gnu.so", "google/cloud/thing/__init__.py"),
            *(
                "Some_Thing-1.0.data/purelib/moved.py",
                "Some_Thing-1.0.data/scripts/run.py",
                "thing.libs/libz.so",
            ),
            *("google/__init__.py", "tests/test_a.py", "_private.py", "argparse.py", "notes/a.txt"),
        ]:
            wheel.writestr(name, "")
    found = generator.collect(generator.in_wheels(tmp_path))
    assert found == {"some-thing": ["fast", "google.cloud.thing", "moved", "thing"]}


@pytest.mark.parametrize(
    ("module", "package"),
    [
        *(("isoweek", "isoweek"), ("gffutils", "gffutils"), ("BCBio", "bcbio-gff")),
        *(("radiomics", "pyradiomics"), ("segpy", "segpy"), ("canton", "canton"), ("PyEMD", "emd-signal")),
    ],
)
def test_a_rare_import_names_its_package(module, package):
    assert (imports.package(module), imports.rare_package(module)) == (None, package)


@pytest.mark.parametrize(
    "module",
    [
        *("loader", "dataset", "test_server", "word2vec", "genpy", "utils", "#", "resnet", "unet", "metrics"),
        *("capsule", "inputs", "noise", "bbox", "tsne", "saliency", "focal_loss", "control", "stft"),
        *("apex", "torchsample", "encoding"),
    ],
)
def test_a_module_that_a_project_may_lack_brings_nothing(module):
    assert imports.rare_package(module) is None


def test_the_tables_of_rare_modules_agree():
    lines = (imports.RARE.read_text() + imports.RESEARCH.read_text()).splitlines()
    rows = [line.split() for line in lines if not line.startswith("#")]
    modules = [module for _, *given in rows for module in given]
    assert len(rows) > 4000 and len(modules) == len(set(modules))
    assert [name for name, *given in rows if name != canonicalize_name(name) or not given] == []
    assert [m for m in modules if imports.package(m) or m in sys.stdlib_module_names] == []


def test_a_namesake_on_the_index_is_not_admitted(generator):
    from scripts.lib.rare_modules import Listed, admit

    ours = Listed("1:1.3-2", "Objects for calendar weeks")
    names = ["sameweek", "oldweek", "otherweek", "unlistedweek", "loader"]
    catalogue = {
        "sameweek": Listed("1.3.3", "Calendar arithmetic"),
        "oldweek": Listed("0.0.1", "Objects for calendar weeks"),
        "otherweek": Listed("9.0", "A Python library"),
        "loader": Listed("9.0", "Objects for calendar weeks", is_popular=True),
    }
    shipped = [(name, [name, f"extra{len(name)}"], ours) for name in names]
    assert admit(shipped, catalogue, {"loader"}) == {"sameweek": ["sameweek"]}


def test_the_generator_names_a_broken_wheel(generator, tmp_path):
    (tmp_path / "a-1-py3-none-any.whl").write_text("<html>")
    with pytest.raises(BadInput, match="is not a wheel"):
        list(generator.in_wheels(tmp_path))
