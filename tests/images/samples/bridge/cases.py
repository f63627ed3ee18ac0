"""cases.py OUT [OTHER]: runs small TensorFlow 1 programs, and writes their results to OUT/results.json.

The test runs this with and without the bridge, and compares. OTHER is the OUT of an earlier run, whose saved
models are then loaded.
"""

from __future__ import division

import collections
import glob
import itertools
import json
import multiprocessing
import os
import sys
import threading
import traceback

import numpy
import tensorflow as tf

OUT = sys.argv[1]
CASES = collections.OrderedDict()


def case(function):
    CASES[function.__name__] = function
    return function


def noise(*shape):
    return numpy.random.RandomState(len(shape)).randn(*shape).astype("float32")


def started(**config):
    session = tf.Session(config=tf.ConfigProto(**config))
    session.run([tf.global_variables_initializer(), tf.tables_initializer()])
    return session


def with_gradients(output):
    return started().run([output, tf.gradients(tf.reduce_sum(tf.square(output)), tf.trainable_variables())])


def failure(action):
    try:
        action()
    except Exception as error:
        return [type(error).__name__, getattr(getattr(error, "op", None), "name", None)]
    raise AssertionError("It did not fail.")


@case
def fork():
    """This comes first, since a forked process can use TensorFlow only if its parent has not."""
    before = multiprocessing.Pool(1).map(square_in_a_session, [3.0])
    session, two = tf.Session(), tf.constant(2.0)
    return [before, session.run(two), multiprocessing.Pool(1).map(abs, [-1]), session.run(two + 1)]


def square_in_a_session(value):
    return tf.Session().run(tf.square(value))


@case
def feeds():
    names = (
        "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64"
    )
    session, results = tf.Session(), []
    for kind in map(tf.as_dtype, (names + " complex128 qint8 quint8 qint32").split()):
        x = tf.placeholder(kind)
        for value in (numpy.arange(6).reshape(2, 3).T, numpy.zeros((0, 2)), numpy.array(1)):
            results.append(session.run(tf.identity(x), {x: value.astype(kind.as_numpy_dtype)}))
    return [[type(one).__name__, str(one.dtype), one.shape, repr(one.tolist())] for one in results]


@case
def strings():
    x, session = tf.placeholder(tf.string), tf.Session()
    values = [b"a\0\0", b"\xc3\xa9".decode("utf-8"), [[b"", b"\xff" * 100]], numpy.array([b"ab", b"c"]), []]
    return [repr(numpy.asarray(session.run(x + "!", {x: value}), object).tolist()) for value in values]


@case
def sparse():
    x = tf.sparse_placeholder(tf.float32)
    value = tf.SparseTensorValue([[1, 0], [0, 2]], [1.5, 2.5], [2, 3])
    return tf.Session().run([tf.sparse_reorder(x), tf.sparse_tensor_dense_matmul(x, noise(3, 2))], {x: value})


@case
def large_arrays_keep_their_values():
    """They share memory with tensors, which must not show."""
    x, session = tf.placeholder(tf.float32, [1 << 16]), tf.Session()
    variable = tf.Variable(x)
    store = numpy.zeros((1 << 16) + 16, "float32")
    aligned = store[-store.ctypes.data % 64 // 4 :][: 1 << 16]
    aligned[:] = 1
    before = sys.getrefcount(aligned)
    session.run(variable.initializer, {x: aligned})
    first, doubled = session.run([variable, x * 2], {x: aligned})
    session.run(variable.assign_add(x), {x: aligned})
    doubled += 1
    references = sys.getrefcount(aligned) - before
    return [aligned.sum(), first.sum(), doubled.sum(), session.run(variable).sum(), references]


@case
def interactive_session():
    session = tf.InteractiveSession()
    variable = tf.Variable(2.0)
    variable.initializer.run()
    value = (variable * 3).eval()
    session.close()
    return [value, failure(lambda: session.run(variable))]


@case
def callables_and_partial_runs():
    a, b, session = tf.placeholder(tf.float32), tf.placeholder(tf.float32), tf.Session()
    first = a * 2
    second = first + b
    handle = session.partial_run_setup([first, second], [a, b])
    parts = [session.partial_run(handle, first, {a: 4}), session.partial_run(handle, second, {b: 1})]
    return parts + [session.make_callable(second, [a, b])(1, 2), session.make_callable({"c": tf.ones(2)})()]


@case
def session_handles():
    session = tf.Session()
    handle = session.run(tf.get_session_handle(tf.constant(6.0)))
    x = tf.placeholder(tf.float32)
    return [handle.eval(), session.run(x * 7, {x: handle})]


@case
def a_graph_that_grows():
    count = tf.Variable(0)
    session = started()
    results = [session.run(count.assign_add(step)) for step in (1, 2)]
    loop = tf.while_loop(lambda i: i < 10, lambda i: i + 4, [count])
    doubled = tf.data.Dataset.range(1, 3).map(lambda x: x * 2).make_one_shot_iterator().get_next()
    return results + session.run([loop, doubled])


@case
def queues():
    batch = tf.train.batch([tf.train.range_input_producer(6, 1, shuffle=False).dequeue()], 2)
    session, coordinator = tf.Session(), tf.train.Coordinator()
    session.run(tf.local_variables_initializer())
    threads = tf.train.start_queue_runners(session, coordinator)
    results = [session.run(batch) for _ in range(3)] + [failure(lambda: session.run(batch))]
    coordinator.request_stop()
    coordinator.join(threads)
    return results


@case
def closing_ends_a_step_that_waits():
    item, session, results = tf.FIFOQueue(1, tf.int32).dequeue(), tf.Session(), []
    timeout = failure(lambda: session.run(item, options=tf.RunOptions(timeout_in_ms=50)))
    begun = threading.Event()
    waiting = [item, tf.py_func(begun.set, [], [])]
    thread = threading.Thread(target=lambda: results.append(failure(lambda: session.run(waiting))[0]))
    thread.start()
    begun.wait()
    session.close()
    thread.join()
    return [timeout[0], results]


@case
def threads():
    count = tf.Variable(0)
    step, session = count.assign_add(1, use_locking=True), started()
    workers = [threading.Thread(target=lambda: [session.run(step + 0) for _ in range(10)]) for _ in range(4)]
    for action in ("start", "join"):
        for worker in workers:
            getattr(worker, action)()
    return session.run(count)


@case
def datasets():
    table = tf.contrib.lookup.index_table_from_tensor(["a", "b"])
    words = tf.data.Dataset.from_generator(lambda: iter(["a b", "b", "b c a"]), tf.string, ())
    numbers = words.map(lambda line: table.lookup(tf.string_split([line]).values), 2)
    iterator = numbers.padded_batch(2, [None]).prefetch(1).make_initializable_iterator()
    batch, session = iterator.get_next(), started()
    session.run(iterator.initializer)
    shuffled = tf.data.Dataset.range(9).shuffle(9, seed=1).batch(9).make_one_shot_iterator()
    return [
        session.run(batch),
        session.run([batch, shuffled.get_next()]),
        failure(lambda: session.run(batch)),
    ]


@case
def a_dataset_does_not_read_ahead():
    offset = tf.Variable(0, dtype=tf.int64, use_resource=True)
    iterator = tf.data.Dataset.range(4).map(lambda x: x + offset).make_initializable_iterator()
    item, step, session = iterator.get_next(), offset.assign_add(100), started()
    session.run(iterator.initializer)
    return [[session.run(item), threading.Event().wait(0.05), session.run(step)] for _ in range(4)]


@case
def py_funcs():
    def fail(kind):
        raise kind("on purpose")

    x, session = tf.constant(noise(2, 2)), tf.Session()
    pair = tf.py_func(lambda a, s: (a.T * 2, s + b"\0"), [x, "text"], [tf.float32, tf.string])
    eager = tf.py_function(lambda a: a * a, [x], tf.float32)
    kinds = (ValueError, StopIteration, MemoryError, NotImplementedError, KeyError, KeyboardInterrupt)
    broken = [tf.py_func(lambda kind=kind: fail(kind), [], []) for kind in kinds]
    broken += [tf.py_func(lambda value=value: value, [], tf.float32) for value in (1, [], {})]
    results = session.run([pair[0], tf.strings.length(pair[1]), eager, tf.gradients(eager, x)])
    return [results, [failure(lambda op=op: session.run(op)) for op in broken]]


@case
def errors():
    x, session = tf.placeholder(tf.float32, name="x"), tf.Session()
    broken = [x + 1, tf.Variable(1.0).value(), tf.read_file("/nowhere"), tf.check_numerics(tf.log(-1.0), "")]
    return [failure(lambda op=op: session.run(op))[0] for op in broken] + [
        failure(lambda: session.run(x + 1))
    ]


@case
def seeded_random_numbers():
    return tf.Session().run(
        [tf.truncated_normal([4]), tf.random_uniform([4]), tf.nn.dropout(tf.ones(8), 0.5)]
    )


@case
def run_metadata():
    x, metadata = tf.placeholder(tf.float32), tf.RunMetadata()
    options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE, output_partition_graphs=True)
    tf.Session().run(tf.matmul(x, x, name="product"), {x: noise(2, 2)}, options, metadata)
    timed = {node.node_name for device in metadata.step_stats.dev_stats for node in device.node_stats}
    return ["product" in timed, len(metadata.partition_graphs)]


@case
def a_server():
    server, count = tf.train.Server.create_local_server(), tf.Variable(1)
    tf.Session(server.target).run(count.initializer)
    kept = tf.Session(server.target).run(tf.py_func(lambda x: x + x, [count], tf.int32))
    tf.Session.reset(server.target)
    return [kept, failure(lambda: tf.Session(server.target).run(count))[0]]


@case
def summaries():
    tf.summary.scalar("loss", tf.constant(0.25))
    tf.summary.histogram("weights", noise(9))
    with tf.summary.FileWriter(OUT + "/events") as writer:
        writer.add_summary(tf.Session().run(tf.summary.merge_all()), 3)
    events = tf.train.summary_iterator(glob.glob(OUT + "/events/*")[0])
    return [[e.step, v.tag, v.simple_value, v.histo.sum] for e in events for v in e.summary.value]


@case
def slim():
    layers = tf.contrib.slim
    net = layers.conv2d(noise(4, 8, 8, 3), 4, 3, normalizer_fn=layers.batch_norm)
    net = layers.separable_conv2d(layers.max_pool2d(net, 2), 4, 3, 1)
    return with_gradients(layers.fully_connected(layers.flatten(net), 2, None))


@case
def contrib_rnn():
    kinds = (
        tf.contrib.rnn.LSTMBlockCell,
        tf.contrib.rnn.GRUBlockCellV2,
        tf.contrib.rnn.LayerNormBasicLSTMCell,
    )
    cell = tf.contrib.rnn.MultiRNNCell([kind(4) for kind in kinds])
    return with_gradients(tf.nn.dynamic_rnn(cell, tf.constant(noise(2, 5, 3)), [5, 3], dtype=tf.float32)[0])


@case
def beam_search():
    """Its GatherTree exists only in 1.15."""
    seq2seq = tf.contrib.seq2seq
    attention = seq2seq.LuongAttention(4, seq2seq.tile_batch(noise(2, 3, 4), 3))
    cell = seq2seq.AttentionWrapper(tf.nn.rnn_cell.GRUCell(4), attention)
    state, words = cell.zero_state(6, tf.float32), tf.constant(noise(7, 4))
    decoder = seq2seq.BeamSearchDecoder(cell, words, [1, 2], 0, state, 3, tf.layers.Dense(7))
    output = seq2seq.dynamic_decode(decoder, maximum_iterations=5)[0]
    return started().run([output.predicted_ids, output.beam_search_decoder_output.scores])


@case
def contrib_ops_in_a_dataset_and_with_gradients():
    from tensorflow.contrib.image.python.ops import distort_image_ops

    images = tf.data.Dataset.from_tensors(noise(1, 4, 4, 3))
    shifted = images.map(lambda x: tf.contrib.image.rotate(distort_image_ops.adjust_hsv_in_yiq(x, 0.3), 0.5))
    where = tf.get_variable("where", (1, 3, 2))
    return with_gradients(
        tf.contrib.resampler.resampler(shifted.make_one_shot_iterator().get_next(), where + 1)
    )


def train_and_predict(estimator):
    def examples():
        return tf.data.Dataset.from_tensors(({"x": noise(32, 1)}, noise(32, 1) ** 2)).repeat()

    estimator.train(examples, steps=4)
    return [row["predictions"] for row in itertools.islice(estimator.predict(examples), 8)]


@case
def estimator():
    config = tf.estimator.RunConfig(OUT + "/estimator", tf_random_seed=1)
    return train_and_predict(
        tf.estimator.DNNRegressor([4], [tf.feature_column.numeric_column("x")], config=config)
    )


@case
def boosted_trees():
    """These ops exist only in 1.15, and keep their state there."""
    column = tf.feature_column.bucketized_column(tf.feature_column.numeric_column("x"), [-1, 0, 1])
    return train_and_predict(tf.estimator.BoostedTreesRegressor([column], 1, OUT + "/trees", max_depth=2))


def small_model(keras):
    keras.backend.set_session(tf.Session())
    start = keras.initializers.RandomNormal(stddev=0.5, seed=1)
    recurrent = keras.layers.LSTM(
        3, input_shape=(4, 2), kernel_initializer=start, recurrent_initializer=start
    )
    model = keras.models.Sequential([recurrent, keras.layers.Dense(1, kernel_initializer=start)])
    model.compile(keras.optimizers.SGD(0.1), "mse")
    return model


@case
def keras():
    import keras

    model = small_model(keras)
    history = model.fit(noise(8, 4, 2), noise(8, 1), batch_size=4, epochs=2, shuffle=False, verbose=0).history
    return [history["loss"], model.get_weights()]


@case
def tf_keras_on_a_dataset():
    """Each step must take its inputs and its labels from the same batch."""
    model = small_model(tf.keras)
    batches = tf.data.Dataset.from_tensor_slices((noise(8, 4, 2), noise(8, 1))).batch(2).repeat()
    history = model.fit(batches, steps_per_epoch=4, epochs=2, verbose=0).history
    return [history["loss"], model.get_weights()]


@case
def saved_models():
    x = tf.placeholder(tf.float32, (None, 3), name="x")
    y = tf.identity(tf.layers.dense(x, 2, tf.tanh), "y")
    session = started()
    tf.train.Saver().save(session, OUT + "/checkpoint/model")
    tf.saved_model.simple_save(session, OUT + "/saved", {"x": x}, {"y": y})
    folder = sys.argv[-1]
    with tf.Session(graph=tf.Graph()) as restored:
        tf.train.import_meta_graph(folder + "/checkpoint/model.meta").restore(
            restored, folder + "/checkpoint/model"
        )
        first = restored.run("y:0", {"x:0": noise(2, 3)})
    with tf.Session(graph=tf.Graph()) as loaded:
        tf.saved_model.load(loaded, ["serve"], folder + "/saved")
        return [session.run(y, {x: noise(2, 3)}), first, loaded.run("y:0", {"x:0": noise(2, 3)})]


def main():
    tf.logging.set_verbosity(tf.logging.ERROR)
    results = {}
    for name in os.environ["CASES"].split() if "CASES" in os.environ else CASES:
        with tf.Graph().as_default():
            tf.set_random_seed(1)
            try:
                results[name] = {"value": CASES[name]()}
            except Exception:
                results[name] = {"error": traceback.format_exc()}
    with open(OUT + "/results.json", "w") as stream:
        json.dump(results, stream, default=lambda array: array.tolist())


if __name__ == "__main__":
    main()
