"""Models are saved by the real frameworks. Each export must also match what they predicted before saving."""

import gzip
import hashlib
import json
import lzma
import shutil
import tarfile

import pytest
from support.cli import invoke
from support.containers import SAMPLES
from support.daemons import small_disk
from support.model_exports import BUILT, IN_THE_SHARD, KINDS, NO_COMPILER, converter, sabotaged, weights
from support.projects import write
from support.saved import SAVED_AS


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("backend", ["theano", "tensorflow", "cntk"])
def test_a_keras_model_from_each_backend(saved, export, monkeypatch, backend, kind):
    if kind != "convnet":  # Theano would compile for half a minute. The shard has such models compiled.
        monkeypatch.setenv("THEANO_FLAGS", NO_COMPILER)
    report = export(saved(backend, "keras_models", *KINDS) / f"{kind}.h5", *BUILT)
    assert (report["format"], report["backend"]) == ("keras", backend)
    assert kind != "two_inputs" or report["inputs"] == ["signal", "facts"]


@IN_THE_SHARD
@pytest.mark.parametrize("backend", ["theano", "tensorflow", "cntk"])
def test_the_file_says_which_stack_it_needs(saved, export, backend):
    report = export(saved(backend, "keras_models", *KINDS) / "recurrent.h5")
    assert (report["stack"], report["versions"]["keras"]) == ("cuda10.0-cudnn7", "2.2.4")


@IN_THE_SHARD
@pytest.mark.parametrize("group", ["images", "sequences", "vectors"])
@pytest.mark.parametrize("backend", ["theano", "tensorflow"])
def test_most_of_the_layers_of_keras(saved, export, backend, group):
    export(saved(backend, "keras_layers", group) / f"{group}.h5", *BUILT)


def test_a_keras_1_file_is_loaded_by_its_own_release(run, export, tmp_path, monkeypatch):
    monkeypatch.setenv("THEANO_FLAGS", NO_COMPILER)
    shutil.copy(SAMPLES / "export/keras_models.py", tmp_path)
    script = ["python", "keras_models.py", "keras_1"]
    run(tmp_path, "--mode", "theano-cpu", "--packages", "keras==1.2.2", *BUILT, "--", *script).expect(0)
    report = export(tmp_path / "keras_1.h5", *BUILT)
    assert (report["backend"], report["versions"]["keras"]) == ("theano", "1.2.2")
    renamed = shutil.copy(tmp_path / "keras_1.h5", tmp_path / "Converted_TF_kernels.h5")
    done = invoke("export", "--model", renamed, "--output", tmp_path / "w.npz", "--json")
    assert done.expect(0).json["backend"] == "tensorflow"


def test_a_converter_that_forgets_to_flip_is_caught(saved, tmp_path):
    (tmp_path / "out.onnx").write_text("an earlier export")
    model = saved("theano", "keras_models", *KINDS) / "two_inputs.h5"
    edit = ("converters/theano_layers.py", " if flips else name", " if False else name")
    done = sabotaged(tmp_path, edit, "--model", model, "--output", tmp_path / "out.onnx")
    done.expect(1, "nothing was written", "The first layer that differs is conv1d_1")
    assert (done.json["ok"], done.json["layer"]) == (False, "conv1d_1")
    assert done.json["relative_error"] > 0.01
    assert (tmp_path / "out.onnx").read_text() == "an earlier export"


@pytest.mark.parametrize(
    "name",
    ["model.ckpt", *(pytest.param(n, marks=IN_THE_SHARD) for n in ("saved", "frozen.pb"))],
)
def test_a_tensorflow_model_is_exported_for_inference(saved, export, name):
    folder = saved("tensorflow", "tensorflow_models")
    report = export(folder / name, *BUILT, expected=folder / "tensorflow.npz")
    assert report["inputs"] == ["pictures" if name == "saved" else "images"]
    assert "is_training is fixed to False, for inference." in report["notes"]


@IN_THE_SHARD
@pytest.mark.parametrize(("name", "options"), [("layers.h5", ()), ("model.ckpt", ("--outputs", "last"))])
def test_a_model_that_only_a_gpu_could_run(saved, export, name, options):
    export(saved("tensorflow", "for_a_gpu") / name, *options, *BUILT)


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_of_cntk_itself(saved, export, kind):
    assert export(saved("cntk", "cntk_models") / f"own_{kind}.cntk", *BUILT)["format"] == "cntk"


def test_a_project_brings_its_layers_which_run_with_no_network(saved, export, tmp_path):
    model = saved("tensorflow", "keras_models", "custom") / "custom.h5"
    done = invoke("export", "--model", model, "--output", tmp_path / "a.onnx", *BUILT)
    done.expect(2, "needs Scale", "--project")
    (tmp_path / "p").mkdir()
    source = (SAMPLES / "export/own_layers.py").read_text() + "\nexit('a whole training run')\n"
    (tmp_path / "p/train.py").write_bytes(SAVED_AS["crlf"](source))
    assert "Scale comes from train.py." in export(model, "--project", tmp_path / "p", *BUILT)["notes"]


def test_other_weights_replace_those_of_a_whole_model(saved, export, tmp_path):
    folder = saved("tensorflow", "as_trained")
    export(folder / "full.h5", "--weights", folder / "best.h5", *BUILT, expected=folder / "best.npz")
    for model, words, message in (
        ("best.h5", ["--weights", folder / "full.h5"], "holds weights alone"),
        ("full.h5", ["--weights", folder / "best.npz"], "not an HDF5 file"),
        ("full.npz", ["--weights", folder / "best.h5"], "Leave out --weights"),
        ("full.h5", BUILT, "Leave out the options"),
    ):
        invoke("export", "--model", folder / model, "--output", tmp_path / "w.npz", *words).expect(2, message)


@pytest.mark.parametrize(
    "settings",
    [
        {"keras.json": '{"image_data_format": "channels_first"}'},
        {"train.py": "from own import Peak, K\nK.set_image_dim_ordering('th')\n"},
    ],
)
def test_a_custom_layer_gets_the_settings_of_its_project(saved, export, tmp_path, settings):
    project = write(tmp_path / "p", {"own.py": (SAMPLES / "export/as_trained.py").read_text(), **settings})
    export(saved("tensorflow", "as_trained") / "peak.h5", "--project", project, *BUILT)


def test_code_that_could_mean_two_things_is_refused(saved, export, tmp_path):
    folder, source = saved("tensorflow", "as_trained"), (SAMPLES / "export/as_trained.py").read_text()
    project = write(tmp_path / "p", {"a.py": source, "b.py": source.replace("K.abs", "K.square")})
    words = ["export", "--output", tmp_path / "out.onnx", *BUILT, "--model"]
    invoke(*words, folder / "peak.h5", "--project", project).expect(2, "differs between a.py and b.py")
    invoke(*words, folder / "asks.h5").expect(2, "--channels first")
    export(folder / "asks.h5", "--channels", "first", *BUILT)


def test_an_lstm_that_gave_its_state_on_cntk_is_exported_so(containers, image, export, tmp_path):
    script = "python /samples/uncorrected.py /samples/export/keras_models.py recurrent"
    containers.run(image, "cntk-cpu", *script.split(), mounts={"/work": tmp_path}).expect(0)
    assert "cell's state" in str(export(tmp_path / "recurrent.h5", *BUILT)["notes"])


def test_samples_are_used_and_checked(saved, export, tmp_path):
    folder = saved("cntk", "cntk_models")
    model = folder / "own_two_inputs.cntk"
    assert export(model, "--sample", model.with_suffix(".npz"), *BUILT)["batch_sizes"] == [1, 3]
    words = ("--model", model, "--output", tmp_path / "b.onnx", "--sample", folder / "own_convnet.npz")
    invoke("export", *words, *BUILT).expect(2, "takes numbers of shape")
    assert not (tmp_path / "b.onnx").exists()


def test_weights_keep_their_names(containers, saved, tmp_path):
    model = saved("theano", "keras_models", *KINDS) / "convnet.h5"
    report = invoke("export", "--model", model, "--output", tmp_path / "w.npz", "--json").expect(0).json
    assert report["weights"]["conv2d_1/kernel"] == [3, 2, 3, 4]
    assert weights(containers, tmp_path / "w.npz", "(held['normalised/moving_variance'] >= 0.5).sum()") == "4"


@pytest.mark.parametrize("python", ["3", pytest.param("2", marks=IN_THE_SHARD)])
def test_the_weights_of_pickles(containers, saved, build, image, tmp_path, python):
    made_in = image if python == "3" else build("--stack", "cuda10.0-cudnn7-py27")
    folder = saved("theano", "pickles", image=made_in)
    for name, expected in {
        "object.pkl": "{'W': 15.0}",
        "values.pkl.gz": "{'param values/0': -6.0, 'param values/1': 3.0}",
    }.items():
        invoke("export", "--model", folder / name, "--output", tmp_path / "w.npz").expect(0)
        assert (
            weights(containers, tmp_path / "w.npz", "{k: float(v.sum()) for k, v in held.items()}")
            == expected
        )


def test_a_file_that_is_no_model_is_refused(saved, tmp_path):
    whole = (saved("theano", "keras_models", *KINDS) / "convnet.h5").read_bytes()
    for content, cause in ((whole[: len(whole) // 2], "cannot be read"), (b"<html>", "in no format")):
        (tmp_path / "m.h5").write_bytes(content)
        invoke("export", "--model", tmp_path / "m.h5", "--output", tmp_path / "m.onnx").expect(2, cause)
    assert not (tmp_path / "m.onnx").exists()


@pytest.mark.parametrize(
    "name",
    [
        "training_branch.pb",
        "optimised.pb",
        "queue.ckpt",
        *(
            pytest.param(n, marks=IN_THE_SHARD)
            for n in (
                "channels_first.pb",
                "block_lstm.ckpt",
                "dataset.ckpt",
                "cropping.pb",
                "one_batch.pb",
                "faint.pb",
            )
        ),
    ],
)
def test_a_graph_as_people_left_it_needs_no_options(saved, export, name):
    export(saved("tensorflow", "as_frozen") / name, *BUILT)


@IN_THE_SHARD
def test_a_graph_with_no_rank_takes_a_sample(saved, export, containers, tmp_path):
    folder = saved("tensorflow", "as_frozen")
    script = "import numpy; numpy.savez('/out/s.npz', numpy.load('/a.npz')['arr_0'])"
    mounts = {"/out": tmp_path, "/a.npz:ro": folder / "optimised.npz"}
    containers.run(converter(containers), "-c", script, entrypoint="python", mounts=mounts).expect(0)
    export(folder / "optimised.pb", "--sample", tmp_path / "s.npz", *BUILT)


def described(containers, path):
    script = (
        "import json, onnx; model = onnx.load('/m'); facts = {p.key: p.value for p in model.metadata_props}; "
        "print(json.dumps(facts | {'opset': model.opset_import[0].version}))"
    )
    return (
        containers.run(converter(containers), "-c", script, entrypoint="python", mounts={"/m:ro": path})
        .expect(0)
        .json
    )


def test_a_compressed_file_is_read_and_its_export_says_where_it_came_from(
    saved, export, containers, tmp_path
):
    model = saved("tensorflow", "keras_models", *KINDS) / "convnet.h5"
    (packed := tmp_path / "m.h5.gz").write_bytes(gzip.compress(model.read_bytes()))
    report = export(packed, "--opset", "12", *BUILT, expected=model.with_suffix(".npz"))
    facts = described(containers, tmp_path / "out.onnx")
    assert (facts["opset"], report["opset"], facts["dlstrata.format"]) == (12, 12, "1")
    assert json.loads(facts["dlstrata.source"]) == {
        "m.h5.gz": hashlib.sha256(packed.read_bytes()).hexdigest()
    }
    assert json.loads(facts["dlstrata.versions"]) == report["versions"]
    assert float(facts["dlstrata.relative_error"]) == report["relative_error"]


@IN_THE_SHARD
@pytest.mark.parametrize(
    ("backend", "script", "name", "opset"),
    [
        *(("theano", "keras_layers", group, n) for group in ("images", "sequences") for n in (12, 17)),
        ("theano", "keras_layers", "vectors", 23),
        ("theano", "keras_models", "recurrent", 11),
        ("tensorflow", "keras_models", "recurrent", 21),
        ("cntk", "cntk_models", "own_convnet", 13),
    ],
)
def test_other_opsets(saved, export, containers, monkeypatch, tmp_path, backend, script, name, opset):
    monkeypatch.setenv("THEANO_FLAGS", NO_COMPILER)
    folder = saved(backend, script, *{"keras_layers": [name], "keras_models": KINDS}.get(script, ()))
    export(folder / f"{name}.{'cntk' if backend == 'cntk' else 'h5'}", "--opset", str(opset), *BUILT)
    assert described(containers, tmp_path / "out.onnx")["opset"] == opset


def test_weights_as_safetensors(containers, saved, tmp_path):
    model = saved("theano", "keras_models", *KINDS) / "convnet.h5"
    (tmp_path / "m.H5.XZ").write_bytes(lzma.compress(model.read_bytes()))
    invoke("export", "--model", tmp_path / "m.H5.XZ", "--output", tmp_path / "w.safetensors").expect(0)
    script = (
        "import h5py, safetensors; file = safetensors.safe_open('/w', 'numpy'); "
        "kernel = h5py.File('/m')['model_weights/conv2d_1/conv2d_1/kernel'][()]; "
        "assert (file.get_tensor('conv2d_1/kernel') == kernel).all(); "
        "assert 'm.H5.XZ' in file.metadata()['dlstrata.source']"
    )
    mounts = {"/w:ro": tmp_path / "w.safetensors", "/m:ro": model}
    containers.run(converter(containers), "-c", script, entrypoint="python", mounts=mounts).expect(0)


def test_an_archive_or_a_cut_stream_is_named_as_such(saved, tmp_path):
    model = saved("theano", "keras_models", *KINDS) / "convnet.h5"
    with tarfile.open(tmp_path / "m.tar.gz", "w:gz") as archive:
        archive.add(model, "m.h5")
    (tmp_path / "m.h5.gz").write_bytes(gzip.compress(model.read_bytes())[:-50])
    for name, cause in (("m.tar.gz", "Unpack it"), ("m.h5.gz", "cannot be unpacked")):
        invoke("export", "--model", tmp_path / name, "--output", tmp_path / "m.onnx").expect(2, cause)


def test_a_full_disk_under_the_output_is_named(saved):
    model = saved("theano", "keras_models", *KINDS) / "convnet.h5"
    with small_disk("64k") as folder:
        (folder / "w.npz").write_text("earlier")
        (folder / "filler").write_bytes(bytes(shutil.disk_usage(folder).free))
        done = invoke("export", "--model", model, "--output", folder / "w.npz").expect(
            3, f"is full ({folder}/w.npz)"
        )
        assert "DLSTRATA_CACHE" not in done.err and (folder / "w.npz").read_text() == "earlier"


@IN_THE_SHARD
def test_a_random_model_is_told_where_to_end(saved, tmp_path):
    words = (
        "export",
        "--model",
        saved("tensorflow", "as_frozen") / "noisy.pb",
        "--output",
        tmp_path / "m.onnx",
    )
    invoke(*words, *BUILT).expect(1, "--outputs steady/BiasAdd")
    invoke(*words, *BUILT, "--outputs", "steady/BiasAdd").expect(0)


@IN_THE_SHARD
def test_the_loops_of_keras_2_3(run, export, to_torch, tmp_path):
    (top := tmp_path / "p").mkdir()
    shutil.copy(SAMPLES / "export/keras_models.py", top)
    words = ("--mode", "tensorflow-cpu", "--packages", "keras==2.3.1", "--packages", "tensorflow==1.15.5")
    run(top, *words, "--", "python", "keras_models.py", "recurrent").expect(0)
    assert export(top / "recurrent.h5")["versions"]["keras"] == "2.3.1"
    to_torch(top / "recurrent.h5")
