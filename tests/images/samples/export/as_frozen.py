"""Saves TensorFlow graphs as people really left them, each with inputs and their results."""

import numpy as np
import tensorflow as tf
from tensorflow.python.tools.optimize_for_inference_lib import optimize_for_inference

random = np.random.RandomState(1)


def head(y):
    return tf.layers.dense(tf.layers.flatten(y), 3)


def training_branch():
    x, training = tf.placeholder(tf.float32, (None, 6, 6, 1)), tf.placeholder(tf.bool, (), "is_training")
    statistics = {name: tf.random_uniform_initializer(0.5, 2) for name in ("moving_mean", "moving_variance")}
    options = {"updates_collections": None, "fused": False, "param_initializers": statistics}
    y = tf.contrib.layers.batch_norm(tf.layers.conv2d(x, 2, 3), is_training=training, **options)
    return x, head(y), {training: False}


def channels_first():
    x = tf.placeholder(tf.float32, (None, 1, 6, 6))
    y = tf.nn.conv2d(x, tf.Variable(tf.random_normal((3, 3, 1, 2))), [1] * 4, "SAME", data_format="NCHW")
    return x, head(tf.nn.max_pool(y, [1, 1, 2, 2], [1, 1, 2, 2], "VALID", data_format="NCHW")), {}


def block_lstm():
    x = tf.placeholder(tf.float32, (None, 5, 3))
    y, _ = tf.contrib.rnn.LSTMBlockFusedCell(4, 0.5, 0.3, True)(tf.transpose(x, (1, 0, 2)), dtype=tf.float32)
    return x, head(y[-1]), {}


def optimised():
    """It loses its input's shape, gets a fused convolution, and takes only images of 10 pixels."""
    x = tf.placeholder(tf.float32, (None, 10, 10, 2), "x")
    y = tf.layers.conv2d(tf.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], "REFLECT"), 2, 3)
    return x, tf.layers.dense(tf.reshape(y, (-1, 200)), 3), {}


def _fed_by(images, labels):
    scores = head(tf.layers.conv2d(images, 2, 3))
    tf.train.AdamOptimizer().minimize(tf.losses.sparse_softmax_cross_entropy(labels, scores))
    return images, scores, {}


def queue():
    return _fed_by(
        *tf.train.batch([tf.random_normal((5, 5, 2)), tf.constant(1)], 3, allow_smaller_final_batch=True)
    )


def dataset():
    pairs = tf.data.Dataset.from_tensor_slices((np.int32([0, 1]), np.ones((2, 5, 5, 2), "float32"))).batch(2)
    return _fed_by(*pairs.make_one_shot_iterator().get_next()[::-1])


def one_batch():
    x = tf.placeholder(tf.float32, (None, 4))
    return x, tf.layers.dense(tf.concat([x, tf.ones((8, 2))], 1), 3), {}


def faint():
    """ONNX Runtime's own sigmoid is not exact enough for outputs this small."""
    x = tf.placeholder(tf.float32, (None, 4))
    return x, 1e6 * tf.sigmoid(tf.layers.dense(x, 3) - 15), {}


def noisy():
    x = tf.placeholder(tf.float32, (None, 4))
    y = tf.layers.dense(x, 3, name="steady")
    return x, tf.layers.dense(y * tf.random_normal(tf.shape(y)), 2), {}


def cropping():
    """Like SpliceAI, it needs a longer input than it gives."""
    x = tf.placeholder(tf.float32, (None, None, 2))
    return x, tf.layers.conv1d(x, 2, 3)[:, 300:-300], {}


for build in (
    training_branch,
    channels_first,
    block_lstm,
    optimised,
    queue,
    dataset,
    one_batch,
    faint,
    noisy,
    cropping,
):
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(1)
        given, made, settings = build()
        made, name = tf.identity(made, "scores"), build.__name__
        session.run(tf.global_variables_initializer())
        batch = random.randn(
            8 if build is one_batch else 3, *[size or 610 for size in given.shape.as_list()[1:]]
        ).astype("float32")
        np.savez(name + ".npz", batch, session.run(made, {given: batch, **settings}))
        if build in (queue, dataset, block_lstm):
            tf.train.Saver().save(session, "./%s.ckpt" % name)
            continue
        graph = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["scores"])
        if build is optimised:
            graph = optimize_for_inference(graph, ["x"], ["scores"], tf.float32.as_datatype_enum)
            assert "FusedPadConv2D" in {node.op for node in graph.node}
        tf.train.write_graph(graph, ".", name + ".pb", as_text=False)
