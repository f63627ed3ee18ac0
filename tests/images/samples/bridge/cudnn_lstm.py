"""Prints how far cuDNN's LSTMs are from plain ones with the same weights, in outputs and in gradients."""

import json

import keras
import numpy
import tensorflow as tf

INPUTS = numpy.random.RandomState(0).randn(2, 5, 3).astype("float32")


def distance(found, expected):
    return max(float(abs(a - b).max() / abs(b).max()) for a, b in zip(found, expected))


def of_keras():
    x = keras.Input((5, 3))
    fast = keras.layers.CuDNNLSTM(4, return_sequences=True)
    plain = keras.layers.LSTM(4, return_sequences=True, recurrent_activation="sigmoid")
    outputs = [layer(x) for layer in (fast, plain)]
    plain.set_weights(keras.engine.saving.preprocess_weights_for_loading(plain, fast.get_weights()))
    results = [
        keras.backend.function([x], [y] + tf.gradients(tf.reduce_sum(y * y), x))([INPUTS]) for y in outputs
    ]
    return distance(*results)


def of_contrib():
    """The checkpoint of tf.contrib.cudnn_rnn is made for CudnnCompatibleLSTMCell."""
    results = []
    for uses_cudnn in (True, False):
        with tf.Graph().as_default(), tf.Session() as session:
            x = tf.constant(INPUTS)
            if uses_cudnn:
                y = tf.contrib.cudnn_rnn.CudnnLSTM(1, 4)(x)[0]
                session.run(tf.global_variables_initializer())
                tf.train.Saver().save(session, "/tmp/lstm")
            else:
                with tf.variable_scope("cudnn_lstm"):
                    cell = tf.nn.rnn_cell.MultiRNNCell([tf.contrib.cudnn_rnn.CudnnCompatibleLSTMCell(4)])
                    y = tf.nn.dynamic_rnn(cell, x, dtype=tf.float32, time_major=True)[0]
                tf.train.Saver().restore(session, "/tmp/lstm")
            loss = tf.reduce_sum(y * y)
            gradient = tf.global_norm(tf.gradients(loss, tf.trainable_variables()[:1]))
            results.append(session.run([y, tf.gradients(loss, x)[0]]))
            assert session.run(gradient) > 0
    return distance(*results)


print(json.dumps({"keras": of_keras(), "contrib": of_contrib()}))
