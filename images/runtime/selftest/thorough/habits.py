"""What ordinary TensorFlow 1 programs do on a card. On the GPU, each habit has a process of its own."""

from __future__ import absolute_import, division

import ctypes
import json
import multiprocessing
import os
import re
import sys
import tempfile
from contextlib import contextmanager

import numpy as np
import tensorflow

from ... import MYPY, manifest, versions
from ...devices import fast
from .. import reference
from ..backend import Skip, prove
from ..ops_tensorflow import tf
from ..reference import Wrong
from . import HABITS_WITH_A_CPU_ANSWER, answers
from .passes_tensorflow import fed, gradients, placement, run

if MYPY:
    from typing import Any, Dict, Iterator, List, Tuple  # noqa: F401

    from ..backend import (
        Array,  # noqa: F401
        Backend,  # noqa: F401
        Placement,  # noqa: F401
    )

_VERSION = versions.series("tensorflow")
_HALF_TOLERANCE = 2e-2  # Float16 has about three digits.


class Outcome(object):
    """What a habit computed, and the ops that must have run on the GPU."""

    def __init__(self, got, where, needs, expected=None):
        # type: (List[Array], Placement, List[str], Any) -> None
        self.got, self.where, self.needs, self.expected = got, where, needs, expected


def habit(backend, name):
    # type: (Backend, str) -> Dict[str, Any]
    function = globals()["_" + name.replace("-", "_")]
    if backend.mode.device == "cpu":
        with tf.Graph().as_default():
            answers.record(backend, name, lambda: function().got)
        return {}
    outcome = function()
    if name in HABITS_WITH_A_CPU_ANSWER:
        tolerance = _HALF_TOLERANCE if name == "mixed-precision" else backend.tolerance
        error = reference.compare(outcome.got, answers.expected(backend, name), tolerance, "the CPU")
    else:
        error = reference.compare(outcome.got, outcome.expected, backend.tolerance)
    needs = [need + "|XlaRun" for need in outcome.needs] if fast.XLA in backend.loosened else outcome.needs
    return {"error": error, "evidence": "%s; error %.0e" % (prove(outcome.where, needs, True), error)}


def _random(*shape):
    # type: (*int) -> Array
    return np.random.RandomState(sum(shape)).uniform(-0.5, 0.5, shape).astype("float32")


def _product(session):
    # type: (Any) -> Outcome
    """Multiply two matrices, to show that a Session works."""
    feed = {}  # type: Dict[Any, Array]
    left, right = _random(48, 64), _random(64, 32)
    got, where = run(session, [tf.matmul(fed(left, feed), fed(right, feed), name="product")], feed)
    return Outcome(got, where, ["MatMul"], [np.einsum("ij,jk", *reference.wide([left, right]))])


def _trained(loss, step, count, feed):
    # type: (Any, Any, int, Dict[Any, Array]) -> Tuple[List[Array], Placement]
    """Return the loss before each step, and each weight after the last."""
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        steps = [run(session, [loss, step], feed) for _ in range(count)]
        weights = session.run(tf.trainable_variables())
    return [np.array([results[0] for results, _ in steps])] + weights, steps[-1][1]


def _memory_fraction():
    # type: () -> Outcome
    session = tf.Session(config=tf.ConfigProto(gpu_options={"per_process_gpu_memory_fraction": 0.1}))
    limit = next(one.memory_limit_bytes for one in session.list_devices() if one.device_type == "GPU")
    total = ctypes.c_size_t()
    ctypes.CDLL("libcuda.so.1").cuDeviceTotalMem_v2(ctypes.byref(total), 0)
    if not 0.09 * total.value < limit < 0.11 * total.value:
        raise Wrong("a tenth of the card's %d MB came to %d MB" % (total.value >> 20, limit >> 20))
    return _product(session)


def _out_of_memory():
    # type: () -> Outcome
    """A program catches the error, and goes on with a smaller batch."""
    session, shape = tf.Session(), tf.placeholder(tf.int32, [2])
    with tf.device("/gpu:0"):
        total = tf.reduce_sum(tf.random_normal(shape))
    try:
        session.run(total, {shape: [1 << 20] * 2})
    except tf.errors.ResourceExhaustedError:
        return _product(session)
    raise Wrong("an array of 4 TB raised no ResourceExhaustedError")


def _trace():
    # type: () -> Outcome
    from tensorflow.python.client import timeline

    feed = {}  # type: Dict[Any, Array]
    metadata, values = tf.RunMetadata(), _random(64, 64)
    square = fed(values, feed)
    options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    got = tf.Session().run(tf.matmul(square, square, name="product"), feed, options, metadata)
    events = json.loads(timeline.Timeline(metadata.step_stats).generate_chrome_trace_format())["traceEvents"]
    devices = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    where = [(e["name"], "gpu:" in devices[e["pid"]].lower()) for e in events if e.get("cat") == "Op"]
    return Outcome([got], where, ["MatMul"], [np.einsum("ij,jk", *reference.wide([values] * 2))])


@contextmanager
def _capturing(stream):
    # type: (Any) -> Iterator[None]
    """Send what any library writes to stdout and stderr to a file."""
    before = {number: os.dup(number) for number in (1, 2)}
    for number in before:
        os.dup2(stream.fileno(), number)
    try:
        yield
    finally:
        sys.stdout.flush()
        ctypes.CDLL("libc.so.6").fflush(None)
        for number, kept in before.items():
            os.dup2(kept, number)


def _device_log():
    # type: () -> Outcome
    """Installation guides have their readers look for the GPU in this log."""
    with tempfile.TemporaryFile() as stream:
        with _capturing(stream):
            outcome = _product(tf.Session(config=tf.ConfigProto(log_device_placement=True)))
        stream.seek(0)
        if not re.search(b"product: .*gpu:", stream.read().lower()):
            raise Wrong("log_device_placement did not print that the product is on a GPU")
    return outcome


def _xla():
    # type: () -> Outcome
    config, values = tf.ConfigProto(), _random(64, 64)
    config.graph_options.optimizer_options.global_jit_level = tf.OptimizerOptions.ON_1
    feed = {}  # type: Dict[Any, Array]
    x, (wide,) = fed(values, feed), reference.wide([values])
    got, where = run(tf.Session(config=config), [tf.tanh(tf.nn.relu(tf.matmul(x, x)) * 2 - 1) * x], feed)
    if not manifest.load().get("bridge") and not any("Xla" in op for op, _ in where):
        raise Skip("this build of TensorFlow has no XLA")
    expected = np.tanh(np.maximum(np.einsum("ij,jk", wide, wide), 0) * 2 - 1) * wide
    return Outcome(got, where, ["Xla(Run|Launch)"], [expected])


def _mixed_precision():
    # type: () -> Outcome
    """The CPU trains in float32, since the rewrite is only for GPUs."""
    if _VERSION < (1, 14):
        raise Skip("the rewrite for mixed precision came with TensorFlow 1.14")
    optimizer = tf.train.GradientDescentOptimizer(0.2)
    if tf.test.is_gpu_available():
        if not tf.test.is_gpu_available(min_cuda_compute_capability=(7, 0)):
            raise Skip("TensorFlow mixes precisions only from compute 7.0 on")
        optimizer = tf.train.experimental.enable_mixed_precision_graph_rewrite(optimizer, 128)
    feed = {}  # type: Dict[Any, Array]
    hidden = tf.matmul(fed(_random(32, 64), feed), tf.Variable(_random(64, 16)))
    loss = tf.reduce_mean(tf.square(tf.matmul(hidden, tf.Variable(_random(16, 8)))))
    got, where = _trained(loss, optimizer.minimize(loss), 10, feed)
    return Outcome(got, where, ["MatMul in float16"])


def _pinned_contrib():
    # type: () -> Outcome
    """The bridge runs tf.contrib's own ops on the CPU. A pin to the GPU must not stop that."""
    feed = {}  # type: Dict[Any, Array]
    with tf.device("/gpu:0"):
        images = tf.tanh(fed(_random(2, 16, 16, 3), feed))
        turned = tensorflow.contrib.image.rotate(images, 0.3, "BILINEAR")
        sampled = tensorflow.contrib.resampler.resampler(turned, fed(8 + 9 * _random(2, 4, 2), feed))
        fetches = [tf.exp(sampled)] + gradients([sampled], [turned], [None])
    got, where = run(tf.Session(), fetches, feed)
    return Outcome(got, where, ["Tanh", "Exp"])


def _block_rnn():
    # type: () -> Outcome
    feed = {}  # type: Dict[Any, Array]
    steps, cells = fed(_random(6, 4, 5), feed), tensorflow.contrib.rnn
    with tf.variable_scope("cells", initializer=tf.random_uniform_initializer(-0.5, 0.5, seed=1)):
        first = cells.LSTMBlockFusedCell(8)(steps, dtype=tf.float32)[0]
        second = tf.nn.dynamic_rnn(cells.GRUBlockCell(7), first, dtype=tf.float32, time_major=True)[0]
    loss = tf.reduce_mean(tf.square(second - 0.5))
    got, where = _trained(loss, tf.train.GradientDescentOptimizer(1).minimize(loss), 3, feed)
    return Outcome(got, where, ["BlockLSTM(V2)?$", "BlockLSTMGrad", "GRUBlockCell$", "GRUBlockCellGrad"])


def _index_out_of_range():
    # type: () -> Outcome
    """A GPU gives zeros where the CPU raises an error, and programs have come to rely on that."""
    feed = {}  # type: Dict[Any, Array]
    table = _random(3, 4)
    rows = tf.nn.embedding_lookup(tf.tanh(fed(table, feed)), fed(np.int32([2, 7]), feed))
    got, where = run(tf.Session(), [rows], feed)
    return Outcome(got, where, ["Gather"], [np.array([np.tanh(table[2]), np.zeros(4)])])


def _eager():
    # type: () -> Outcome
    if manifest.load().get("bridge"):
        raise Skip("on the bridge only Sessions reach the GPU, and this mode refuses eager execution")
    tf.enable_eager_execution()
    values = _random(32, 32)
    square = tf.matmul(values, values)
    expected = np.einsum("ij,jk", *reference.wide([values] * 2))
    return Outcome([square.numpy()], [("MatMul", "gpu:" in square.device.lower())], ["MatMul"], [expected])


def _mirrored():
    # type: () -> Outcome
    """Every replica gets the same batch, so the number of cards changes nothing."""
    where = []  # type: Placement

    class Watcher(tf.train.SessionRunHook):  # type: ignore[misc]
        def before_run(self, context):
            # type: (Any) -> Any
            return tf.train.SessionRunArgs([], options=tf.RunOptions(output_partition_graphs=True))

        def after_run(self, context, values):
            # type: (Any, Any) -> None
            where.extend(placement(values.run_metadata))

    def model(features, labels, mode):
        # type: (Any, Any, Any) -> Any
        weights = tf.get_variable("weights", (6, 2), initializer=tf.constant_initializer(_random(6, 2)))
        loss = tf.losses.mean_squared_error(labels, tf.matmul(features, weights))
        step = tf.train.AdamOptimizer(0.05).minimize(loss, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

    strategy = (tf.distribute if _VERSION >= (1, 14) else tensorflow.contrib.distribute).MirroredStrategy()
    estimator = tf.estimator.Estimator(model, "estimator", tf.estimator.RunConfig(train_distribute=strategy))
    batch = (_random(8, 6), _random(8, 2))
    estimator.train(lambda: tf.data.Dataset.from_tensors(batch).repeat(), [Watcher()], steps=5)
    return Outcome([estimator.get_variable_value("weights")], where, ["MatMul", "ApplyAdam"])


def _prefetch_to_device():
    # type: () -> Outcome
    functions = getattr(tf.data, "experimental", None) or tensorflow.contrib.data
    batches = _random(3, 4, 5)
    dataset = tf.data.Dataset.from_tensor_slices(batches).apply(functions.prefetch_to_device("/gpu:0"))
    iterator, session = dataset.make_initializable_iterator(), tf.Session()
    result = tf.tanh(iterator.get_next())
    session.run(iterator.initializer)
    steps = [run(session, [result]) for _ in batches]
    return Outcome([got[0] for got, _ in steps], steps[-1][1], ["Tanh"], list(np.tanh(batches)))


def _tf_keras():
    # type: () -> Outcome
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [
            layers.Conv1D(8, 3, use_bias=False, input_shape=(9, 2)),
            layers.BatchNormalization(),
            layers.Bidirectional(layers.CuDNNGRU(6)),
            layers.Dense(1),
        ]
    )
    model.set_weights(
        [_random(*weight.shape) + (0.6 if weight.ndim == 1 else 0) for weight in model.get_weights()]
    )
    model.compile(tf.keras.optimizers.SGD(0.05), "mse")
    x, y = _random(32, 9, 2), _random(32, 1)
    losses = model.fit(x, y, batch_size=16, epochs=3, shuffle=False, verbose=0).history["loss"]
    got, where = run(tf.keras.backend.get_session(), [model.output], {model.input: x})
    return Outcome([np.array(losses)] + got + model.get_weights(), where, ["Conv2D", "CudnnRNN"])


def _fork():
    # type: () -> Outcome
    """A data loader's processes are forked from one that has the GPU, which then goes on."""
    session = tf.Session()
    before = _product(session)
    pool = multiprocessing.Pool(2)
    loaded = pool.map(np.abs, [-1.0, -2.0])
    pool.close()
    pool.join()
    after = _product(session)
    got, expected = before.got + [np.array(loaded)], before.expected + [np.array([1, 2])]
    return Outcome(got + after.got, after.where, after.needs, expected + after.expected)


def _seeded():
    # type: () -> Outcome
    """A seed gives the CPU's first weights, inputs and dropout, and so its training."""
    tf.set_random_seed(1)
    hidden = tf.layers.conv2d(tf.random_normal([8, 12, 12, 4]), 16, 3, activation=tf.tanh)
    loss = tf.reduce_mean(tf.square(tf.layers.conv2d(tf.nn.dropout(hidden, 0.75), 4, 3) - 1))
    got, where = _trained(loss, tf.train.MomentumOptimizer(0.02, 0.9).minimize(loss), 10, {})
    return Outcome(got, where, ["RandomStandardNormal", "RandomUniform", "Conv2D$", "Conv2DBackpropFilter"])
