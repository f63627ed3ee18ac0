"""What the GPU modes compute, on the emulated GPU."""

import pytest
from support.containers import names, rows

GPU_MODES = ["theano-gpu", "theano-gpu-dnn", "tensorflow-gpu", "cntk-gpu"]


def test_every_gpu_mode_verifies(gpu, image):
    options = ("--require-gpu", "--json", "--mode", ",".join(GPU_MODES))
    report = gpu.run(image, "verify", *options, env={"EMU_POISON": "1"}).expect(0).json
    for mode in GPU_MODES:
        assert {"matmul", "conv2d", "gradients", "train-step"} <= names(report, mode=mode, status="passed")
    assert {row["device"]["name"] for row in rows(report, status="passed")} == {"Emulated GPU 0"}


@pytest.mark.parametrize("mode", GPU_MODES)
def test_every_gpu_mode_scores(gpu, image, mode):
    report = gpu.run(image, mode, "bench", "--json", "--workload", "exp,matmul").expect(0).json
    assert (names(report, status="passed"), gpu.cards_used) == ({"exp", "matmul"}, {0})
    assert {row["device"]["kind"] for row in report["results"]} == {"gpu"}


@pytest.mark.shard("cuda9.2")
def test_theano_trains_the_convnet_without_cudnn(gpu, image):
    """Theano runs one convolution as GpuCorrMM_gradWeights. test_gpu_matrix.py trains in every mode."""
    options = ("--json", "--workload", "mnist", "--epochs", "1")
    report = gpu.run(image, "theano-gpu", "bench", *options).expect(0).json
    (row,) = report["results"]
    assert (row["device"]["kind"], gpu.cards_used) == ("gpu", {0})
    assert row["accuracy"] > 0.75


@pytest.mark.parametrize("order", ["0", "1"])
def test_topk_is_right_on_volta(gpu, image, order):
    done = gpu.run(image, "theano-gpu", "python", "/samples/gpu/topk.py", env={"EMU_BACKWARDS": order})
    assert done.expect(0).json == []
    assert not [line for line in gpu.log if line.startswith("DIVERGENT")]


@pytest.mark.parametrize(
    ("mode", "op"), [("theano-gpu", "GpuMaxPoolGrad"), ("theano-gpu-dnn", "GpuDnnPoolGrad")]
)
def test_every_kind_of_pooling_has_the_right_derivatives(gpu, image, mode, op):
    found = gpu.run(image, mode, "python", "/samples/gpu/pooling.py").expect(0).json
    assert (found["wrong"], {op, "GpuAveragePoolGrad"} - set(found["ops"])) == ([], set())


def test_tensorflows_depthwise_gradient_is_right(gpu, image):
    assert gpu.run(image, "tensorflow-gpu", "python", "/samples/gpu/depthwise.py").expect(0).json == []


def test_a_3d_convolution_has_gradients_in_cudnn(gpu, image):
    done = gpu.run(image, "theano-gpu-dnn", "python", "/samples/gpu/conv3d.py")
    found = done.expect(0, "may differ from run to run").json
    assert {"GpuDnnConvGradW", "GpuDnnConvGradI"} <= set(found["ops"])
    assert found["error"] < 1e-4


@pytest.mark.parametrize(
    ("mode", "ops"),
    [
        ("theano-gpu", {"GpuCorrMM", "GpuCorrMM_gradWeights"}),
        ("theano-gpu-dnn", {"GpuDnnConv", "GpuDnnConvGradW"}),
    ],
)
def test_the_old_convolution_runs_on_the_gpu(gpu, image, mode, ops):
    found = gpu.run(image, mode, "python", "/samples/gpu/old_conv.py").expect(0).json
    assert ops <= set(found["ops"])
    assert "ConvOp" not in found["ops"]
    assert max(found["errors"].values()) < 1e-5, found


@pytest.mark.parametrize("mode", ["theano-gpu-dnn", "tensorflow-gpu"])
@pytest.mark.shard("cuda9.2")
def test_batch_normalisation_in_cudnn_is_right(gpu, image, mode):
    errors = gpu.run(image, mode, "python", "/samples/gpu/batch_norm.py").expect(0).json
    assert max(errors.values()) < 1e-4, errors
    assert any("BatchNormalizationBackward" in line for line in gpu.log)


def test_a_second_process_compiles_no_reduction(gpu, image):
    script = """
        import theano, theano.tensor as T
        x = T.fmatrix()
        total = theano.function([x], (x * x).sum(1))
        assert "GpuCAReduceCuda" in str(total.maker.fgraph.toposort())
        print(total([[1, 2], [3, 4]]), theano.gof.cc.get_module_cache().stats[2])
    """
    gpu.python(image, "theano-gpu", script).expect(0)
    assert gpu.python(image, "theano-gpu", script).expect(0).out == "[ 5. 25.] 0\n"


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_tensorflow_traces_a_step(gpu, image, device):
    done = gpu.run(image, f"tensorflow-{device}", "python", "/samples/gpu/full_trace.py")
    done.expect(0, f"DEVICE:{device.upper()}:0")


def test_tensorflow_starts_on_a_card_with_no_numa_node(gpu, image):
    script = "import tensorflow as tf; x = tf.placeholder('float32'); print(tf.Session().run(x * x, {x: 3}))"
    done = gpu.python(image, "tensorflow-gpu", script, env={"EMU_NO_NUMA": "1"}, mem_limit="2g")
    assert (done.expect(0).out, gpu.cards_used) == ("9.0\n", {0})
