"""Saves one TensorFlow 1 model in its three forms, and tensorflow.npz with inputs and their results."""

import numpy as np
import tensorflow as tf

images, labels = tf.placeholder(tf.float32, (None, 8, 6, 2), "images"), tf.placeholder(tf.int32, (None,))
training, keep = tf.placeholder(tf.bool, (), "is_training"), tf.placeholder(tf.float32, name="keep")
maps = tf.layers.batch_normalization(tf.layers.conv2d(images, 3, (3, 2)), training=training, momentum=0.5)
rows = tf.reshape(tf.nn.relu(maps), (-1, 6, 15))
_, state = tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(4), rows, dtype=tf.float32)
logits = tf.layers.dense(tf.nn.dropout(state, keep), 3, name="logits")
with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
    train = tf.train.AdamOptimizer(0.1).minimize(tf.losses.sparse_softmax_cross_entropy(labels, logits))

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    batch = np.random.RandomState(1).randn(3, 8, 6, 2).astype("float32")
    for _ in range(3):
        session.run(train, {images: batch + 1, labels: [0, 1, 2], training: True, keep: 0.7})
    np.savez("tensorflow.npz", batch, session.run(logits, {images: batch, training: False, keep: 1}))
    tf.train.Saver().save(session, "./model.ckpt")
    tf.saved_model.simple_save(session, "saved", {"pictures": images}, {"scores": logits})
    frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, [logits.op.name])
    tf.train.write_graph(frozen, ".", "frozen.pb", as_text=False)
