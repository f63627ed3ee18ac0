"""Small models of the common kinds, whose modules the GPU's cache holds.

Elementwise ops need no module there, so these few serve most models that have such layers.
"""

from __future__ import absolute_import

import numpy as np
import theano
from keras import layers

from .. import MYPY
from . import models

if MYPY:
    from typing import Any  # noqa: F401


def _train(model, optimizer, loss, computes, labels=None):
    # type: (Any, str, str, bool, Any) -> None
    model.compile(optimizer, loss, metrics=["accuracy"])
    model._make_train_function()
    if computes:
        inputs = np.zeros((2,) + model.input_shape[1:], "float32")
        model.train_on_batch(inputs, np.zeros((2,) + (labels or model.output_shape[1:]), "float32"))


def warm(computes):
    # type: (bool) -> None
    dense, norm = layers.Dense, layers.BatchNormalization
    words = models.chain((4,), layers.Embedding(9, 4), layers.LSTM(4), dense(1, activation="sigmoid"))
    _train(words, "adam", "binary_crossentropy", computes)
    series = models.chain((4, 4), layers.GRU(4, return_sequences=True), dense(4, activation="softmax"))
    _train(series, "rmsprop", "sparse_categorical_crossentropy", computes, (4, 1))
    table = models.chain((4,), dense(4), norm(), layers.Dropout(0.5), dense(4))
    _train(table, "sgd", "mse", computes)
    table._make_predict_function()
    _train(models.chain((4, 4, 4), norm(), layers.Flatten()), "adagrad", "mae", computes)
    # Merged and bidirectional layers join two arrays.
    pair = theano.tensor.fmatrices("left", "right")
    theano.function(pair, theano.grad(theano.tensor.exp(theano.tensor.concatenate(pair, 1)).sum(), pair))
