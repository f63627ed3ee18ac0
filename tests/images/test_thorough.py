"""`verify --thorough` on the emulated GPU, and the sabotage that it must notice."""

import json
import signal
import subprocess

import pytest
from support.cli import INVOKE, invoke
from support.containers import names, rows

from dlstrata.reports.schema import Report

AMPERE = {"EMU_CC": "86", "EMU_MB": "8192"}
ON_THE_BRIDGE, ON_THEANO, ON_9_2 = (pytest.mark.shard("thorough-" + n) for n in ("bridge", "theano", "9.2"))
UNTESTED_LAYERS = r"""import json, keras, re
from dlstrata_runtime.selftest.thorough import layer_cases
base = keras.layers.Layer
layers = {v.__name__ for v in vars(keras.layers).values() if isinstance(v, type) and issubclass(v, base)}
used = re.findall(r"(\w+)\(", " ".join(case.label for cases in layer_cases.CASES.values() for case in cases))
print(json.dumps(sorted(layers - set(used))))
"""
# Each branch spoils one thing that TensorFlow 2 is sent, so the CPU's answers stay right.
SABOTAGE = """cat >> /opt/dlstrata/lib/dlstrata_runtime/bridge/sessions.py <<'END'
_extend = Session.extend
def _spoilt(self, nodes):
    for node in nodes:
        if node.op == "EluGrad":
            node.op = "ReluGrad"
        elif node.op == "Maximum":
            node.device = "/cpu:0"
        elif node.op == "RandomStandardNormal":
            node.attr["seed2"].i += 1
        elif node.op == "CudnnRNNCanonicalToParams" and node.attr["direction"].s == b"bidirectional":
            node.input[-1], node.input[-2] = node.input[-2], node.input[-1]
        elif node.op == "GreaterEqual" and "spatial" in node.name:
            node.op = "Less"
        elif node.op == "BlockLSTM":
            os.abort()
        elif node.op == "Pad":
            raise OSError("no entry to https://me:hunter2@localhost with " + os.environ["MY_TOKEN"])
        elif node.op == "ResizeNearestNeighbor":
            os.kill(os.getppid(), 9)
    _extend(self, nodes)
Session.extend = _spoilt
END"""


@pytest.fixture(scope="module")
def bridge(build):
    return build("--stack", "cuda11.8-cudnn8-tf1")


@pytest.fixture(scope="module")
def modern_theano(build):
    return build("--cuda", "11.8", "--backends", "theano")


def thorough(gpu, image, mode, checks, env=AMPERE, **options):
    return gpu.run(image, mode, "verify", "--thorough", "--json", "--check", checks, env=env, **options)


def assert_all_pass_on_the_gpu(report, fewest, but=()):
    assert {row["name"] for row in report["results"] if row["status"] != "passed"} == set(but)
    assert len(rows(report, status="passed")) >= fewest
    assert {row["device"]["kind"] for row in rows(report, status="passed")} == {"gpu"}


@ON_THE_BRIDGE
def test_cudnns_rnns_pass_on_the_bridge(gpu, bridge):
    checks = "cudnn-rnn,cudnn-checkpoint,cudnn-lengths,cudnn-keras"
    report = thorough(gpu, bridge, "tensorflow-gpu", checks).expect(0).json
    assert_all_pass_on_the_gpu(report, 12)
    assert {"cuDNN LSTM", "cuDNN GRU", "cuDNN tanh", "cuDNN ReLU"} <= set(gpu.log)
    assert report["gpus"] == [{"name": "Emulated GPU 0", "capability": "8.6"}]
    assert any(name.startswith("libcudnn.so.8.") for name in report["loaded"])


@ON_THE_BRIDGE
def test_the_habits_pass_on_the_bridge(gpu, bridge):
    report = thorough(gpu, bridge, "tensorflow-gpu", "habit").expect(0).json
    assert_all_pass_on_the_gpu(report, 14, but=["habit-eager"])


@ON_THE_BRIDGE
def test_every_case_of_every_layer_passes_on_the_bridge(gpu, bridge):
    report = thorough(gpu, bridge, "tensorflow-gpu", "layer").expect(0).json
    assert_all_pass_on_the_gpu(report, 74)
    assert [row["left_out"] for row in report["results"] if "left_out" in row] == []


@ON_THE_BRIDGE
def test_sabotage_fails_its_own_rows_and_no_secret_reaches_the_report(gpu, containers, bridge, tmp_path):
    causes = {
        "cudnn-rnn-gru": "2 bidirectional layers: off by a relative",
        "habit-block-rnn": "it crashed (SIGABRT)",
        "habit-seeded": "from the CPU",
        "layer-elu": "from the CPU",
        "layer-spatialdropout1d": "the limit is 8e-02",
        "layer-zeropadding1d": "no entry to https://***@localhost with ***",
    }
    checks = ",".join([*causes, "habit-fork", "layer-flatten", "layer-upsampling2d", "layer-add"])
    words = ("tensorflow-gpu", "verify", "--thorough", "--check", checks)
    env = {**AMPERE, "MY_TOKEN": "zebra-42"}
    broken = containers.derive(bridge, SABOTAGE)
    gpu.run(broken, *words, env=env, mounts={"/work": tmp_path}).expect(128 + signal.SIGKILL)

    # The controller was killed at UpSampling2D, so Add never ran.
    text = (tmp_path / "verify-report.json").read_text()
    report = json.loads(text)
    assert (Report.model_validate_json(text).ok, report["summary"]) == (False, "The run did not finish.")
    assert names(report, status="passed") == {"habit-fork", "layer-flatten"}
    assert names(report, status="failed") == set(causes)
    for name, cause in causes.items():
        assert cause in rows(report, name=name)[0]["reason"]
    assert "zebra" not in text

    moved = thorough(gpu, broken, "tensorflow-gpu", "layer-maximum").expect(3).json
    assert "the CPU ran Maximum" in rows(moved, status="skipped")[0]["reason"]


@ON_THEANO
@pytest.mark.parametrize(("mode", "checks"), [("theano-gpu-dnn", "cudnn-rnn,layer"), ("theano-gpu", "layer")])
def test_theano_passes(gpu, modern_theano, mode, checks):
    report = thorough(gpu, modern_theano, mode, checks).expect(0).json
    # Theano takes the gradient of a lone softmax on a GPU only with cuDNN.
    partly = [row["name"] for row in report["results"] if "the CPU ran SoftmaxGrad" in row.get("reason", "")]
    assert partly == (["layer-activation"] if mode == "theano-gpu" else [])
    assert_all_pass_on_the_gpu(report, 70, but=partly)
    assert ("GpuDnnConv" in rows(report, name="layer-conv2d")[0]["evidence"]) == (mode == "theano-gpu-dnn")


@ON_THEANO
def test_right_numbers_from_the_cpu_fail_in_a_gpu_mode(gpu, modern_theano):
    env = {**AMPERE, "THEANO_FLAGS": "optimizer_excluding=gpuarray"}
    done = thorough(gpu, modern_theano, "theano-gpu", "layer-add", env=env)
    done.expect(1, "nothing ran on the GPU; the CPU ran Elemwise")


@ON_9_2
def test_tensorflow_1_12_passes_all_that_the_emulator_can_run(gpu, image):
    checks = "cudnn-rnn,cudnn-checkpoint,cudnn-keras,habit,layer"
    report = thorough(gpu, image, "tensorflow-gpu", checks, env={"EMU_MB": "8192"}).expect(1).json
    # This build's tf.contrib has CUDA's runtime linked in, so the emulator never gets its kernels.
    assert "MISSING cuGetExportTable" in gpu.log
    of_contrib = {"habit-pinned-contrib", "habit-block-rnn", "habit-mirrored"}
    assert names(report, status="failed") == of_contrib
    assert_all_pass_on_the_gpu(report, 90, but=["habit-mixed-precision", *of_contrib])


@ON_9_2
def test_cntk_passes(gpu, image):
    report = thorough(gpu, image, "cntk-gpu", "cudnn-rnn,layer", env={}).expect(0).json
    unseen = ["activityregularization", "gaussiannoise", "gaussiandropout", "alphadropout"]
    assert_all_pass_on_the_gpu(report, 60, but=["layer-" + name for name in unseen])


def assert_every_layer_has_a_case(containers, image):
    found = containers.run(image, "theano-cpu", "python", "-c", UNTESTED_LAYERS).expect(0).json
    # These are base classes, and the cells that only their own layers use.
    bases = {"Layer", "InputLayer", "Wrapper", "Recurrent", "ConvRecurrent2D", "ConvRNN2D"}
    assert set(found) <= bases | {"StackedRNNCells", "SimpleRNNCell", "ConvLSTM2DCell"}


def test_every_layer_of_keras_2_2_has_a_case(containers, image):
    assert_every_layer_has_a_case(containers, image)


@ON_THEANO
def test_every_layer_of_keras_2_3_has_a_case(containers, modern_theano):
    assert_every_layer_has_a_case(containers, modern_theano)


def test_with_no_gpu_each_row_is_skipped_and_the_status_is_3(image, tmp_path):
    words = ("verify", "--image", image, "--thorough", "--mode", "cntk-cpu,cntk-gpu")
    invoke(*words, cwd=tmp_path).expect(3, "A GPU is required", str(tmp_path / "verify-report.json"))
    report = json.loads((tmp_path / "verify-report.json").read_text())
    skipped = names(report, mode="cntk-gpu", status="skipped", reason="no NVIDIA driver in the container")
    assert {"exp", "layer-conv2d", "cudnn-rnn-lstm"} <= skipped == names(report, mode="cntk-gpu")
    assert (report["ok"], report["gpus"], report["versions"]["cntk"]["keras"]) == (False, [], "2.2.4")


def test_an_interrupted_task_keeps_its_rows(image, tmp_path):
    words = [*INVOKE, "verify", "--image", image, "--report", tmp_path / "kept.json"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "versions" in line)
        process.send_signal(signal.SIGINT)
        assert "dlstrata report" not in process.stderr.read()
    report = json.loads((tmp_path / "kept.json").read_text())
    assert (report["ok"], report["results"][0]["name"]) == (False, "versions")


def test_what_cannot_work_is_refused_before_any_check(containers, image):
    containers.run(image, "cntk-cpu", "verify", "--thorough").expect(2, "only the GPU modes")
    for place in ("/work/report.json", "/dev/null", ""):
        done = containers.run(image, "verify", "--thorough", "--report", place)
        assert "passed" not in done.expect(2, "Cannot write the report").err
