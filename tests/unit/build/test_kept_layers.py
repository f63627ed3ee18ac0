from dataclasses import replace

import pytest

from dlstrata.build import build_cache, context, kept_layers, plan
from dlstrata.stacks import catalog, variant
from dlstrata.stacks.lockfile import Package

NINE = catalog.by_name("cuda9.2-cudnn7")


def added(file, source="pypi"):
    return Package(
        name="added", version="1", source=source, file=file, size=1, sha256="1" * 64, layers=["packages"]
    )


def planned(*packages, backends=None, cpu_only=False, stack=NINE):
    if packages:
        layers = stack.stack.layers | {
            "packages": stack.stack.layers["runtime"].model_copy(update={"unpack": {}})
        }
        lock = stack.lock().model_copy(update={"packages": [*stack.lock().packages, *packages]})
        stack = replace(stack, stack=stack.stack.model_copy(update={"layers": layers}))
    else:
        lock = stack.lock()
    chosen = variant.choose(stack, backends, None, None, cpu_only)
    return chosen, plan.make(chosen, lock)


def key(*packages, parent="os", **choice):
    return kept_layers.key(*planned(*packages, **choice), parent)


def test_projects_with_other_packages_share_the_stacks_layers():
    assert key() == key(added("added-1-py3-none-any.whl")) == key(added("added-1.tar.gz"))


def test_other_layers_have_another_key():
    keys = [
        key(),
        key(parent="another"),
        key(backends="theano"),
        key(backends="theano", cpu_only=True),
        key(stack=catalog.by_name("cuda10.0-cudnn7")),
    ]
    assert len(set(keys)) == len(keys)


def test_another_build_of_a_package_has_another_key():
    chosen, made = planned()
    path = next(path for path in made.packages if path.startswith("files/tensorflow/"))
    other = made.packages | {path: made.packages[path].model_copy(update={"sha256": "2" * 64})}
    assert kept_layers.key(chosen, replace(made, packages=other), "os") != key()


@pytest.mark.parametrize(
    ("path", "backends", "matters"),
    [
        ("layers/common/layer.py", "cntk", True),
        ("layers/cuda/build.py", "cntk", True),
        ("runtime/entry.py", "theano", True),
        ("runtime/entry.py", "cntk", False),
        ("layers/packages/build.py", "theano", False),
    ],
)
def test_a_script_changes_the_key_if_the_layers_are_made_with_it(monkeypatch, path, backends, matters):
    before, sources = key(backends=backends), context.sources()
    monkeypatch.setattr(context, "sources", lambda: sources | {path: sources[path] + b"\n"})
    assert (key(backends=backends) != before) == matters


@pytest.mark.parametrize(
    ("file", "stages"),
    [
        ("added-1-py3-none-any.whl", set()),
        ("added-1.tar.gz", {"compiler", "keras", "source-" + "1" * 16}),
    ],
)
def test_a_project_on_kept_layers_needs_none_of_the_large_packages(file, stages):
    left = kept_layers.remainder(planned(added(file))[1])
    assert {path.split("/")[1] for path in left.packages} == {"python", "packages", "runtime", *stages}


def test_a_source_package_is_built_on_the_numpy_of_a_stack_without_keras():
    left = kept_layers.remainder(planned(added("added-1.tar.gz"), stack=catalog.by_name("pytorch-py36"))[1])
    stages = {path.split("/")[1] for path in left.packages}
    assert "numpy" in stages and "pytorch" not in stages


def test_a_stage_goes_with_the_steps_on_top_of_it_and_with_no_other():
    def step(name, parent, text):
        return {"ID": name, "Parents": [parent], "Description": text}

    records = [
        step("python", None, "sh /dlstrata-build/layers/python/install.sh"),
        step("compiler", "python", "python3 -m layers.common.build /dlstrata-build/files/compiler"),
        step("copy", "compiler", "fileop target"),
        step("emptied", "copy", "rm -rf /dlstrata-build/out"),
        step("packages", "python", "python3 -m layers.packages.build /dlstrata-build/files/packages"),
        step("the user's", None, "make compiler"),
    ]
    assert kept_layers.records_of(records, {"compiler", "cuda"}) == ["compiler", "copy", "emptied"]


def on_kept_layers(has_image):
    """The records of a project that was built from kept layers, and of a user's build from the same OS."""

    def record(name, parent, text, shared=has_image):
        return {"ID": name, "Parents": [parent], "Description": text, "Shared": shared}

    return [
        record("os", None, "from local ", shared=True),
        record("theirs", "os", "fileop target", shared=False),
        record("their image", "os", "from local ", shared=False),
        record("cuda", "os", "from local "),
        record("python", "cuda", "from local "),
        record("packages", "python", "fileop target"),
        record("last run", "packages", "-m layers.runtime.build /dlstrata-build/files/runtime", shared=False),
    ]


def test_the_records_that_hold_kept_layers_are_ours_and_a_users_are_not():
    assert build_cache.steps(on_kept_layers(True)) == ["cuda", "last run", "os", "packages", "python"]


def test_the_step_by_which_layers_are_found_goes_only_with_them():
    assert build_cache.markers(on_kept_layers(True)) == {"last run"}
    records = on_kept_layers(False)
    assert build_cache.markers(records) == set()
    for chosen in ("last run", "cuda"):
        assert build_cache.with_linked(records, {chosen}) == ["cuda", "last run", "packages", "python"]
