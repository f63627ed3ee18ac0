import json

import pytest
from runtime.devices import fast
from runtime.devices.choice import choose

from dlstrata.build import plan
from dlstrata.cli.fast import with_variable
from dlstrata.errors import BadInput
from dlstrata.stacks import catalog, variant

STACK = catalog.by_name("cuda11.8-cudnn8-tf1")
MANIFEST = json.loads(
    plan.make(variant.choose(STACK, None, None, None), STACK.lock()).texts["files/runtime/manifest.json"]
)
TIMING = "time_on_shape_change"


@pytest.fixture
def decide(tmp_path):
    def run(mode, capability="8.6", rc="", **env):
        (tmp_path / ".theanorc").write_text(rc)
        answer = {"cards": [{"name": "Card", "capability": capability}], "cuda": "12.4"}
        env = {"HOME": str(tmp_path), "DLSTRATA_MODE": mode, "DLSTRATA_FAST": "1", **env}
        return choose(MANIFEST, env, lambda _: answer)

    return run


def algorithms(chosen):
    return [chosen.flags.get("dnn.conv.algo_" + name) for name in ("fwd", "bwd_data", "bwd_filter")]


def test_without_it_the_gradients_are_deterministic(decide):
    chosen = decide("theano-gpu-dnn", DLSTRATA_FAST="0")
    assert (chosen.fast, chosen.notices) == ([], [])
    assert algorithms(chosen) == [None, "deterministic", "deterministic"]


def test_the_users_own_algorithms_win_and_are_named(decide):
    flags, rc = "dnn.conv.algo_fwd=small", "[dnn.conv]\nalgo_bwd_filter = none\n"
    chosen = decide("theano-gpu-dnn", rc=rc, THEANO_FLAGS=flags)
    assert algorithms(chosen) == ["small", TIMING, None]
    assert chosen.notices[0].endswith("; your own dnn.conv.algo_fwd and dnn.conv.algo_bwd_filter stay.")


@pytest.mark.parametrize(
    ("mode", "options", "changes", "phrase"),
    [
        ("theano-gpu-dnn", {}, [fast.TF32, fast.TIMED], "allows TF32"),
        ("theano-gpu-dnn", {"THEANO_FLAGS": "dnn.enabled=False"}, [], "it needs cuDNN"),
        ("theano-cpu", {}, [], "changes nothing; it is only for a CUDA GPU"),
        ("tensorflow-gpu", {"capability": "7.5"}, [], "changes nothing; TF32 needs compute 8.0"),
        ("tensorflow-gpu", {}, [fast.TF32], "XLA needs ptxas"),
        ("tensorflow-gpu", {"TF_XLA_FLAGS": "--tf_xla_auto_jit=2"}, [fast.TF32], "own tf_xla_auto_jit stays"),
    ],
)
def test_it_says_what_it_changes(decide, monkeypatch, tmp_path, mode, options, changes, phrase):
    monkeypatch.setattr(fast.paths, "CUDA", str(tmp_path))
    chosen = decide(mode, **options)
    assert chosen.fast == changes
    assert phrase in chosen.fast_notice in chosen.notices


@pytest.mark.parametrize("before", [{}, {"DLSTRATA_FAST": "1", "NVIDIA_TF32_OVERRIDE": "0"}])
def test_tf32_is_off_unless_it_was_announced(before):
    env = dict(before)
    fast.start(env)
    fast.set_tf32([], env)
    assert env == {**before, "NVIDIA_TF32_OVERRIDE": "0"}


@pytest.mark.parametrize(
    ("shell", "arguments", "env"),
    [
        ("", {"fast": True, "env": ["A=1"]}, ["A=1", "DLSTRATA_FAST=1"]),
        ("1", {}, ["DLSTRATA_FAST=1"]),
        ("0", {}, []),
        ("1", {"env": ["DLSTRATA_FAST=0"]}, ["DLSTRATA_FAST=0"]),
        ("1", {"again": "last"}, []),
    ],
)
def test_the_tasks_pass_it_as_a_variable(monkeypatch, shell, arguments, env):
    monkeypatch.setenv("DLSTRATA_FAST", shell)
    assert with_variable({"fast": False, "env": [], **arguments})["env"] == env


@pytest.mark.parametrize("setting", ["DLSTRATA_FAST=0", "NVIDIA_TF32_OVERRIDE=0"])
def test_a_contradiction_is_refused(setting):
    with pytest.raises(BadInput, match="contradicts --fast"):
        with_variable({"fast": True, "env": [setting]})
