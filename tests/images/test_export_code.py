"""Weights with no architecture get their model from the project's own code."""

import json
import shlex
import shutil

import pytest
from support.cli import invoke
from support.containers import SAMPLES
from support.model_exports import BUILT, IN_THE_SHARD, NO_COMPILER
from support.saved import SAVED_AS

CODE = SAMPLES / "export/own_code"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setenv("THEANO_FLAGS", NO_COMPILER)


@pytest.fixture
def project(tmp_path):
    def with_files(*names):
        (tmp_path / "p").mkdir()
        for name in names:
            (tmp_path / "p" / name).write_bytes(
                SAVED_AS["powershell" if "script" in name else "crlf"]((CODE / name).read_text())
            )
        return tmp_path / "p"

    return with_files


@pytest.fixture
def of_keras(saved, project):
    return saved("tensorflow", "own_code/keras_nets"), project("keras_nets.py", "keras_script.py")


@pytest.mark.parametrize(
    ("code", "weights"),
    [
        ("keras_nets.py:build(3, size=8)", "convnet.h5"),
        ("keras_script.py:model", "dense.h5"),
        pytest.param("keras_nets.py:Detector", "convnet.h5", marks=IN_THE_SHARD),
        pytest.param("keras_nets.py:train", "dense.h5", marks=IN_THE_SHARD),
        pytest.param("keras_nets.py:main.model", "dense.h5", marks=IN_THE_SHARD),
        pytest.param("keras_nets.py:both", "dense.h5", marks=IN_THE_SHARD),
        pytest.param("keras_nets.py:build(3)", "convnet.pkl", marks=IN_THE_SHARD),
    ],
)
def test_keras_weights(of_keras, export, code, weights):
    folder, top = of_keras
    given = folder / weights
    report = export(f"{top}/{code}", "--weights", given, *BUILT, expected=given.with_suffix(".npz"))
    assert (report["format"], report["backend"]) == ("code", "tensorflow")


@IN_THE_SHARD
def test_a_notebook(of_keras, export):
    folder, top = of_keras
    cells = ["%matplotlib inline", "this is no Python", (CODE / "keras_script.py").read_text()]
    notebook = {
        "nbformat": 4,
        "cells": [{"cell_type": "code", "source": one.splitlines(True)} for one in cells],
    }
    (top / "n.ipynb").write_text(json.dumps(notebook))
    export(f"{top}/n.ipynb:model", "--weights", folder / "dense.h5", *BUILT, expected=folder / "dense.npz")


def test_the_functions_that_fit_are_listed_and_work(of_keras, export, tmp_path):
    folder, top = of_keras
    words = ("export", "--model", folder / "convnet.h5", "--output", tmp_path / "m.onnx", "--json")
    invoke(*words).expect(2, "holds weights alone", "--project DIR --model FILE.py:FUNCTION")
    done = invoke(*words, "--project", top, *BUILT).expect(2, "fit this code")
    fitting = done.json["candidates"]
    assert [one.rpartition("/")[2] for one in fitting] == ["keras_nets.py:build(3)", "keras_nets.py:Detector"]
    assert f"--model {shlex.quote(fitting[0])}" in done.json["error"]
    export(fitting[0], "--weights", folder / "convnet.h5", *BUILT, expected=folder / "convnet.npz")


@pytest.mark.parametrize(
    ("backend", "call", "cause"),
    [
        ("theano", "build(4)", "do not fit"),  # Theano's variables would take any shape.
        pytest.param("tensorflow", "build", "Give a function its arguments", marks=IN_THE_SHARD),
        pytest.param("tensorflow", "bulid(3)", "list what could fit", marks=IN_THE_SHARD),
        pytest.param("tensorflow", "build(3 if weights else 0)", "may not load them", marks=IN_THE_SHARD),
    ],
)
def test_code_that_would_leave_random_weights_is_refused(saved, project, tmp_path, backend, call, cause):
    weights = saved(backend, "own_code/keras_nets") / "convnet.h5"
    words = ("--model", f"{project('keras_nets.py')}/keras_nets.py:{call}", "--weights", weights)
    invoke("export", *words, "--output", tmp_path / "m.onnx", *BUILT).expect(2, cause)
    assert not (tmp_path / "m.onnx").exists()


def test_a_graph_of_theano_itself(saved, project, export, to_torch, tmp_path):
    folder, code = saved("theano", "own_code/theano_nets"), f"{project('theano_nets.py')}/theano_nets.py"
    given, expected = ("--weights", folder / "theano.pkl", *BUILT), folder / "theano.npz"
    assert export(f"{code}:Net", *given, expected=expected)["outputs"] == ["scores"]
    to_torch(f"{code}:ends", *given, expected=expected)
    done = invoke("export", "--model", f"{code}:ends()[:2]", *given, "--output", tmp_path / "m.onnx")
    done.expect(2, "which array is which weight")


@IN_THE_SHARD
def test_a_checkpoint_with_no_graph(saved, project, export, tmp_path):
    folder, top = saved("tensorflow", "own_code/tensorflow_nets"), project("tensorflow_nets.py")
    words = ("--output", tmp_path / "m.onnx", "--project", top, "--json", *BUILT)
    call = invoke("export", "--model", folder / "bare.ckpt", *words).expect(2).json["candidates"][0]
    for name in ("bare.ckpt", "one_file.ckpt"):
        export(call, "--weights", folder / name, *BUILT, expected=folder / "bare.npz")
    for end, cause in ((", 5)", "has no dense/kernel of shape [36, 5]"), (", 4, True)", "for inference")):
        wrong = ("--model", call.replace(", 4)", end), "--weights", folder / "bare.ckpt")
        invoke("export", *wrong, *words).expect(2, cause)


@pytest.mark.parametrize(
    ("stack", "name", "weights"),
    [
        (BUILT, "convnet", "convnet.pkl"),
        pytest.param(
            ("--stack", "cuda10.0-cudnn7-py27"), "recurrent", "recurrent_weights.npz", marks=IN_THE_SHARD
        ),
    ],
)
def test_lasagne(run, export, to_torch, tmp_path, stack, name, weights):
    (top := tmp_path / "p").mkdir()
    shutil.copy(CODE / "lasagne_nets.py", top)
    (top / "requirements.txt").write_text("Lasagne==0.1\n")
    run(top, *stack, "--", "python", "lasagne_nets.py").expect(0)
    words = (f"{top}/lasagne_nets.py:{name}", "--weights", top / weights, *stack)
    assert export(*words, expected=top / f"{name}.npz")["versions"]["lasagne"] == "0.1"
    whole = (f"{top}/lasagne_nets.py:unpickle(weights)", "--weights", top / f"{name}_whole.pkl", *stack)
    _, code = to_torch(*(words if name == "convnet" else whole), expected=top / f"{name}.npz")
    assert ("self.first = nn.Conv2d(" if name == "convnet" else " = nn.GRU(") in code


def test_a_model_inside_a_lambda_does_not_stay_random(of_keras, tmp_path):
    folder, top = of_keras
    words = ("--model", f"{top}/keras_nets.py:hidden", "--weights", folder / "dense.h5", *BUILT)
    invoke("export", *words, "--output", tmp_path / "m.onnx").expect(2, "The model uses another")
