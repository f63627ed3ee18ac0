import dataclasses
import itertools
import json
import re
import sys
from pathlib import Path

import pytest
from support.cli import command

from dlstrata.build import base_image, build_cache, dockerfile, plan
from dlstrata.frameworks import BY_PACKAGE
from dlstrata.graphs import needed_by
from dlstrata.stacks import catalog, variant
from dlstrata.stacks.lockfile import without_device

NINE = catalog.by_name("cuda9.2-cudnn7")


def make(file=NINE, backends=None, extras=None, base=None):
    return plan.make(variant.choose(file, backends, extras, base), file.lock())


def test_a_shared_dependency_is_needed_by_each_layer_that_reaches_it():
    needs = {"a": {"shared"}, "b": {"mid"}, "mid": {"shared", "b"}}
    assert needed_by({"low": ["a"], "high": ["b"]}, needs) == {
        "a": ["low"],
        "shared": ["low", "high"],
        "b": ["high"],
        "mid": ["high"],
    }


@pytest.mark.parametrize("file", catalog.shipped(), ids=lambda file: file.stack.name)
def test_every_choice_installs_each_package_that_it_needs_exactly_once(file):
    lock, features = file.lock(), file.stack.backends
    for count in range(1, len(features) + 1):
        for backends in itertools.combinations(features, count):
            layers = variant.Variant(file, backends, ("notebook",)).layers
            assigned = [id(p) for members in plan.assign(lock, layers).values() for p in members]
            assert sorted(assigned) == sorted(id(p) for p in lock.packages if set(p.layers) & set(layers))
            names = {
                without_device(p.name) for p in lock.packages if id(p) in assigned and p.use == "install"
            }
            assert {BY_PACKAGE[name] for name in names & BY_PACKAGE.keys()} == set(backends)


def test_a_subset_fetches_nothing_of_the_other_backends():
    made = make(backends="theano")
    assert not [path for path in made.packages if re.search("cntk|tensorflow|pocl|jupyter", path)]
    assert (made.arguments["THEANO_LAYER"], made.arguments["CNTK_LAYER"]) == ("theano", "empty")


@pytest.mark.parametrize(("version", "edited"), [("1.0.5", True), ("1.0.1", True), ("0.9.0", False)])
def test_an_edit_is_left_out_for_a_version_that_it_does_not_fit(version, edited):
    lock = NINE.lock()
    packages = [p.model_copy(update={"version": version}) if p.name == "theano" else p for p in lock.packages]
    made = plan.make(variant.choose(NINE, None, None, None), lock.model_copy(update={"packages": packages}))
    edits = json.loads(made.texts["files/theano/layer.json"])["edits"]
    assert ("topk-vote-small" in edits) == edited


def test_a_base_replaces_the_cuda_layer():
    made = make(base="some/base")
    assert made.arguments["CUDA_LAYER"] == "empty"
    assert not [path for path in made.packages if "cudatoolkit" in path]


def render(extras=None, standalone=None):
    image = variant.choose(NINE, None, extras, None)
    sources = {"source-0": "a.tar.gz", "source-1": "b.tar.gz"}
    made = dataclasses.replace(plan.make(image, NINE.lock()), sources=sources, on_pytorch={"source-1"})
    return dockerfile.render(image, made, standalone)


@pytest.mark.parametrize(
    "standalone", [None, dockerfile.Standalone({}, {"NAME": "value"}, "me", {"777": ["/a"]})]
)
def test_hadolint_accepts_the_dockerfile(tmp_path, standalone):
    (tmp_path / "Dockerfile").write_text(render("notebook", standalone))
    command(Path(sys.executable).with_name("hadolint"), tmp_path / "Dockerfile").expect(0)


def test_the_dockerfile_uses_every_argument_and_every_step_bears_the_mark():
    text = render().replace("\\\n", "")
    given = set(make().arguments) | {"OS_IMAGE", "BUILDER_IMAGE", "STACK_IMAGE", "INPUTS", "LDSHARED"}
    assert (
        set(re.findall(r"\$\{(\w+)\}", text)) - {"PATH"}
        == given
        == set(re.findall(r"^ARG (\w+)", text, re.M))
    )
    steps = re.findall(r"^(?:RUN|COPY) (?:--\S+ +)*(.*)", text, re.M)
    assert steps
    assert [step for step in steps if "/dlstrata-build/" not in step] == []


def test_stacks_on_one_python_plan_the_same_lower_layers():
    nine, ten = make(), make(catalog.by_name("cuda10.0-cudnn7"))
    for layer in ("python", "compiler"):
        assert nine.texts[f"files/{layer}/conda.txt"] == ten.texts[f"files/{layer}/conda.txt"]
        assert nine.texts[f"files/{layer}/layer.json"] == ten.texts[f"files/{layer}/layer.json"]


def test_the_manifest_names_a_stack_for_newer_cards_on_the_same_python():
    def alternatives(name):
        return json.loads(make(catalog.by_name(name)).texts["files/runtime/manifest.json"])["alternatives"]

    ten = alternatives("cuda10.0-cudnn7")
    assert (ten["theano"]["8.6"], ten["theano"]["12.0"]) == ("--cuda 11.8", "--cuda 12.9")
    assert ten["tensorflow"]["8.6"] == "--stack cuda11.8-cudnn8-tf1"
    assert (
        alternatives("cuda10.0-cudnn7-py27-tf1")["tensorflow"]["12.0"] == "--stack cuda12.9-cudnn9-py27-tf1"
    )
    assert alternatives("cuda10.1-cudnn7")["tensorflow"]["8.6"] == "--cuda 11.8"
    assert "8.6" not in ten["cntk"]
    assert alternatives("cuda10.0-cudnn7-py27")["theano"]["8.6"] == "--stack cuda11.8-cudnn8-py27"


@pytest.mark.parametrize(
    "file",
    [f for f in catalog.shipped() if f.stack.bridged or f.stack.cuda == "12.9"],
    ids=lambda f: f.stack.name,
)
def test_a_stack_builds_the_cuda_layer_of_its_sibling(file):
    def inputs(made):
        found = {path: package.sha256 for path, package in made.packages.items()} | made.texts
        return {path: value for path, value in found.items() if path.startswith("files/cuda/")}

    assert inputs(make(file)) == inputs(make(catalog.by_version(file.stack.cuda, None))) != {}


def test_the_bridge_installs_nothing_of_tensorflow_2_but_its_libraries():
    made = make(catalog.by_name("cuda11.8-cudnn8-tf1"))
    assert "tensorflow" not in made.texts["files/bridge/conda.txt"]
    (members,) = json.loads(made.texts["files/bridge/layer.json"])["unpack"].values()
    assert [name.rpartition("/")[2] for name in members if ".so" in name] == [
        "libtensorflow_cc.so.2",
        "libtensorflow_framework.so.2",
    ]
    theano = make(catalog.by_name("cuda11.8-cudnn8-tf1"), backends="theano")
    assert not [path for path in theano.packages if "tensorflow" in path]


DEVEL = """glibc 2.27
/usr/local/cuda/lib64/libcudart.so.9.2.148
/usr/local/cuda/lib64/libnvrtc.so
/usr/lib/x86_64-linux-gnu/libcudnn.so.7
/usr/local/cuda/include/cuda_runtime.h
/usr/include/cudnn.h
"""


@pytest.mark.parametrize(
    ("listing", "message"),
    [
        (DEVEL.replace("9.2.148", "10.0.130"), "holds CUDA 10.0 and cuDNN 7, but"),
        (DEVEL.replace("libcudnn.so.7", "libcudnn.so.5"), "holds CUDA 9.2 and cuDNN 5, but"),
        ("glibc 2.36\n", "holds no CUDA and no cuDNN"),
        (DEVEL.replace("/usr/include/cudnn.h", ""), "lacks cudnn.h"),
        (DEVEL.replace("2.27", "2.12"), "has glibc 2.12"),
    ],
)
def test_a_base_is_judged_by_what_it_holds(listing, message):
    assert base_image.base_problem(DEVEL, NINE.stack) is None
    assert message in base_image.base_problem(listing, NINE.stack)


def test_unnamed_cache_records_are_ours_only_within_our_chains():
    chain = {
        "os": (None, "from local"),
        "copy": ("os", "fileop target"),
        "below-top": ("copy", "fileop target"),
        "run": ("below-top", "exec python3 -m layers.runtime.build /dlstrata-build/files"),
        "top": ("below-top", "fileop target"),
        "interrupted": ("copy", "fileop target"),
        "workdir": ("top", "[image 2/2] WORKDIR /work"),
        "theirs-on-our-image": ("workdir", "fileop target"),
        "theirs-on-our-os": ("os", "fileop target"),
    }
    records = [{"ID": id_, "Parent": parent, "Description": text} for id_, (parent, text) in chain.items()]
    assert build_cache.steps(records) == ["below-top", "copy", "interrupted", "os", "run", "top", "workdir"]


def test_only_the_chosen_extras_get_stages():
    made = render("notebook")
    assert re.findall(r"COPY --from=(opencl|pymc3|notebook|jupyter) ", made) == ["notebook", "jupyter"]
    assert "FROM python AS notebook\n" in made and "files/jupyter /opt/dlstrata/jupyter\n" in made


@pytest.mark.parametrize(
    ("stack", "choice", "stage"),
    [
        ("cuda11.8-cudnn8", {}, "theano-gpu-cache"),
        ("cuda12.9-cudnn9-py27", {}, "theano-gpu-cache"),
        ("cuda11.8-cudnn8", {"backends": "tensorflow"}, "empty"),
        ("cuda11.8-cudnn8", {"base": "mine"}, "empty"),
        ("cuda9.2-cudnn7", {}, "empty"),
    ],
)
def test_theano_is_warmed_for_a_gpu_where_the_stack_asks_and_has_its_own_cuda(stack, choice, stage):
    assert make(catalog.by_name(stack), **choice).arguments["THEANO_GPU_CACHE_LAYER"] == stage
