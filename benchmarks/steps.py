"""A user's TensorFlow 1 script whose steps are short, so that each call's cost shows. It prints JSON."""

import json
import time

import numpy as np
import tensorflow as tf


def seconds(step):
    """Return the median time of a step, over two seconds of them."""
    step()
    ends = [time.perf_counter()]
    while ends[-1] - ends[0] < 2:
        step()
        ends.append(time.perf_counter())
    return np.median(np.diff(ends))


def rnn():
    x, y = tf.placeholder(tf.float32, (8, 5, 16)), tf.placeholder(tf.float32, (8, 32))
    outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(32), x, dtype=tf.float32)
    loss = tf.losses.mean_squared_error(y, outputs[:, -1])
    train, session = tf.train.AdamOptimizer().minimize(loss), tf.Session()
    session.run(tf.global_variables_initializer())
    feeds = {one: np.random.rand(*one.shape).astype("float32") for one in (x, y)}
    return 1 / seconds(lambda: session.run([loss, train], feeds))


def feed(size, offset):
    """TensorFlow copies a fed array unless it starts at a multiple of 64 bytes, as happens by chance."""
    store = np.ones(size + 32, "float32")
    array = store[(offset - store.ctypes.data) % 64 // 4 :][:size]
    x, session = tf.placeholder(tf.float32), tf.Session()
    total = tf.reduce_sum(x)
    assert session.run(total, {x: array}) == size
    return 1000 * seconds(lambda: session.run(total, {x: array}))


print(
    json.dumps(
        {"rnn": rnn(), "copied": feed(5_000_000, 16), "shared": feed(5_000_000, 0), "tiny": feed(4, 16)}
    )
)
