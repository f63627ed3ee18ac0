"""As a script, it saves a checkpoint with no graph, and what that predicts."""

import numpy as np
import tensorflow as tf


def network(images, classes, training=False):
    maps = tf.layers.batch_normalization(tf.layers.conv2d(images, 3, 3), training=training)
    return tf.layers.dense(tf.layers.flatten(tf.nn.relu(maps)), classes)


if __name__ == "__main__":
    pictures = tf.placeholder(tf.float32, (None, 6, 5, 2), "pictures")
    scores, batch = network(pictures, 4), np.random.randn(3, 6, 5, 2).astype("float32")
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, "./bare.ckpt", write_meta_graph=False)
        tf.train.Saver(write_version=1).save(session, "./one_file.ckpt", write_meta_graph=False)
        np.savez("bare.npz", batch, session.run(scores, {pictures: batch}))
