"""What --fast changes reaches the emulated GPU's libraries, and shows in reports and records."""

import pytest
from support.cli import invoke
from support.containers import rows
from support.projects import write

AMPERE = {"EMU_CC": "86", "EMU_MB": "8192"}
TIMED, TF32_IN_CUDNN, TF32_IN_CUBLAS = (
    "cuDNN timed its algorithms",
    "cuDNN may use TF32",
    "TF32 was asked for",
)
CONVOLUTION = """import numpy, theano
x = theano.shared(numpy.ones((2, 2, 5, 5), "float32"))
print(theano.tensor.nnet.conv2d(x, x).eval().sum())
"""
# The child is TensorFlow 1.15 itself, which aborts on the flags of TensorFlow 2's XLA.
# The product is a batch, since TensorFlow 2.14 asks cuBLAS for TF32 only then.
PRODUCT = """import os, subprocess, numpy, tensorflow as tf
x, metadata = tf.placeholder(tf.float32, (2, 8, 8)), tf.RunMetadata()
y = tf.reduce_max(tf.abs(tf.nn.relu(tf.matmul(x, x) * 2 - 1) + x) / 4)
for level in (0, -1):
    config = tf.ConfigProto(graph_options={"optimizer_options": {"global_jit_level": level}})
    options = tf.RunOptions(output_partition_graphs=True)
    value = tf.Session(config=config).run(y, {x: numpy.ones((2, 8, 8))}, options, metadata)
    print(value, any(node.op == "_XlaRun" for graph in metadata.partition_graphs for node in graph.node))
child = "import tensorflow as tf; tf.Session().run(tf.ones(1))"
subprocess.check_call(["tensorflow-cpu", "python", "-c", child], env=dict(os.environ, DLSTRATA_BRIDGE="0"))
"""


def said(done):
    return [line for line in done.err.splitlines() if "--fast" in line]


@pytest.mark.shard("thorough-theano")
@pytest.mark.parametrize(
    ("start", "env", "reached", "phrase"),
    [
        ("theano-gpu-dnn", {}, set(), None),
        ("theano-gpu-dnn --fast", {}, {TIMED, TF32_IN_CUDNN}, "allows TF32"),
        ("--fast theano-gpu-dnn", {"EMU_CC": "70"}, {TIMED}, "TF32 needs compute 8.0"),
        ("", {"DLSTRATA_FAST": "1"}, {TIMED, TF32_IN_CUDNN}, "lets cuDNN time"),
        ("theano-gpu-dnn env DLSTRATA_FAST=1", {}, {TIMED, TF32_IN_CUDNN}, "allows TF32"),
        ("--fast env NVIDIA_TF32_OVERRIDE=0", {}, {TIMED}, "your own NVIDIA_TF32_OVERRIDE=0 stays"),
        ("theano-gpu --fast", {}, set(), "changes nothing; it needs cuDNN"),
    ],
)
def test_theanos_settings_reach_cudnn(gpu, build, start, env, reached, phrase):
    image = build("--cuda", "11.8", "--backends", "theano")
    done = gpu.run(image, *start.split(), "python", "-c", CONVOLUTION, env={**AMPERE, **env}).expect(0)
    assert (done.out, {TIMED, TF32_IN_CUDNN} & set(gpu.log)) == ("200.0\n", reached)
    assert [phrase in line for line in said(done)] == ([True] if phrase else [])


@pytest.mark.shard("thorough-bridge")
@pytest.mark.parametrize("is_fast", [False, True])
def test_the_bridge_gets_tf32_and_xla_unless_a_session_says_no(gpu, build, is_fast):
    image = build("--stack", "cuda11.8-cudnn8-tf1")
    done = gpu.python(image, "tensorflow-gpu", PRODUCT, env={**AMPERE, "DLSTRATA_FAST": str(int(is_fast))})
    assert done.expect(0).out == f"4.0 {is_fast}\n4.0 False\n"
    assert (TF32_IN_CUBLAS in gpu.log) == is_fast


@pytest.mark.shard("thorough-bridge")
@pytest.mark.parametrize(
    ("words", "env", "loosened"),
    [
        ("verify --check exp", {}, None),
        ("verify --check exp", {"NVIDIA_TF32_OVERRIDE": "1"}, ["TF32"]),
        ("--fast verify --thorough --check train-step,habit-seeded,layer-gru", {}, ["TF32", "XLA"]),
        ("bench --fast --workload exp", {}, ["TF32", "XLA"]),
    ],
)
def test_a_report_names_loosened_rounding(gpu, build, words, env, loosened):
    image = build("--stack", "cuda11.8-cudnn8-tf1")
    done = gpu.run(image, "tensorflow-gpu", *words.split(), "--json", env={**AMPERE, **env}).expect(0)
    assert {str(row.get("loosened")) for row in rows(done.json, status="passed")} == {str(loosened)}
    assert ("with rounding loosened by TF32" in done.json["summary"]) == bool(loosened)
    assert done.json["fast"] == ("--fast" in words) == (len(said(done)) == 1)


def test_on_a_cpu_it_changes_nothing_and_says_so_once(containers, image):
    script = "import keras, subprocess; subprocess.check_call(['python', '-c', 'import cntk'])"
    done = containers.run(image, "cntk-cpu", "--fast", "python", "-c", script).expect(0)
    assert said(done) == ["dlstrata: For cntk, --fast changes nothing; it is only for a CUDA GPU."]
    containers.run(image, "true", environment={"DLSTRATA_FAST": "yes"}).expect(2, "Set it to 1 or 0")


def test_a_record_keeps_it_and_a_repeat_follows_the_record(run, theano_image, tmp_path, monkeypatch):
    monkeypatch.setenv("DLSTRATA_DATA", str(tmp_path / "data"))
    project = write(tmp_path / "project", {"train.py": "import theano\n"}, "2018-06-01")
    notice = "For theano, --fast changes nothing"
    run(project, "--image", theano_image, "--fast", "--", "python", "train.py").expect(0, notice)
    invoke("runs", "--show", "last").expect(0, "DLSTRATA_FAST=1")
    invoke("run", "--again", "last").expect(0, notice, "the settings are those of the run")
    assert notice not in run(project, "--image", theano_image, "--", "python", "train.py").expect(0).err
    assert notice not in invoke("run", "--again", "last", env={"DLSTRATA_FAST": 1}).expect(0).err
