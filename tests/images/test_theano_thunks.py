"""The code that computes Theano's commonest nodes, and lets them share launches."""

import pytest
from support.shards import each

POISONED = {"EMU_POISON": "1"}


def test_integer_scalars_are_computed_as_theano_compiles_them(containers, theano_image):
    found = containers.run(theano_image, "python", "/samples/integer_scalars.py").expect(0).json
    assert found["wrong"] == []
    assert found["interpreted"] > 50


def test_a_wrong_switch_is_named(containers, theano_image):
    done = containers.run(
        theano_image, "python", "-c", "import theano", environment={"DLSTRATA_THEANO_TUNING": "no"}
    )
    done.expect(2, "DLSTRATA_THEANO_TUNING must be 0 or 1")


@pytest.mark.parametrize("stack", each(["cuda9.2-cudnn7", "cuda10.0-cudnn7-py27", "cuda12.9-cudnn9"]))
def test_waiting_loops_change_nothing(gpu, build, stack):
    command = ("theano-gpu", "python", "/samples/gpu/waiting_loops.py")
    done = gpu.run(build("--stack", stack), *command, env={**POISONED, "EMU_MB": "256"})
    assert done.expect(0).json == {}


@pytest.mark.shard("theano-thunks")
@pytest.mark.parametrize(
    ("seeds", "flags"), [("0 40", ""), ("40 50", "allow_gc=False,gpuarray.single_stream=False")]
)
def test_random_graphs_agree_with_numpy(gpu, theano_image, seeds, flags):
    """The emulator runs one thread after another, so a loop that reads another thread's result goes wrong."""
    command = ("theano-gpu", "python", "/samples/gpu/random_graphs.py", *seeds.split())
    assert gpu.run(theano_image, *command, env={**POISONED, "THEANO_FLAGS": flags}).expect(0).json == []


@pytest.mark.shard("theano-thunks")
@pytest.mark.parametrize("mode", ["theano-gpu", "theano-gpu-dnn"])
def test_training_gives_the_same_bits_with_half_the_launches(gpu, theano_image, mode):
    command = (mode, "python", "/samples/gpu/fingerprints.py", "convnet", "lstm", "older_lstm", "mixed")
    ours, theanos = (
        gpu.run(theano_image, *command, env={**POISONED, "DLSTRATA_THEANO_TUNING": switch}).expect(0).json
        for switch in "10"
    )
    assert ours["hashes"] == theanos["hashes"]
    for model, share in {"convnet": 0.5, "lstm": 0.5, "older_lstm": 0.7}.items():
        assert ours["launches"][model] <= share * theanos["launches"][model], model
