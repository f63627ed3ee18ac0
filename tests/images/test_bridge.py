"""TensorFlow 1 on TensorFlow 2's kernels. The usual run tests CUDA 11.8 on Python 3, and shards the rest."""

import ast
import json
import signal
import time
from contextlib import closing

import pytest
from support.containers import SAMPLES, Containers, names, rows
from support.shards import each, shard_of

from dlstrata.stacks import catalog

USUAL = "cuda11.8-cudnn8-tf1"
BRIDGED = [
    pytest.param(file.stack.name, marks=() if file.stack.name == USUAL else shard_of(file.stack.name))
    for file in catalog.shipped()
    if file.stack.bridged
]
CASES = [
    node.name
    for node in ast.parse((SAMPLES / "bridge/cases.py").read_text()).body
    if isinstance(node, ast.FunctionDef) and node.decorator_list
]
AMPERE = {"EMU_CC": "86", "EMU_MB": "8192"}
START = "import sys, threading, numpy, tensorflow as tf\ntf.logging.set_verbosity(40)\n"


@pytest.fixture(scope="module")
def usual(build):
    return build("--stack", USUAL)


@pytest.fixture(scope="module", params=BRIDGED)
def bridged(request, build):
    return build("--stack", request.param)


@pytest.fixture(scope="module")
def results(client, bridged, tmp_path_factory):
    """Run the cases on 1.15 alone, then on the bridge with 1.15's models, and load its models in 1.15."""
    folder = tmp_path_factory.mktemp("cases")

    def run(name, *other, **environment):
        (folder / name).mkdir()
        command = ("tensorflow-cpu", "python", "/samples/bridge/cases.py", f"/out/{name}", *other)
        with closing(Containers(client)) as owner:
            done = owner.run(bridged, *command, mounts={"/out": folder}, environment=environment).expect(0)
        return json.loads((folder / name / "results.json").read_text()) | {"log": done.err}

    return {
        "real": run("real", DLSTRATA_BRIDGE="0"),
        "bridge": run("bridge", "/out/real"),
        "back": run("back", "/out/bridge", DLSTRATA_BRIDGE="0", CASES="saved_models"),
    }


def leaves(value):
    if isinstance(value, dict):
        value = sorted(value.items())
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list | tuple) else [value]


def assert_same(found, expected):
    assert "error" not in expected, expected["error"]
    assert "error" not in found, found["error"]
    near = [pytest.approx(x, rel=1e-5, abs=1e-5) if isinstance(x, float) else x for x in leaves(expected)]
    assert leaves(found) == near


@pytest.mark.parametrize("case", CASES)
def test_it_gives_what_tensorflow_1_gives(results, case):
    assert_same(results["bridge"][case], results["real"][case])


def test_tensorflow_1_loads_what_the_bridge_saved(results):
    assert_same(results["back"]["saved_models"], results["real"]["saved_models"])


def test_an_op_that_falls_back_is_named_once(results):
    for op in ("GatherTree", "Resampler", "AdjustHsvInYiq", "BoostedTreesPredict"):
        assert results["bridge"]["log"].count(f"dlstrata: {op} runs on TensorFlow 1.15's CPU kernel.") == 1
    assert "CPU kernel" not in results["real"]["log"]


def python(containers, image, script, **options):
    return containers.start(image, "tensorflow-cpu", "python", "-uc", START + script, **options)


def test_what_cannot_run_names_the_op_and_the_stack(containers, usual):
    script = """
zeroed = tf.contrib.framework.zero_initializer(tf.Variable([1.0]))
session = tf.Session()
print(session.run(tf.constant(2) * 3))
session.run(zeroed)
"""
    done = containers.finish(python(containers, usual, script))
    done.expect(1, "UnimplementedError: The op ZeroInitializer cannot run", "use: --stack cuda10.0-cudnn7")
    assert done.out == "6\n"


@shard_of(USUAL)
def test_a_graph_may_hold_more_constants_than_one_message_can(containers, usual):
    script = """
tables = [tf.constant(numpy.full(200 << 20, value, "float32")) for value in (1, 2, 4)]
index = tf.placeholder(tf.int32, [])
config = tf.ConfigProto(graph_options={"rewrite_options": {"disable_meta_optimizer": True}})
print(tf.Session(config=config).run(sum(tf.gather(table, index) for table in tables), {index: 5}))
"""
    assert containers.finish(python(containers, usual, script)).expect(0).out == "7.0\n"


def test_ctrl_c_ends_a_training_loop_whose_threads_call_python(containers, usual):
    script = """
batch = tf.train.batch([tf.py_func(lambda: numpy.float32(1), [], tf.float32)], 2, 2, shapes=[[]])
session = tf.Session()
tf.train.start_queue_runners(session)
try:
    print(session.run(batch).sum())
    while True:
        session.run(batch)
except KeyboardInterrupt:
    print(session.run(batch).sum())
    sys.exit(5)
"""
    container = python(containers, usual, script)
    while not container.logs(stderr=False) and container.status != "exited":
        time.sleep(0.1)
        container.reload()
    container.kill(signal.SIGINT)
    assert containers.finish(container, timeout=60).expect(5).out == "2.0\n2.0\n"


def test_listing_the_devices_leaves_the_threads_alone_and_a_fork_may_exit(containers, usual):
    script = """
import os
tf.test.is_gpu_available()
barrier = threading.Barrier(2, timeout=20)
session = tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=2))
print(sorted(session.run([tf.py_func(barrier.wait, [], tf.int64) for _ in range(2)])))
if not os.fork():
    session.close()
    sys.exit(7)
print(os.wait()[1] >> 8)
"""
    assert containers.finish(python(containers, usual, script), timeout=90).expect(0).out == "[0, 1]\n7\n"


def test_the_two_libraries_share_no_static_variable(containers, usual):
    script = "for f in /opt/dlstrata/bridge/lib/libtensorflow_*; do x86_64-conda-linux-gnu-nm -D $f; done"
    kinds = containers.run(usual, "sh", "-ec", script + " | cut -c18 | sort -u").expect(0).out.split()
    assert "T" in kinds
    assert "u" not in kinds


def test_it_verifies_on_an_ampere_card(gpu, usual):
    verify = ("tensorflow-gpu", "verify", "--require-gpu", "--json")
    report = gpu.run(usual, *verify, env={**AMPERE, "EMU_POISON": "1"}).expect(0).json
    assert {"matmul", "conv2d", "gradients", "train-step"} <= names(report, status="passed")
    assert "on the kernels of TensorFlow 2.14.0" in rows(report, name="versions")[0]["evidence"]


@shard_of(USUAL)
def test_it_scores_on_an_ampere_card(gpu, usual):
    report = gpu.run(usual, "tensorflow-gpu", "bench", "--json", "--epochs", "1", env=AMPERE).expect(0).json
    assert (names(report, status="passed"), gpu.cards_used) == ({"exp", "matmul", "mnist"}, {0})


def test_questions_about_the_gpu_are_answered_by_what_computes(gpu, bridged):
    script = """
import ctypes, json
from tensorflow.python.client import device_lib
from dlstrata_runtime.bridge import library
options = tf.GPUOptions(visible_device_list="1,2", per_process_gpu_memory_fraction=0.25)
config = tf.ConfigProto(gpu_options=options)
cards = [d for d in device_lib.list_local_devices(config) if d.device_type == "GPU"]
x = tf.placeholder(tf.float32)
with tf.device("/gpu:0"):
    doubled = x + x
with tf.device("/gpu:1"):
    total = tf.contrib.resampler.resampler(tf.reshape(doubled * x, (1, 1, 1, 1)), tf.zeros((1, 1, 2))) + 1
value = tf.Session(config=config).run(total, {x: 3}).item()
tf32 = ctypes.CDLL(library.FOLDER + "/liboverrides.so")._ZN3tsl33tensor_float_32_execution_enabledEv
tf32.restype = ctypes.c_bool
print(json.dumps({
    "value": value, "built": tf.test.is_built_with_cuda(), "tf32": tf32(),
    "physical": len(tf.config.experimental.list_physical_devices("GPU")),
    "cards": [[d.name, d.memory_limit >> 20, d.physical_device_desc] for d in cards],
}))
"""
    found = (
        gpu.python(bridged, "tensorflow-gpu", START + script, env={**AMPERE, "EMU_CARDS": "3"}).expect(0).json
    )
    cards = found.pop("cards")
    assert (found, gpu.cards_used) == ({"value": 19, "built": True, "tf32": False, "physical": 3}, {1, 2})
    assert [card[:2] for card in cards] == [["/device:GPU:0", 2048], ["/device:GPU:1", 2048]]
    assert "name: Emulated GPU 2" in cards[1][2]
    assert cards[1][2].endswith("compute capability: 8.6")


def test_graph_code_finds_the_cards_and_may_ask_for_tf32(gpu, usual):
    script = """
import ctypes
from dlstrata_runtime.bridge import library
print(tf.test.is_gpu_available(min_cuda_compute_capability=(8, 6)), tf.test.gpu_device_name())
print(tf.distribute.MirroredStrategy().num_replicas_in_sync)
print(ctypes.CDLL(library.FOLDER + "/liboverrides.so")._ZN3tsl33tensor_float_32_execution_enabledEv() & 1)
"""
    env = {**AMPERE, "EMU_CARDS": "2", "NVIDIA_TF32_OVERRIDE": "1"}
    assert gpu.python(usual, "", START + script, env=env).expect(0).out == "True /device:GPU:0\n2\n1\n"


def test_memory_statistics_are_those_of_the_card(gpu, bridged):
    script = """
stats = tf.contrib.memory_stats
session = tf.Session(config=tf.ConfigProto(gpu_options={"per_process_gpu_memory_fraction": 0.25}))
size = tf.placeholder(tf.int32, [1])
session.run(tf.random_uniform(size).op, {size: [1 << 20]})
print([value >> 20 for value in session.run([stats.MaxBytesInUse(), stats.BytesInUse(), stats.BytesLimit()])])
"""
    assert gpu.python(bridged, "tensorflow-gpu", START + script, env=AMPERE).expect(0).json == [4, 0, 2048]


def test_cudnn_lstms_agree_with_plain_ones(gpu, bridged):
    done = gpu.run(bridged, "tensorflow-gpu", "python", "/samples/bridge/cudnn_lstm.py", env=AMPERE)
    assert done.expect(0).json == pytest.approx({"keras": 0, "contrib": 0}, abs=1e-5)
    assert "cuDNN LSTM" in gpu.log


@shard_of("cuda12.9-cudnn9-tf1")
def test_a_deep_bidirectional_cudnn_rnn_is_packed_and_unpacked_in_order(containers, build):
    """The emulated cuDNN has no such RNN, but on cuDNN 9 these two ops need no card."""
    script = """
from dlstrata_runtime.hooks import tensorflow_ops
from tensorflow.python.ops import gen_cudnn_rnn_ops as ops
tensorflow_ops.rule = lambda *asked: None  # The ops are to reach the bridge, as they do on a card.
sizes, kind = dict(num_layers=2, num_units=3, input_size=5), dict(rnn_mode="gru", direction="bidirectional")
packed = numpy.arange(2 * 9 * (5 + 3 + 2) + 2 * 9 * (6 + 3 + 2), dtype="float32")
weights, biases = ops.cudnn_rnn_params_to_canonical(params=packed, num_params=24, **sizes, **kind)
again = ops.cudnn_rnn_canonical_to_params(weights=weights, biases=biases, **sizes, **kind)
weights, biases, again = tf.Session().run([weights, biases, again])
print([w.shape[1] for w in weights[::3]], int(biases[0][0]), (again == packed).all())
"""
    done = containers.finish(python(containers, build("--stack", "cuda12.9-cudnn9-tf1"), script))
    assert done.expect(0).out == "[5, 3, 5, 3, 6, 3, 6, 3] 306 True\n"


def test_eager_execution_never_passes_for_the_gpu(gpu, usual):
    script = START + "tf.enable_eager_execution()\nprint(tf.test.is_gpu_available(), float(tf.square(3.0)))"
    refused = gpu.python(usual, "tensorflow-gpu", script, env=AMPERE)
    assert refused.expect(3, "eager execution does not", "use: --stack cuda10.0-cudnn7").out == ""
    assert gpu.python(usual, "", script, env=AMPERE).expect(0, "tensorflow on the CPU").out == "False 9.0\n"


def test_a_gpu_mode_is_refused_without_the_bridge(gpu, usual):
    env = {**AMPERE, "DLSTRATA_BRIDGE": "0"}
    gpu.python(usual, "tensorflow-gpu", START + "tf.Session()", env=env).expect(3, "it made no GPU device")


@pytest.mark.parametrize("stack", each(["cuda12.9-cudnn9-tf1", "cuda12.9-cudnn9-py27-tf1"]))
def test_an_old_build_script_makes_an_op_that_runs_on_blackwell(gpu, build, stack):
    image, env = build("--stack", stack, "--extras", "nvcc"), {"EMU_CC": "120", "EMU_MB": "8192"}
    done = gpu.run(image, "tensorflow-gpu", "sh", "/samples/bridge/op/run.sh", env=env)
    assert done.expect(0).json == [[[12, 30], [-6, -15]], [2], True]
    # The op launches on the default stream, which TensorFlow's own must wait for.
    assert {line for line in gpu.log if line.endswith(" stream")} == {"blocking stream"}
