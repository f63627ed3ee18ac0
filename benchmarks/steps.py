"""A user's TensorFlow 1 workloads. For each name on stdin, it runs that one briefly and prints its figure."""

import sys
import time

import numpy as np
import tensorflow as tf
from keras import Sequential, layers


def seconds(step):
    """Return the median time of a step, over a quarter of a second of them."""
    step()
    ends = [time.perf_counter()]
    while ends[-1] - ends[0] < 0.25:
        step()
        ends.append(time.perf_counter())
    return np.median(np.diff(ends))


def convnet():
    features = [layers.Conv2D(32, 3, activation="relu", input_shape=(28, 28, 1))]
    features += [layers.Conv2D(64, 3, activation="relu"), layers.MaxPooling2D(), layers.Dropout(0.25)]
    head = [layers.Dense(128, activation="relu"), layers.Dropout(0.5), layers.Dense(10, activation="softmax")]
    model = Sequential([*features, layers.Flatten(), *head])
    model.compile("adadelta", "sparse_categorical_crossentropy")
    images, labels = np.random.rand(128, 28, 28, 1).astype("float32"), np.random.randint(10, size=128)
    return lambda: 128 / seconds(lambda: model.train_on_batch(images, labels))


def rnn():
    x, y = tf.placeholder(tf.float32, (8, 5, 16)), tf.placeholder(tf.float32, (8, 32))
    outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(32), x, dtype=tf.float32)
    loss = tf.losses.mean_squared_error(y, outputs[:, -1])
    train, session = tf.train.AdamOptimizer().minimize(loss), tf.Session()
    session.run(tf.global_variables_initializer())
    feeds = {one: np.random.rand(*one.shape).astype("float32") for one in (x, y)}
    return lambda: 1 / seconds(lambda: session.run([loss, train], feeds))


def feed(size, offset):
    """TensorFlow copies a fed array unless it starts at a multiple of 64 bytes, as happens by chance."""
    store = np.ones(size + 32, "float32")
    array = store[(offset - store.ctypes.data) % 64 // 4 :][:size]
    x, session = tf.placeholder(tf.float32), tf.Session()
    total = tf.reduce_sum(x)
    assert session.run(total, {x: array}) == size
    return lambda: 1000 * seconds(lambda: session.run(total, {x: array}))


WORKLOADS = {"rnn": rnn(), "copied": feed(5_000_000, 16), "aligned": feed(5_000_000, 0), "tiny": feed(4, 16)}
WORKLOADS["convnet"] = convnet()
for line in sys.stdin:
    print(WORKLOADS[line.strip()](), flush=True)
