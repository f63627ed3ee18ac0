import pytest
from support.cli import invoke
from support.projects import write

from dlstrata.errors import BadInput
from dlstrata.export import model_files
from dlstrata.project import lfs

CHECKPOINT = dict.fromkeys(["m.ckpt-5.meta", "m.ckpt-5.index", "m.ckpt-5.data-00000-of-00001"], "x")


@pytest.mark.parametrize("name", [*CHECKPOINT, "m.ckpt-5", "."])
def test_any_name_of_a_checkpoint_finds_all_of_it_and_no_other(tmp_path, name):
    write(tmp_path, CHECKPOINT | {"m.ckpt-50.index": "x"})
    found = model_files.gather(str(tmp_path / name), None)
    assert (found.kind, {path.name for path in found.files.values()}) == ("checkpoint", set(CHECKPOINT))


@pytest.mark.parametrize(
    ("others", "taken"),
    [
        (["w.h5"], "w.h5"),
        (["a.h5", "NET.HDF5"], "NET.HDF5"),
        (["w.h5.gz"], "w.h5.gz"),
        (["a.h5", "b.h5"], None),
        ([], None),
    ],
)
def test_weights_beside_an_architecture_are_taken_only_without_doubt(tmp_path, others, taken):
    write(tmp_path, dict.fromkeys(["net.json", *others], "x"))
    found = model_files.gather(str(tmp_path / "net.json"), None).files
    assert found.get("beside") == (taken and tmp_path / taken)


def test_a_link_that_came_with_the_model_does_not_leave_its_folder(tmp_path):
    write(tmp_path, {"secret": "x", "m/net.json": "x"})
    (tmp_path / "m/net.h5").symlink_to(tmp_path / "secret")
    with pytest.raises(BadInput, match="is a link that leaves"):
        model_files.gather(str(tmp_path / "m/net.json"), None)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--model m.h5", "Give --model FILE --output"),
        ("--model m.h5 --output m.pb", "must end in .onnx"),
        ("--model missing.h5 --output m.onnx", "does not exist"),
        ("--model empty.h5 --output m.onnx", "is empty"),
        ("--model pointer.h5 --output m.onnx", "git lfs pull"),
        ("--model a.meta --output m.onnx", "Copy the whole checkpoint"),
        ("--model w.npz --output w.npz", "would be lost"),
        ("--model m.h5 --output m.onnx --sample missing.npz", "is not a file"),
        ("--model m.h5 --output m.onnx --backend torch", "Choose from"),
        ("--model m.h5 --output m.npz --outputs x", "are for ONNX"),
        ("--model m.h5 --output m.onnx --opset 9", "from 11 to 23"),
        ("--model m.h5 --output m.onnx --opset new", "from 11 to 23"),
        ("--model m.h5 --output m.npz --opset 13", "is for ONNX"),
        ("--model m.h5 --output net", "add --format torch"),
        ("--model m.h5 --output net --format jax", "Choose from"),
        ("--model m.h5 --output m.onnx --format torch", "name a folder"),
        ("--model m.h5 --output . --format torch", "would be lost"),
        ("--model m.py:build --output m.onnx", "with --weights"),
        ("--model m.py:build( --weights m.h5 --output m.onnx", "is not a name or a call"),
        ("--model gone.py:build --weights m.h5 --output m.onnx", "does not exist"),
        ("--model m.py:build --weights m.h5 --output m.npz", "with no code"),
        ("--model m.py:build --weights m.h5 --output m.onnx --project /usr", "a folder that holds it"),
        ("--project . --output net --format torch", "Name it with --model"),
        ("--project . --output m.onnx", "Name it with --model"),
        ("--project . --output .", "would be lost"),
    ],
)
def test_bad_options_are_refused_before_the_engine_is_asked(tmp_path, words, cause):
    files = {"m.h5": "x", "empty.h5": "", "pointer.h5": lfs.POINTER + b"v1", "a.meta": "x", "w.npz": "x"}
    files["m.py"] = "x"
    done = invoke("export", *words.split(), cwd=write(tmp_path, files), env={"DOCKER_HOST": "unix:///none"})
    done.expect(2, cause)
    assert {path.name for path in tmp_path.iterdir()} == set(files)


@pytest.mark.parametrize(
    ("call", "loads_itself"), [("f(weights)", True), ("f(weights=None)", False), ("f('weights/a.h5')", False)]
)
def test_only_the_name_weights_leaves_the_loading_to_the_code(tmp_path, call, loads_itself):
    write(tmp_path, {"M.PY": "x", "w.h5": "x"})
    assert (
        model_files.gather(f"{tmp_path}/M.PY:{call}", str(tmp_path / "w.h5")).code.loads_itself
        == loads_itself
    )
