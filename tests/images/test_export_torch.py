"""Each PyTorch export must predict what the original did before it was saved, and learn as that does."""

import shutil

import pytest
from support.cli import invoke
from support.containers import SAMPLES
from support.model_exports import BUILT, IN_THE_SHARD, KINDS, NO_COMPILER, sabotaged
from support.projects import write

BACKENDS = ["theano", "tensorflow", "cntk"]


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setenv("THEANO_FLAGS", NO_COMPILER)


@pytest.mark.parametrize("kind", [pytest.param(n, marks=[IN_THE_SHARD] * (n != "recurrent")) for n in KINDS])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_keras_model_from_each_backend(saved, to_torch, backend, kind):
    report, code = to_torch(saved(backend, "keras_models", *KINDS) / f"{kind}.h5", *BUILT)
    assert not report["notes"] and "import dlstrata" not in code


@pytest.mark.parametrize("backend", BACKENDS)
def test_training_goes_on_as_in_the_original(saved, to_torch, backend):
    _, code = to_torch(saved(backend, "fine_tuning") / "tuned.h5", *BUILT)
    for line in (
        "self.memory = nn.LSTM(",
        "self.used_twice = nn.Linear(",
        "self.class_ = ",
        "nn.BatchNorm1d(",
    ):
        assert code.count(line) == 1


@IN_THE_SHARD
@pytest.mark.parametrize(
    ("backend", "group"),
    [(b, g) for b in BACKENDS[:2] for g in ("images", "windows", "sequences", "vectors", "traced")]
    + [("cntk", "windows")],
)
def test_most_of_the_layers_of_keras(saved, to_torch, backend, group):
    report, _ = to_torch(saved(backend, "keras_layers", group) / f"{group}.h5", *BUILT)
    assert ("traced" in str(report["notes"])) == (group != "windows")


@pytest.mark.parametrize("backend", ["tensorflow", pytest.param("cntk", marks=IN_THE_SHARD)])
def test_a_custom_layer_is_traced_with_its_weights(saved, to_torch, tmp_path, backend):
    (tmp_path / "p").mkdir()
    shutil.copy(SAMPLES / "export/own_layers.py", tmp_path / "p")
    model = saved(backend, "keras_models", "custom") / "custom.h5"
    _, code = to_torch(model, "--project", tmp_path / "p", *BUILT)
    assert "class Scale(nn.Module)" in code and "self.factor = nn.Parameter(" in code


@IN_THE_SHARD
@pytest.mark.parametrize("keras", ["1.0.3", "1.2.2"])
def test_keras_1(run, to_torch, tmp_path, keras):
    shutil.copy(SAMPLES / "export/keras_models.py", tmp_path)
    script = ["python", "keras_models.py", "keras_1"]
    run(tmp_path, "--mode", "theano-cpu", "--packages", f"keras=={keras}", *BUILT, "--", *script).expect(0)
    words = ("--weights", tmp_path / "keras_1.h5", *BUILT)
    report, _ = to_torch(tmp_path / "keras_1.json", *words)
    assert report["versions"]["keras"] == keras and "traced" not in str(report["notes"])


@IN_THE_SHARD
@pytest.mark.parametrize(
    ("script", "name", "expected"),
    [
        ("tensorflow_models", "model.ckpt", "tensorflow"),
        ("as_frozen", "training_branch.pb", "training_branch"),
    ],
)
def test_a_tensorflow_graph_is_traced_whole(saved, to_torch, script, name, expected):
    folder = saved("tensorflow", script)
    to_torch(folder / name, *BUILT, expected=folder / f"{expected}.npz")


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (
            ("loaders/torch_layers/common.py", " if flips else kernel", " if False else kernel"),
            "first layer that differs is conv1d_1",
        ),
        # Its outputs are right, and only the gradient is not.
        (
            (
                "pytorch/writer.py",
                '"torch.cat([{all}]{settings})"',
                '"(lambda y: 2 * y - y.detach())(torch.cat([{all}]{settings}))"',
            ),
            "whose gradient differs",
        ),
    ],
)
def test_a_sabotaged_converter_is_caught(saved, tmp_path, edit, cause):
    model = saved("theano", "keras_models", *KINDS) / "two_inputs.h5"
    done = sabotaged(tmp_path, edit, "--model", model, "--output", tmp_path / "out", "--format", "torch")
    assert done.expect(1, "nothing was written", cause).json["relative_error"] > 0.01
    assert not (tmp_path / "out").exists()


def test_a_model_cannot_put_its_own_code_into_the_export(saved, tmp_path):
    """A model's code runs beside the loader, and could change what that describes."""
    model = saved("theano", "keras_models", *KINDS) / "two_inputs.h5"
    edit = (
        "loaders/network.py",
        "self._name = layer, name",
        'self._name = layer, name + \'=print(1);\\n#"""\'',
    )
    sabotaged(tmp_path, edit, "--model", model, "--output", tmp_path / "out", "--format", "torch").expect(0)
    code = (tmp_path / "out/model.py").read_text()
    assert "self.conv1d_1_print_1 = " in code and "print(" not in code


def test_an_export_that_has_learnt_more_is_not_replaced(saved, to_torch, tmp_path):
    model = saved("tensorflow", "keras_models", *KINDS) / "convnet.h5"
    to_torch(model, *BUILT)
    (tmp_path / "out/__pycache__").mkdir()
    (tmp_path / "out/__pycache__/model.cpython-313.pyc").write_text("compiled")
    to_torch(model, *BUILT)
    (tmp_path / "out/model.safetensors").write_text("a week of training")
    invoke("export", "--model", model, "--output", tmp_path / "out", "--format", "torch").expect(
        2, "would be lost"
    )
    assert (tmp_path / "out/model.safetensors").read_text() == "a week of training"


@IN_THE_SHARD
def test_the_keras_of_tensorflow_2(run, export, to_torch, tmp_path):
    top = write(tmp_path / "p", {"requirements.txt": "tensorflow==2.14.1"})
    shutil.copy(SAMPLES / "export/tf_keras.py", top / "net.py")
    run(top, "--", "python", "net.py").expect(0)
    export(f"{top}/net.py:build", "--weights", top / "weights.h5", expected=top / "whole.npz")
    assert "self.bidirectional_forward = " in to_torch(top / "whole.h5")[1]
