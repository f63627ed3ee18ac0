"""Prints the depthwise convolutions whose gradient for the input differs on the GPU from NumPy's."""

import itertools
import json

import numpy as np
import tensorflow as tf

if tf.__version__.startswith("2."):
    tf = tf.compat.v1


def expected(kernel, above):
    """Spread each output's gradient over its window."""
    (height, width), (rows, columns) = kernel.shape[:2], above.shape[1:3]
    padded = np.zeros((2, rows + height - 1, columns + width - 1, 3))
    for row, column in np.ndindex(height, width):
        padded[:, row : row + rows, column : column + columns] += above * kernel[row, column, :, 0]
    return padded[:, (height - 1) // 2 :, (width - 1) // 2 :][:, :rows, :columns]


def build(kernel, above, layout, is_known):
    order = (0, 3, 1, 2) if layout == "NCHW" else (0, 1, 2, 3)
    images = tf.placeholder_with_default(above.transpose(order), [None] * 4)
    weights = tf.placeholder_with_default(kernel, kernel.shape if is_known else [None] * 4)
    with tf.device("/gpu:0"):
        outputs = tf.nn.depthwise_conv2d_native(images, weights, [1] * 4, "SAME", data_format=layout)
        (gradient,) = tf.gradients(outputs, images, above.transpose(order))
    return tf.transpose(gradient, np.argsort(order)).name


def saved_elsewhere(kernel, above):
    """Return a graph that holds TensorFlow's own op, as a meta graph from another machine does."""
    with tf.Graph().as_default() as graph:
        given = tf.placeholder_with_default(above, above.shape)  # The CPU would fold a constant.
        with tf.device("/gpu:0"):
            tf.nn.depthwise_conv2d_native_backprop_input(
                above.shape, kernel, given, [1] * 4, "VALID", name="op"
            )
        saved = graph.as_graph_def()
    saved.node[-1].attr["padding"].s = b"SAME"
    return saved


random, wanted = np.random.RandomState(0), {}
with tf.Graph().as_default(), tf.Session() as session:
    for window in ((2, 2), (1, 2), (4, 3), (3, 3), (1, 1)):
        kernel, above = (random.randn(*shape).astype("f") for shape in (window + (3, 1), (2, 7, 6, 3)))
        right = expected(kernel, above)
        for case in itertools.product(("NHWC", "NCHW"), (True, False)):
            wanted[build(kernel, above, *case)] = right, [window, case]
        (imported,) = tf.import_graph_def(saved_elsewhere(kernel, above), return_elements=["op:0"])
        wanted[imported.name] = right, [window, "imported"]
    found = session.run({name: name for name in wanted})
print(json.dumps([case for name, (right, case) in wanted.items() if abs(found[name] - right).max() > 1e-5]))
