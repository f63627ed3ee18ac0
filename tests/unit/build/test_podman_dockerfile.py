"""Podman's cache knows a step by its text alone, so the text must change with all that the step reads."""

import re

import pytest

from dlstrata.build import dockerfile, plan, podman_dockerfile
from dlstrata.errors import BadInput
from dlstrata.stacks import catalog, variant

ARGUMENTS = {"OS_IMAGE": "sha256:1", "BUILDER_IMAGE": "sha256:1", "INPUTS": "abc"}


@pytest.fixture(scope="module")
def text():
    image = variant.choose(catalog.by_name("cuda9.2-cudnn7"), None, None, None, False)
    return dockerfile.render(image, plan.make(image, image.file.lock()))


def last_keys(text, hashes):
    stages = podman_dockerfile.adapt(text, ARGUMENTS, {"a": "b"}, hashes).split("FROM ")[1:]
    return {stage.split()[2]: re.findall(r"dlstrata\.step=(\w+)", stage)[-1:] for stage in stages}


@pytest.mark.parametrize(
    ("file", "changed", "same"),
    [
        ("files/keras/a.whl", {"keras", "theano-cache", "packages", "runtime"}, {"python", "cuda", "theano"}),
        ("files/compiler/gcc.conda", {"compiler", "theano", "tensorflow"}, {"keras", "cuda"}),  # By a mount.
        ("files/theano-cache/manifest.json", {"theano-cache", "theano-gpu-cache"}, {"theano"}),
        ("layers/common/build.py", {"python", "cuda", "keras"}, {"empty"}),
        ("runtime/entry.py", {"theano-cache", "runtime"}, {"theano", "cntk"}),
    ],
)
def test_a_file_changes_the_steps_that_depend_on_it(text, file, changed, same):
    before, after = last_keys(text, {file: "1"}), last_keys(text, {file: "2"})
    assert {stage for stage in changed | same if before[stage] != after[stage]} == changed


def test_no_argument_is_left_and_the_image_ends_with_its_mark(text):
    lines = podman_dockerfile.adapt(text, ARGUMENTS, {"about": 'a "b" $c \\'}, {}).splitlines()
    assert set(re.findall(r"\$\{(\w+)", "\n".join(lines))) == {"PATH", "NVIDIA_REQUIRE_CUDA"}
    assert lines[-2:] == [r'LABEL about="a \"b\" \$c \\"', "LABEL dlstrata.inputs=abc"]
    assert last_keys(text, {})["frameworks"] == last_keys(text, {})["image"] == []


def test_every_stage_that_is_used_exists_and_does_something(text):
    adapted = podman_dockerfile.adapt(text, ARGUMENTS, {"a": "b"}, {})
    used = set(re.findall(r"(?:from=|FROM )([\w:-]+)", adapted)) - {"sha256:1"}
    assert {"keras", "empty"} <= used <= set(re.findall(r" AS (\S+)\n(?!FROM)", adapted))


def test_every_mount_is_understood(text):
    assert len(podman_dockerfile._MOUNT.findall(text)) == text.count("--mount") > 0


def test_a_label_cannot_become_an_instruction(text):
    with pytest.raises(BadInput, match="line break"):
        podman_dockerfile.adapt(text, ARGUMENTS, {"a": "b\nRUN true"}, {})
